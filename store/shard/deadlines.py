"""Reading the SLA monitor's records, violations and totals."""

import math
from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

from ...messages.commands import ListViolations, SlaReport
from ...messages.instants import parse_instant
from ...messages.limits import MAX_PAGE_ITEMS
from ...messages.violations import ViolationType
from ...messages.zones import load_zone
from ...rules.sla.model import DeadlineRecord, StoredViolation
from ..database import Database
from ..queries.filters import Filter
from ..records import unpack_deadline_record, unpack_violation

_MAX_OFFSET_SECONDS = 15 * 3_600  # of any zone from UTC
_GROUPS = {
    "schedule": "key",
    "day": "day",
    # A namespace's characters are all in the list, and the slash after it is not.
    "namespace": "substr(key, 1, length(key) - length(ltrim(key, '{}')))".format(
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"
    ),
    "label": "(SELECT value FROM labels WHERE labels.key = compliance.key AND name = ?)",
}
# A day is taken whole or not at all. Its rows are by outcome, so taking some would skew the shares.
_ANY_OF_ITS_DAY = (
    "EXISTS (SELECT 1 FROM compliance AS same_day "
    "WHERE same_day.day = compliance.day AND same_day.key = compliance.key AND {})"
)


class DirtyMark(NamedTuple):
    """Something that bears on a schedule's deadlines has changed: a run, or without a time its era."""

    id: int
    key: str
    nominal_time: int | None


class ViolationKey(NamedTuple):
    nominal_time: int
    key: str
    violation_type: str
    step: str


class OutcomeCount(NamedTuple):
    group: str | None
    step: str
    violation_type: ViolationType
    outcome: str
    amount: int


class WorstMargin(NamedTuple):
    group: str | None
    step: str
    violation_type: ViolationType
    seconds: float
    key: str
    nominal_time: int


class Deadlines:
    def __init__(self, database: Database) -> None:
        self._database = database

    def dirty_marks(self, shard: int, limit: int) -> list[DirtyMark]:
        return [DirtyMark(*row) for row in self._database.rows("touches", (shard, limit))]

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

    def page(
        self, listing: ListViolations, retracted: bool | None, before: ViolationKey | None, limit: int
    ) -> list[tuple[str, StoredViolation]]:
        """Newest first, each with its schedule's key. A bound without an offset is in the schedule's zone."""
        found: list[tuple[str, StoredViolation]] = []
        batch_size = limit
        while len(found) < limit:
            batch = self._candidates(listing, retracted, before, batch_size)
            found += [
                (key, violation) for key, violation in batch if _is_within_local_bounds(violation, listing)
            ]
            if len(batch) < batch_size:
                break
            key, last = batch[-1]
            before = ViolationKey(last.nominal_time, key, last.violation_type, last.step)
            batch_size = MAX_PAGE_ITEMS
        return found[:limit]

    def _candidates(
        self, listing: ListViolations, retracted: bool | None, before: ViolationKey | None, limit: int
    ) -> list[tuple[str, StoredViolation]]:
        """SQL knows a row's local day but not its zone, so a bound without an offset takes its whole day."""
        where = Filter()
        where.add_schedules("key", listing, by_index=False)
        for bound, comparison, rounded, slack in (
            (listing.since, ">=", math.ceil, -_MAX_OFFSET_SECONDS),
            (listing.until, "<=", math.floor, _MAX_OFFSET_SECONDS),
        ):
            if isinstance(bound, str):
                where.add(f"day {comparison} ?", _local_time(bound).date().isoformat())
                bound = parse_instant(bound) + slack
            if bound is not None:
                where.add(f"nominal_time {comparison} ?", rounded(bound))
        where.add_if_given("retracted = ?", None if retracted is None else int(retracted))
        if before is not None:
            where.add("nominal_time <= ?", before.nominal_time)
            where.add("(nominal_time, key, violation_type, step) < (?, ?, ?, ?)", *before)
        rows = self._database.rows("list_violations", [*where.parameters, limit], conditions=where.conditions)
        return [(key, unpack_violation(record)) for key, record in rows]

    def totals(
        self, report: SlaReport, by: str, label: str | None
    ) -> tuple[list[OutcomeCount], list[WorstMargin]]:
        """A bound without an offset means a day of each schedule's own calendar."""
        where = Filter()
        where.add_schedules("key", report)
        for bound, by_day, by_time in (
            (report.since, "day >= ?", "same_day.last_time >= ?"),
            (report.until, "day <= ?", "same_day.first_time <= ?"),
        ):
            if isinstance(bound, str):
                where.add(by_day, _local_time(bound).date().isoformat())
            else:
                where.add_if_given(_ANY_OF_ITS_DAY.format(by_time), bound)
        parameters = [*([] if label is None else [label]), *where.parameters]
        parts = {"group": _GROUPS[by], "conditions": where.conditions}
        return (
            [OutcomeCount(*row) for row in self._database.rows("compliance_counts", parameters, **parts)],
            [WorstMargin(*row) for row in self._database.rows("worst_margins", parameters, **parts)],
        )


def _local_time(bound: str) -> datetime:
    return datetime.fromisoformat(bound.strip().upper())


def _is_within_local_bounds(violation: StoredViolation, listing: ListViolations) -> bool:
    due = datetime.fromtimestamp(violation.nominal_time, load_zone(violation.timezone)).replace(tzinfo=None)
    is_early = isinstance(listing.since, str) and due < _local_time(listing.since)
    is_late = isinstance(listing.until, str) and due > _local_time(listing.until)
    return not (is_early or is_late)
