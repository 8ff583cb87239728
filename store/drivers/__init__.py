"""The databases that can hold a store, each with the few statements that it words its own way."""
