"""Decides what is kept of a try's output, and how it is read back."""
