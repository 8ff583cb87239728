"""`dueline import`: other schedulers' schedules as a schedule file."""
