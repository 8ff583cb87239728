"""Decides when deadlines fall, whether they were met, and what to say if not. `judging` is the entry."""
