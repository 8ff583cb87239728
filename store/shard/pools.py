"""Reads pools, their grants and the tries that wait for them."""

from collections.abc import Iterable
from typing import NamedTuple

import msgspec

from ...messages.internal import PoolGranted
from ...rules.pools.model import Grant, StoredPool, Waiter
from ...rules.runs.model import Run
from ..database import Database
from .ledger import Ledger

unpack_pool = msgspec.msgpack.Decoder(StoredPool).decode


class OwnedPool(NamedTuple):
    key: str
    stored: StoredPool
    is_in_use: bool


class Backlog(NamedTuple):
    """How many tries wait for a pool, and since when the oldest has."""

    size: int
    since: float | None


class Pools:
    def __init__(self, database: Database, ledger: Ledger) -> None:
        self._database = database
        self._ledger = ledger

    def load(self, keys: Iterable[str]) -> dict[str, StoredPool]:
        """Returns the pools that have been put, deleted ones too."""
        return {key: unpack_pool(record) for key, record in self._database.rows_for_keys("pool", list(keys))}

    def of_shard(self, shard: int) -> list[OwnedPool]:
        rows = self._database.rows("pools_of_shard", (shard,))
        return [OwnedPool(key, unpack_pool(record), bool(is_in_use)) for key, record, is_in_use in rows]

    def grants(self, pool: str) -> list[Grant]:
        """Returns a pool's grants, oldest first."""
        return [Grant(*row) for row in self._database.rows("grants_of_pool", (pool,))]

    def standing(self, announced: list[PoolGranted]) -> list[PoolGranted]:
        """Returns those of the announced grants that the store has."""
        wanted = [(each.pool, each.run_id, each.number) for each in announced]
        found = set(map(tuple, self._database.rows_for_each("pool_grant", wanted)))
        return [each for each, identity in zip(announced, wanted, strict=True) if identity in found]

    def runs(self, run_ids: Iterable[str]) -> dict[str, Run]:
        return self._ledger.load(run_ids)

    def first_waiters(
        self, pool: str, limit: int, *, backfill: bool, queue: str | None = None
    ) -> list[Waiter]:
        """Returns the first of the waiters that have no grant, in order."""
        parameters = (pool, int(backfill), *(() if queue is None else (queue,)), limit)
        of_queue = "" if queue is None else "AND queue = {}"
        return [
            Waiter(*row) for row in self._database.rows("first_pool_waiters", parameters, of_queue=of_queue)
        ]

    def queues_of_waiters(self, pool: str) -> list[str]:
        """Returns the queues in order. Each costs one step of an index, however many wait for it."""
        queues = [""]
        while (
            queue := self._database.rows("next_queue_of_pool_waiters", (pool, queues[-1]))[0][0]
        ) is not None:
            queues.append(queue)
        return queues[1:]

    def waiters_of_schedule(self, key: str) -> list[str]:
        """Returns the ids of a schedule's runs and steps that wait for any pool."""
        rows = self._database.rows("pool_waiters_of_schedule", (f"{key}@", f"{key}A", key))
        return [run_id for (run_id,) in rows]

    def backlog(self, pool: str) -> Backlog:
        return Backlog(*self._database.rows("count_pool_waiters", (pool,))[0])
