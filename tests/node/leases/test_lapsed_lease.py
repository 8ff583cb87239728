"""A lease that ends early by the store's clock, though its node is well."""


def test_after_the_stores_clock_jumps_the_nodes_renew_at_once_and_shards_come_to_rest(cluster):
    cluster.join()
    cluster.tick_until(1)
    cluster.store.leases.clock = lambda: cluster.clock.now + 3_600

    cluster.tick()
    assert sorted(cluster.store.leases.live_nodes()) == ["node0", "node1"]
    cluster.tick()
    cluster.tick()
    at_rest = cluster.store.leases.shards()
    cluster.tick_until(5)
    assert cluster.store.leases.shards() == at_rest
    assert [len(node.fences) for node in cluster.nodes] == [3, 3]
