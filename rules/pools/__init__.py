"""Decides which waiting tries a pool grants its slots to, and when."""
