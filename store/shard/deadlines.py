"""Reads what the SLA monitor works from: dirty marks, its records and timers, and violations."""

from collections.abc import Iterable
from typing import NamedTuple

from ...rules.sla.model import DeadlineRecord, StoredViolation
from ..database import Database
from ..records import unpack_deadline_record, unpack_violation


class DirtyMark(NamedTuple):
    """Tells the monitor that a schedule's run has changed or, without a nominal time, its revision."""

    id: int
    key: str
    nominal_time: int | None


class Deadlines:
    def __init__(self, database: Database) -> None:
        self._database = database

    def dirty_marks(self, shard: int, limit: int) -> list[DirtyMark]:
        return [DirtyMark(*row) for row in self._database.rows("dirty_marks", (shard, limit))]

    def records(self, keys: Iterable[str]) -> list[DeadlineRecord]:
        rows = self._database.rows_for_each("deadline_record", [(key,) for key in keys])
        return [unpack_deadline_record(record) for (record,) in rows]

    def to_wake(self, shard: int, until: float, limit: int) -> list[DeadlineRecord]:
        rows = self._database.rows("deadlines_to_wake", (shard, until, limit))
        return [unpack_deadline_record(record) for (record,) in rows]

    def first_wake_time(self, shard: int) -> float | None:
        time: float | None = self._database.rows("first_deadline_wake_time", (shard,))[0][0]
        return time

    def violations_at(self, times: Iterable[tuple[str, int]]) -> list[tuple[str, StoredViolation]]:
        rows = self._database.rows_for_each("violations_at", [(time, key) for key, time in times])
        return [(key, unpack_violation(record)) for key, record in rows]
