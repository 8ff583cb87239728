"""The store of a simulation: in memory, watched by the auditor, and a place where a node can die."""

import sqlite3
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from dueline.store.drivers.sqlite import SqliteDatabase
from dueline.store.shard.writes import Fence, ShardWrite
from dueline.store.store import Store
from tests.simulator.auditor import Auditor


class Killed(Exception):
    """The process died inside a commit."""


class MemoryDatabase(SqliteDatabase):
    """The real statements on one connection, without a file."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder / "unused.db")
        self.connection = sqlite3.connect(":memory:", isolation_level=None)

    def _connected(self) -> AbstractContextManager[sqlite3.Connection]:
        return nullcontext(self.connection)

    def close(self) -> None:
        self.connection.close()
        super().close()


class AuditedStore(Store):
    def __init__(self, database: MemoryDatabase, shard_count: int, auditor: Auditor) -> None:
        super().__init__(database, shard_count)
        self._auditor = auditor
        # That of the node whose turn it is.
        self.trap: str | None = None

    def commit(self, writes: Sequence[ShardWrite]) -> list[Fence]:
        trap = self.trap if any(w.changes.runs or w.changes.violations for w in writes) else None
        if trap == "crash before a commit":
            # Before the last shard's, that is. A store need not commit several shards atomically.
            writes = writes[:-1]
        stale = super().commit(writes)
        is_killed = trap in ("crash before a commit", "crash just after a commit")
        self._auditor.on_commit(
            [write for write in writes if write.fence not in stale], is_counted=not is_killed
        )
        if is_killed:
            raise Killed
        return stale
