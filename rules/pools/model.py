"""Defines what is stored of a pool: its settings, its waiters and its grants."""

import math

from msgspec import Struct

from ...messages.names import split_key
from ...messages.pools import PoolDefinition

# What the key of every pool begins with.
ALL_POOLS = "pool:"


def pool_key(namespace: str, name: str) -> str:
    """Returns one string for a pool, which is the `key` of the commands that change it."""
    return f"{ALL_POOLS}{namespace}/{name}"


def split_pool_key(key: str) -> tuple[str, str]:
    return split_key(key.removeprefix(ALL_POOLS))


class StoredPool(Struct, frozen=True, array_like=True):
    """A pool that has been put. It does not say how many slots are taken: only the ledger does."""

    definition: PoolDefinition | None  # None once it is deleted
    # The rate allows the next grant one interval after this.
    paced_time: float = 0.0
    # How many grants in a row have gone to others while a backfill waited.
    backfills_passed: int = 0


class Waiter(Struct, gc=False):
    """A try that waits for a pool. Its schedule's shard writes it together with the run."""

    run_id: str
    number: int
    try_number: int
    pool: str  # a key
    key: str
    queue: str
    backfill: int
    rank: int  # the priority negated, so that one index gives the order
    latest_start: float  # infinite if no deadline depends on it
    since: float
    tie_break: int  # orders those that began to wait at one instant

    @property
    def place(self) -> tuple[int, float, float, int, str]:
        """Returns its place among the regular waiters, or among the backfills."""
        return self.rank, self.latest_start, self.since, self.tie_break, self.run_id

    @property
    def has_latest_start(self) -> bool:
        return self.latest_start != math.inf


class Grant(Struct, frozen=True, gc=False):
    """A pool's leave for one request of one run. The pool's shard writes it."""

    pool: str
    run_id: str
    number: int
    try_number: int
    key: str
    queue: str
    time: float
    is_paced: int  # the pool had a rate, so it wants to know when a worker has the start


class PoolChange(Struct, frozen=True, gc=False):
    """What a transition has done to one run's request."""

    pool: str
    run_id: str
    waiter: Waiter | None = None  # set if the run has begun to wait
    was_waiting: bool = False
    is_news: bool = True  # to the pool's owner
