"""The gateway checks commands, routes them to their shards, and answers queries."""
