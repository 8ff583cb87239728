"""Runs a schedule file's commands, for `dueline worker` and `dueline dev`."""
