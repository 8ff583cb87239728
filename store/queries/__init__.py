"""Reads across shards that answer people: listings, reports, the dashboard and diagnosis."""
