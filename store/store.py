"""The one interface to the durable state, whichever database holds it."""

import uuid
from collections import defaultdict
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

from ..messages.notices import Notice
from .database import Database, StoreRefusal
from .leases.levels import Levels
from .leases.nodes import Leases
from .migrations import migrate
from .queries.browsing import Browsing
from .queries.inspection import Inspection
from .shard.deadlines import Deadlines
from .shard.ledger import Ledger
from .shard.retention import Retention
from .shard.schedules import Schedules
from .shard.writes import Fence, Sender, ShardWrite, StoredNotice

DEFAULT_SHARD_COUNT = 16
# Their rows begin with the primary key. In its order, each lands on the page of the one before.
_BY_KEY = {"put_schedule", "advance_schedule", "set_schedule_record", "put_run", "add_era", "put_reply"}


class Store:
    """Safe to share between threads."""

    def __init__(self, database: Database, shard_count: int | None = None) -> None:
        self._database = database
        with database.writing():
            migrate(database)
            self.store_id, self.shard_count = self._installation(shard_count)
        self.schedules = Schedules(database, self.shard_count)
        self.ledger = Ledger(database, self.shard_count)
        self.deadlines = Deadlines(database)
        self.inspection = Inspection(database, self.shard_count)
        self.retention = Retention(database)
        self.browsing = Browsing(database)
        self.leases = Leases(database)
        self.levels = Levels(database, self.leases)
        if database.is_exclusive:
            self.leases.end_all()  # whoever held them cannot be running

    def take_shard(self, shard: int, owner: str, *, raise_by: int = 1) -> Fence:
        """Whatever the leases say."""
        while (fence := self.leases.take(self.leases.shards()[shard], owner, raise_by=raise_by)) is None:
            pass
        return fence

    def commit(self, writes: Sequence[ShardWrite]) -> list[Fence]:
        """One transaction for all the shards whose fences still hold. Returns the fences that do not."""
        database = self._database
        shards = sorted((write.fence.shard,) for write in writes)
        with database.writing():
            current = {Fence(*row) for row in database.rows_for_each("range_id", shards)}
            rows: defaultdict[str, list[Any]] = defaultdict(list)
            for write in writes:
                if write.fence in current:
                    for name, parameters in write.rows.items():
                        rows[name] += parameters
            # Clearing comes first, since what replaces it may have the same key.
            for name in sorted(rows, key=lambda name: not name.startswith("clear_")):
                database.write_each(name, sorted(rows[name]) if name in _BY_KEY else rows[name])
        return [write.fence for write in writes if write.fence not in current]

    def unsent_notices(self, shard: int, sender: Sender, limit: int) -> list[StoredNotice]:
        rows = self._database.rows("unsent_notices", (shard, sender, limit))
        return [StoredNotice(time, Notice(*notice)) for time, *notice in rows]

    def snapshot(self) -> AbstractContextManager[None]:
        """Makes the reads inside it see one state."""
        return self._database.reading()

    def close(self) -> None:
        self._database.close()

    def _installation(self, shard_count: int | None) -> tuple[str, int]:
        rows = self._database.rows("installation")
        if not rows:
            rows = [(uuid.uuid4().hex, shard_count or DEFAULT_SHARD_COUNT)]
            self._database.write_each("add_installation", rows)
            self._database.write_each("add_shard", [(shard, 0) for shard in range(rows[0][1])])
        store_id, stored_count = rows[0]
        if shard_count not in (None, stored_count):
            raise StoreRefusal(
                f"the store was created with {stored_count} shards, and that cannot change to {shard_count}"
            )
        return store_id, stored_count
