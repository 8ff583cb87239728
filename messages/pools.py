"""A pool's definition, and what `list_pools` says of it. Stores hold the definition, so it only grows."""

from datetime import datetime
from typing import Any, Literal

from msgspec import Struct

from .states import State

# A pool that was never put holds its starts, and one that was deleted limits nothing.
PoolState = Literal["active", "unknown", "deleted"]


class PoolDefinition(Struct, frozen=True, omit_defaults=True):
    slots: int | None = None
    rate: float | None = None  # starts a second
    description: str | None = None
    source: bytes | None = None  # the table as its author wrote it, packed


class PoolEntry(Struct, frozen=True, kw_only=True):
    """A try that holds one of a pool's slots, or waits for one."""

    run_id: str
    schedule: str
    step: str | None = None
    try_number: int
    state: State
    priority: int
    # When it was granted its slot or, for a waiter, when it began to wait.
    since_time: datetime
    latest_start_time: datetime | None = None
    backfill: bool = False


class PoolRecord(Struct, frozen=True, kw_only=True):
    """A pool, with its first holders and waiters. The counts cover all of them."""

    namespace: str
    pool: str
    state: PoolState
    definition: dict[str, Any] | None = None
    in_use: int = 0
    waiting: int = 0
    oldest_wait_time: datetime | None = None
    holders: list[PoolEntry] = []
    waiters: list[PoolEntry] = []
