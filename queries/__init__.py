"""Answers questions from the store, and never writes to it. `answers` is the entry for the gateway."""
