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
        trap = self.trap if any("put_run" in w.rows or "put_violation" in w.rows for w in writes) else None
        if trap == "crash before a commit":
            raise Killed
        stale = super().commit(writes)
        is_killed = trap == "crash just after a commit"
        self._auditor.on_commit(
            [write for write in writes if write.fence not in stale], is_counted=not is_killed
        )
        if is_killed:
            raise Killed
        return stale
