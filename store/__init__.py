"""The durable state: a shard's hot path, leases and queries, over SQLite or PostgreSQL."""
