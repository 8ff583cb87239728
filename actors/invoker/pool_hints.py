"""Turns a committed turn's changes to pools into the hints that other shards and the executor need."""

from collections.abc import Iterable, Iterator

from ...messages.internal import Item, PoolChanged
from ...messages.names import shard_of
from ...rules.pools.model import PoolChange
from ...rules.pools.pool import PoolEffects

_MAX_RUNS_A_HINT = 1_000


def hints_by_shard(
    changes: Iterable[PoolChange], effects: Iterable[PoolEffects], shard_count: int
) -> dict[int, list[Item]]:
    """Returns what to tell the pools of their runs, and the runs of their grants."""
    hints: dict[int, list[Item]] = {}
    for changed in _by_pool(changes):
        hints.setdefault(shard_of(changed.pool, shard_count), []).append(changed)
    for granted in (granted for its in effects for granted in its.announced):
        hints.setdefault(shard_of(granted.key, shard_count), []).append(granted)
    return hints


def _by_pool(changes: Iterable[PoolChange]) -> Iterator[PoolChanged]:
    run_ids: dict[str, list[str]] = {}
    for change in changes:
        if change.is_news:
            # A new waiter needs no name, since the pool reads its waiters in order.
            run_ids.setdefault(change.pool, []).extend(() if change.waiter else (change.run_id,))
    for pool, its in run_ids.items():
        for first in range(0, len(its) or 1, _MAX_RUNS_A_HINT):
            yield PoolChanged(pool, its[first : first + _MAX_RUNS_A_HINT])
