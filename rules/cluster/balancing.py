"""Decides which shards a node should take, give up, or accept that it has lost."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple


class ShardRow(NamedTuple):
    shard: int
    owner: str | None
    range_id: int


class Plan(NamedTuple):
    lost: list[int]
    take: list[ShardRow]
    surplus: list[int]
    # In this node's name, though it does not serve them: it never heard that it had taken them.
    unclaimed: list[ShardRow]


def plan_shards(
    me: str, held: Mapping[int, int], shards: Sequence[ShardRow], serving_nodes: Collection[str]
) -> Plan:
    """Plans one node's moves, and takes no live node's shard. `held` has the range_id of each it serves."""
    mine = [row.shard for row in shards if row.owner == me and held.get(row.shard) == row.range_id]
    others = set(serving_nodes) - {me}
    free = [row for row in shards if row.shard not in mine and row.owner not in others]

    # The odd shards go to those that have most already, so that few move.
    counts = Counter(row.owner for row in shards)
    nodes = sorted(others | {me}, key=lambda node: (-counts[node], node))
    share, odd = divmod(len(shards), len(nodes))
    quota = share + (nodes.index(me) < odd)
    lost = sorted(held.keys() - set(mine))
    room = max(0, quota - len(mine))
    return Plan(lost, free[:room], mine[quota:], [row for row in free[room:] if row.owner == me])
