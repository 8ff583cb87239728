"""Feature levels, which say what a release's nodes can read."""

# The first release knows nothing of levels, and counts as 1.
LEVEL = 2
