"""Who takes and gives up what. A shard's owner is one letter, "-" is nobody, and this node is "b"."""

import pytest

from dueline.rules.cluster.balancing import ShardRow, plan_shards


def rows_of(owners):
    return [ShardRow(shard, None if owner == "-" else owner, 7) for shard, owner in enumerate(owners)]


@pytest.mark.parametrize(
    ("owners", "live", "take", "surplus"),
    [
        ("----", "b", [0, 1, 2, 3], []),
        ("----", "", [0, 1, 2, 3], []),
        ("----", "ab", [0, 1], []),
        ("aa--", "ab", [2, 3], []),
        ("aabb", "ab", [], []),
        # A live node's shards are never taken. It gives them up itself.
        ("aaaa", "ab", [], []),
        ("bbbb", "ab", [], [2, 3]),
        # A dead node's are shared between the living.
        ("aabb", "b", [0, 1], []),
        ("aabbcc", "bc", [0], []),
        # The odd shard stays where it is, and a tie goes by name.
        ("aabbb", "ab", [], []),
        ("aaabb", "ab", [], []),
        ("aabb-", "ab", [], []),
        ("bbcc-", "bc", [4], []),
        # More nodes than shards.
        ("bc", "abc", [], []),
        ("bb", "abc", [], [1]),
        ("c-", "abc", [], []),
    ],
)
def test_shares(owners, live, take, surplus):
    held = {shard: 7 for shard, owner in enumerate(owners) if owner == "b"}
    plan = plan_shards("b", held, rows_of(owners), list(live))
    assert (plan.lost, [row.shard for row in plan.take], plan.surplus) == ([], take, surplus)


@pytest.mark.parametrize(
    ("owners", "held", "lost", "take"),
    [
        ("aa", {0: 6}, [0], []),
        ("-a", {0: 7}, [0], [0]),
        # A take whose answer never came, or a new session: the shard is taken again under a new range_id.
        ("ba", {0: 6}, [0], [0]),
        ("ba", {}, [], [0]),
    ],
)
def test_the_store_overrules_what_a_node_believes(owners, held, lost, take):
    plan = plan_shards("b", held, rows_of(owners), ["a", "b"])
    assert (plan.lost, [row.shard for row in plan.take]) == (lost, take)
