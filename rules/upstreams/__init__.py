"""Dependencies between schedules: which due times match, whether they have succeeded, and the graph."""
