"""Decides what happens to a schedule and its runs. `transition.py` is the way in."""
