"""The janitor's walk through past definitions and pauses, a page at a time."""

from collections.abc import Mapping

from ...messages.names import shard_of
from ...rules.runs.history import can_begin_history, oldest_revision_in_use
from ...store.retention import StoredEra
from ...store.store import Store
from ...store.writes import ShardWrite


class EraPruner:
    def __init__(self, store: Store, rows_a_step: int) -> None:
        self._store = store
        self._rows_a_step = rows_a_step
        self._position: StoredEra | None = None

    def prune(self, writes: Mapping[int, ShardWrite], before: float) -> None:
        """Only the beginning of a history goes, so that what is left has no gap."""
        store = self._store
        page = store.retention.eras_from(self._position, self._rows_a_step)
        self._position = page[-1] if len(page) == self._rows_a_step else None
        by_shard: dict[int, list[StoredEra]] = {}
        for row in page:
            if row.era.revision > row.first_revision and can_begin_history(row.era, before):
                by_shard.setdefault(shard_of(row.key, store.shard_count), []).append(row)
        for shard in by_shard.keys() & writes.keys():
            self._prune_up_to(by_shard[shard], writes[shard])

    def _prune_up_to(self, beginnings: list[StoredEra], write: ShardWrite) -> None:
        store, keys = self._store, {row.key for row in beginnings}
        with store.snapshot():
            touches = store.deadlines.touches(write.fence.shard, self._rows_a_step)
            if len(touches) == self._rows_a_step:
                return
            # An era that the monitor has not yet read may have deadlines.
            keys -= {touch.key for touch in touches if touch.nominal_time is None}
            stretches = {record.key: record.stretches for record in store.deadlines.records(keys)}
            in_use = {}
            for key, schedule in store.schedules.load(keys).items():
                others = store.ledger.beside_line(key, schedule.record.unslotted)
                in_use[key] = oldest_revision_in_use(schedule, others, stretches.get(key, ()))
        latest = {row.key: row for row in beginnings if row.era.revision <= in_use.get(row.key, 0)}
        for key, first_revision, era in latest.values():
            write.remove("era", [(key, revision) for revision in range(first_revision, era.revision)])
