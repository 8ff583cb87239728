"""Turns other schedulers' schedules into a schedule file, for `dueline import`."""
