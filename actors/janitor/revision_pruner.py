"""The janitor's walk through past definitions and pauses, a page at a time."""

from collections.abc import Mapping

from ...messages.names import shard_of
from ...rules.runs.history import can_begin_history, oldest_revision_in_use
from ...store.shard.retention import StoredRevision
from ...store.shard.writes import ShardWrite
from ...store.store import Store


class RevisionPruner:
    def __init__(self, store: Store, rows_a_step: int) -> None:
        self._store = store
        self._rows_a_step = rows_a_step
        self._position: StoredRevision | None = None

    def prune(self, writes: Mapping[int, ShardWrite], before: float) -> None:
        """Only the beginning of a history goes, so that what is left has no gap."""
        store = self._store
        page = store.retention.revisions_from(self._position, self._rows_a_step)
        self._position = page[-1] if len(page) == self._rows_a_step else None
        by_shard: dict[int, list[StoredRevision]] = {}
        for row in page:
            if row.revision.number > row.first_revision and can_begin_history(row.revision, before):
                by_shard.setdefault(shard_of(row.key, store.shard_count), []).append(row)
        for shard in by_shard.keys() & writes.keys():
            self._prune_up_to(by_shard[shard], writes[shard])

    def _prune_up_to(self, beginnings: list[StoredRevision], write: ShardWrite) -> None:
        store, keys = self._store, {row.key for row in beginnings}
        with store.snapshot():
            dirty_marks = store.deadlines.dirty_marks(write.fence.shard, self._rows_a_step)
            if len(dirty_marks) == self._rows_a_step:
                return
            # An era that the monitor has not yet read may have deadlines.
            keys -= {mark.key for mark in dirty_marks if mark.nominal_time is None}
            ranges = {record.key: record.ranges for record in store.deadlines.records(keys)}
            in_use = {}
            for key, schedule in store.schedules.load(keys).items():
                others = store.ledger.other_runs(key, schedule.record.unslotted)
                in_use[key] = oldest_revision_in_use(schedule, others, ranges.get(key, ()))
        latest = {row.key: row for row in beginnings if row.revision.number <= in_use.get(row.key, 0)}
        for key, first_revision, revision in latest.values():
            write.remove("era", [(key, number) for number in range(first_revision, revision.number)])
