"""Keeps jobs' output, apart from the ledger."""
