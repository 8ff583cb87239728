"""Runs a command and reports on it, for `dueline ping` and `dueline step`."""
