"""Gives one interface to the durable state, whichever database holds it."""

import uuid
from collections.abc import Sequence
from contextlib import AbstractContextManager

from .database import Database, StoreRefusal
from .identities import Identities
from .leases.levels import Levels
from .leases.nodes import Leases
from .logs.log_store import LogStore
from .migrations import migrate
from .queries.browsing import Browsing
from .queries.history import History
from .queries.inspection import Inspection
from .queries.listings import Listings
from .queries.names import Names
from .queries.open_runs import OpenRuns
from .queries.pools import PoolQueries
from .queries.troubles import Troubles
from .shard.commit import commit
from .shard.deadlines import Deadlines
from .shard.ledger import Ledger
from .shard.outbox import Outbox
from .shard.pools import Pools
from .shard.retention import Retention
from .shard.schedules import Schedules
from .shard.upstreams import Upstreams
from .shard.windows import StoredWindows
from .shard.writes import Fence, ShardWrite

DEFAULT_SHARD_COUNT = 16


class Store:
    """Joins the three surfaces: a shard's hot path, queries and leases. Threads may share it."""

    def __init__(
        self, database: Database, shard_count: int | None = None, logs: LogStore | None = None
    ) -> None:
        """Without `logs`, they share the ledger's database. That suits a tool or a test, and not a node."""
        self._database = database
        self.logs = logs or LogStore(lambda: database)
        with database.writing():
            migrate(database)
            self.store_id, self.shard_count = self._installation(shard_count)
            self.identities = Identities(database)
        self.schedules = Schedules(database, self.shard_count)
        self.ledger = Ledger(database, self.shard_count)
        self.deadlines = Deadlines(database)
        self.windows = StoredWindows(database)
        self.pools = Pools(database, self.ledger)
        self.upstreams = Upstreams(database, self.schedules, self.ledger, self.shard_count)
        self.outbox = Outbox(database)
        self.retention = Retention(database)

        self.listings = Listings(database, self.shard_count)
        self.inspection = Inspection(database, self.shard_count)
        self.browsing = Browsing(database)
        self.open_runs = OpenRuns(database, self.shard_count)
        self.names = Names(database)
        self.pool_queries = PoolQueries(database)
        self.history = History(database)
        self.troubles = Troubles(database, self.inspection, self.ledger)

        self.leases = Leases(database)
        self.levels = Levels(database, self.leases)
        if database.is_exclusive:
            self.leases.end_all()  # whoever held them cannot be running

    def take_shard(self, shard: int, owner: str, *, raise_by: int = 1) -> Fence:
        """Takes the shard even if its owner's lease is live."""
        while (fence := self.leases.take(self.leases.shards()[shard], owner, raise_by=raise_by)) is None:
            pass
        return fence

    def commit(self, writes: Sequence[ShardWrite]) -> list[Fence]:
        """Commits each write whose fence holds, and returns the other fences. Each is atomic by itself."""
        return commit(self._database, writes)

    def snapshot(self) -> AbstractContextManager[None]:
        """Makes the reads inside it see one state."""
        return self._database.reading()

    def close(self) -> None:
        self.logs.close()
        self._database.close()

    def _installation(self, shard_count: int | None) -> tuple[str, int]:
        """Returns the store's id and its number of shards, and records them if the store is new."""
        rows = self._database.rows("installation")
        if not rows:
            rows = [(uuid.uuid4().hex, shard_count or DEFAULT_SHARD_COUNT)]
            self._database.rows("add_installation", rows[0])
            self._database.write_rows("add_shards", [(shard, 0) for shard in range(rows[0][1])])
        store_id, stored_count = rows[0]
        if shard_count not in (None, stored_count):
            raise StoreRefusal(
                f"the store was created with {stored_count} shards, and that cannot change to {shard_count}"
            )
        return store_id, stored_count
