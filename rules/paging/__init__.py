"""Decides which notices become pages for people, for `dueline notify`."""
