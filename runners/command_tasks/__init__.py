"""`dueline worker`: running a file's commands."""
