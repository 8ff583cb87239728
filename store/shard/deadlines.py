"""Reads what the SLA monitor works from: dirty marks, its records and timers, and violations."""

from collections.abc import Iterable
from typing import NamedTuple

from ...rules.sla.latest_starts import Job
from ...rules.sla.model import AncestorMark, DeadlineRecord, StoredViolation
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

    def ancestor_marks(self, shard: int) -> list[AncestorMark]:
        """Returns the distinct marks of a shard's schedules."""
        return [AncestorMark(*row) for row in self._database.rows("ancestor_marks", (shard,))]

    def holders_of_marks(self, shard: int, marks: Iterable[AncestorMark]) -> list[str]:
        rows = self._database.rows_for_each("holders_of_mark", [(shard, *mark) for mark in marks])
        return sorted({key for (key,) in rows})

    def latest_starts(self, jobs: Iterable[Job]) -> dict[Job, float]:
        """Returns the earliest latest start of each of the jobs that a deadline depends on."""
        rows = self._database.rows_for_each("latest_start", list(jobs))
        return {Job(*job): time for *job, time in rows}
