"""What nodes share to run as a cluster: leases on shards, feature levels and the clock's history."""
