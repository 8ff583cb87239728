"""Keeps one shard's backlog figures in memory, and writes them now and then rather than with each append."""

from collections.abc import Sequence

from ...messages.states import State
from ...rules.cluster.backlog import ShardMetadata, count_after
from ...store.shard.writes import ShardWrite
from ...store.store import Store
from ..metrics import Metrics

DEFAULT_SYNC_SECONDS = 5.0


class BacklogSync:
    def __init__(self, store: Store, shard: int, sync_seconds: float, metrics: Metrics, now: float) -> None:
        """Counts the shard's open runs. With `sync_seconds` 0, every append writes the figures."""
        self._store = store
        self._shard = shard
        self._sync_seconds = sync_seconds
        self._metrics = metrics
        self._open_runs = store.ledger.count_open(shard)
        self._oldest_queued_time: float | None = None
        self._written: ShardMetadata | None = None
        self._pending: ShardMetadata | None = None
        self.sync_time = now

    def add_to(self, write: ShardWrite, moves: Sequence[tuple[State | None, State]], now: float) -> None:
        if moves:
            self._open_runs = count_after(self._open_runs, moves)
        if now >= self.sync_time:
            self.sync_time = now + (self._sync_seconds or DEFAULT_SYNC_SECONDS)
            self._oldest_queued_time = None
            if self._open_runs.get("queued"):
                self._oldest_queued_time = self._store.ledger.oldest_sent_time(self._shard, "queued")
            self._metrics.show_backlog(self._shard, self._open_runs, self._oldest_queued_time, now)
        elif self._sync_seconds or not moves:
            return
        figures = (self._open_runs, self._oldest_queued_time)
        if self._written is None or figures != (self._written.open_runs, self._written.oldest_queued_time):
            self._pending = ShardMetadata(now, *figures)
            write.put_metadata(self._pending)

    def committed(self) -> None:
        if self._pending is not None:
            self._written, self._pending = self._pending, None
            self._metrics.metadata_writes.inc()
