"""Decides which node serves which shard, and whether its clock can be trusted."""
