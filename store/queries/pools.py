"""Reads pools for listings and diagnoses."""

from collections.abc import Iterator

from ...rules.pools.model import Waiter
from ..database import Database
from ..shard.pools import Backlog


class PoolQueries:
    def __init__(self, database: Database) -> None:
        self._database = database

    def keys_after(self, key: str) -> Iterator[str]:
        """Yields in order the keys of the pools that have been put, or that a try waits for."""
        while (key := self._database.rows("next_pool_key", (key, key))[0][0]) is not None:
            yield key

    def backlog(self, pool: str) -> Backlog:
        """Counts the waiters that have no grant."""
        return Backlog(*self._database.rows("count_ungranted_pool_waiters", (pool,))[0])

    def waiter(self, run_id: str) -> Waiter | None:
        return next((Waiter(*row) for row in self._database.rows("pool_waiter", (run_id,))), None)

    def is_granted(self, waiter: Waiter) -> bool:
        return bool(self._database.rows("pool_grant", (waiter.pool, waiter.run_id, waiter.number)))

    def waits_of_schedule(self, key: str) -> dict[str, Backlog]:
        """Counts a schedule's waiters, by the key of their pool."""
        rows = self._database.rows("count_pool_waiters_of_schedule", (f"{key}@", f"{key}A", key))
        return {pool: Backlog(size, since) for pool, size, since in rows}

    def count_ahead_of(self, waiter: Waiter) -> int:
        parameters = waiter.pool, waiter.backfill, *waiter.place
        return int(self._database.rows("count_pool_waiters_ahead", parameters)[0][0])
