"""Dueline's queues and exchanges, and the transports that reach them."""
