"""The hot path: what a shard's owner loads, its timers, and its fenced commit."""
