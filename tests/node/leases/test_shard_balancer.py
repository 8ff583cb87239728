"""Real leases, on the virtual clock."""

import pytest

from tests.support.world_clock import MINUTE


def shares(cluster):
    return [len(node.fences) for node in cluster.nodes]


def takes(cluster):
    return sum(row.range_id for row in cluster.store.leases.shards())


def owner_of_job(cluster):
    (owner,) = (node for node in cluster.nodes if cluster.shard_of() in node.fences)
    return owner


@pytest.fixture
def pair(cluster):
    cluster.join()
    cluster.tick_until(1)
    return cluster


def test_each_node_that_joins_gets_an_even_share_by_the_fewest_moves(cluster):
    assert shares(cluster) == [6]
    for even_shares, moves in (([3, 3], 3), ([2, 2, 2], 2), ([2, 2, 1, 1], 1)):
        before = takes(cluster)
        cluster.join()
        cluster.tick_until(cluster.now + 1)
        assert (shares(cluster), takes(cluster) - before) == (even_shares, moves)


def test_shards_that_a_node_took_without_hearing_of_it_are_not_stranded(pair):
    # As when a store that hung wakes up, and finishes a round that the node has long given up on.
    for shard in range(6):
        pair.store.take_shard(shard, pair.node.name)
    pair.tick_until(pair.now + 2)
    assert shares(pair) == [3, 3]
    owners = {shard: node.name for node in pair.nodes for shard in node.fences}
    assert {row.shard: row.owner for row in pair.store.leases.shards()} == owners


def test_nothing_moves_while_all_are_alive(pair):
    before = pair.store.leases.shards()
    pair.tick_until(35, tick_seconds=1)
    assert pair.store.leases.shards() == before


def test_a_dead_nodes_shards_are_taken_when_its_lease_ends_and_no_sooner(pair):
    lease_end = pair.node.balancer.renewed_time + 10
    pair.stop()
    pair.tick_until(lease_end - 0.01, tick_seconds=1)
    assert shares(pair) == [0, 3]
    pair.tick_until(lease_end)
    assert shares(pair) == [0, 6]


def test_a_node_that_shuts_down_hands_over_at_the_next_tick(pair):
    pair.node.shut_down()
    pair.tick()
    assert shares(pair) == [0, 6]
    assert pair.store.leases.live_nodes() == ["node1"]


def test_a_hand_over_keeps_a_run_and_its_claim(pair):
    pair.put()
    run_id = pair.trigger()
    assert pair.claim(run_id, "one")
    owner_of_job(pair).shut_down()
    pair.tick()
    assert (pair.claim(run_id, "two"), pair.claim(run_id, "one")) == (False, True)
    assert len(pair.starts()) == 1


def test_of_two_nodes_that_saw_one_free_shard_only_the_first_gets_it(store):
    row = store.leases.shards()[0]
    fence = store.leases.take(row, "a")
    assert store.leases.take(row, "b") is None
    assert store.leases.shards()[0] == (0, "a", fence.range_id)


def test_a_stale_owner_cannot_release_its_successors_shard(store):
    stale = store.take_shard(0, "a")
    store.take_shard(0, "b")
    store.leases.release(stale)
    store.leases.leave("a")
    assert store.leases.shards()[0].owner == "b"


def test_leases_run_on_the_stores_own_clock(store):
    store.leases.renew("alive", 3_600)
    store.leases.renew("expired", -1)
    assert store.leases.live_nodes() == ["alive"]


@pytest.mark.parametrize("wakes_first", ["actors", "lease loop"])
def test_scenario_10_a_node_that_wakes_after_a_takeover_changes_nothing(pair, wakes_first):
    pair.put(every=10, protocol="send", overlap="allow_all")
    pair.tick_until(25, tick_seconds=1)
    frozen = owner_of_job(pair)
    frozen.freeze()
    pair.tick_until(49, tick_seconds=1)
    assert [start.nominal_time for start in pair.starts()] == [10, 20, 30, 40]
    frozen.thaw()
    if wakes_first == "actors":
        pair.advance(1)
        assert pair.metric("dueline_fence_rejections_total") >= 1
    pair.tick()
    pair.tick_until(70, tick_seconds=1)
    assert shares(pair) == [3, 3]
    assert [start.nominal_time for start in pair.starts()] == list(range(10, 80, 10))
    assert pair.outcomes() == [(time, "sent") for time in range(10, 80, 10)]


@pytest.mark.parametrize(("dies_before", "sent_within"), [(15, 0), (1, 10)])
def test_scenario_11_a_failover_in_minute_14_does_not_lose_minute_15(pair, dies_before, sent_within):
    pair.put(cron="*/15 * * * *")
    pair.advance_to(14 * MINUTE + 30, stride=5 * MINUTE)
    pair.tick_until(15 * MINUTE - dies_before, tick_seconds=1)
    owner_of_job(pair).crash()
    pair.tick_until(15 * MINUTE + 15, tick_seconds=1)
    (run,) = pair.runs()
    assert run.nominal_time == 15 * MINUTE <= run.sent_time <= 15 * MINUTE + sent_within
