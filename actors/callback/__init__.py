"""The callback actor checks workers' events and routes them to their shards."""
