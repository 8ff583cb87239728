"""`dueline ping` and `step`: reporting on a command."""
