"""Reads what people write: schedule files, definitions, and other schedulers' schedules."""
