"""Collects the output of tries, and sends it to `dueline.logs`."""
