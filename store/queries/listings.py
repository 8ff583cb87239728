"""Reads the pages of schedules, runs and violations, and the totals of an SLA report."""

import math
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from ...messages.commands import Listing, ListViolations, SlaReport
from ...messages.instants import parse_instant
from ...messages.limits import MAX_PAGE_ITEMS
from ...messages.names import RunKey
from ...messages.states import OPEN_STATES
from ...messages.violations import ViolationType
from ...messages.zones import load_zone
from ...rules.runs.model import Run, Schedule
from ...rules.sla.model import StoredViolation
from ..database import Database
from ..records import unpack_run, unpack_violation
from ..shard.rows import ViolationKey
from ..shard.schedules import without_active_runs
from .filters import STATE_CONDITIONS, Filter, namespace_of

_MAX_OFFSET_SECONDS = 15 * 3_600  # of any zone from UTC
GROUPS = {
    "schedule": "key",
    "day": "day",
    "namespace": namespace_of("key"),
    "label": "(SELECT value FROM labels WHERE labels.key = compliance.key AND name = {})",
}
# A day is taken whole or not at all. Its rows are by outcome, so taking some would skew the shares.
_ANY_OF_ITS_DAY = (
    "EXISTS (SELECT 1 FROM compliance AS same_day "
    "WHERE same_day.day = compliance.day AND same_day.key = compliance.key AND {})"
)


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


class Listings:
    def __init__(self, database: Database, shard_count: int) -> None:
        self._database = database
        self._shard_count = shard_count

    def schedules(
        self, listing: Listing, states: Sequence[str], after: str | None, limit: int
    ) -> list[Schedule]:
        """Returns a page of schedules by name, without their active runs."""
        where = Filter()
        where.add_schedules("schedules.key", listing)
        where.add_if_given("schedules.key > {}", after)
        where.add_if_given("next_time >= {}", listing.since)
        where.add_if_given("next_time <= {}", listing.until)
        if states:
            where.add("(" + " OR ".join(f"({STATE_CONDITIONS[state]})" for state in states) + ")")
        rows = self._database.rows("list_schedules", [*where.parameters, limit], conditions=where.conditions)
        return [without_active_runs(row) for row in rows]

    def runs(
        self, listing: Listing, states: Sequence[str], before: RunKey | None, limit: int
    ) -> list[tuple[str, Run]]:
        """Returns a page of runs, newest first, each with its schedule's key."""
        where = Filter()
        where.add_schedules("key", listing, by_index=False)
        where.add_nominal_times(listing)
        if before is not None:
            where.add("nominal_time <= {}", before.nominal_time)
            where.add(
                "(nominal_time, key, suffix) < ({}, {}, {})", before.nominal_time, before.key, before.suffix
            )
        if states:
            where.add_one_of("state", states)
            if OPEN_STATES.issuperset(states):
                where.add("close_time IS NULL")
                where.add_one_of("shard", range(self._shard_count))
        rows = self._database.rows("list_runs", [*where.parameters, limit], conditions=where.conditions)
        return [(key, unpack_run(record)) for key, record in rows]

    def violations(
        self, listing: ListViolations, retracted: bool | None, before: ViolationKey | None, limit: int
    ) -> list[tuple[str, StoredViolation]]:
        """Returns a page of violations, newest first. A bound without an offset is in the schedule's zone."""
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
        """Returns violations that may match. SQL lacks their zones, so a local bound takes its whole day."""
        where = Filter()
        where.add_schedules("key", listing, by_index=False)
        for bound, comparison, rounded, slack in (
            (listing.since, ">= {}", math.ceil, -_MAX_OFFSET_SECONDS),
            (listing.until, "<= {}", math.floor, _MAX_OFFSET_SECONDS),
        ):
            if isinstance(bound, str):
                where.add("day " + comparison, _local_time(bound).date().isoformat())
                bound = parse_instant(bound) + slack
            if bound is not None:
                where.add("nominal_time " + comparison, rounded(bound))
        where.add_if_given("retracted = {}", None if retracted is None else int(retracted))
        if before is not None:
            where.add("nominal_time <= {}", before.nominal_time)
            where.add("(nominal_time, key, violation_type, step) < ({}, {}, {}, {})", *before)
        rows = self._database.rows("list_violations", [*where.parameters, limit], conditions=where.conditions)
        return [(key, unpack_violation(record)) for key, record in rows]

    def totals(
        self, report: SlaReport, by: str, label: str | None
    ) -> tuple[list[OutcomeCount], list[WorstMargin]]:
        """Returns a report's counts and worst margins. A bound without an offset is a local day."""
        where = Filter()
        where.add_schedules("key", report)
        for bound, by_day, by_time in (
            (report.since, "day >= {}", "same_day.last_time >= {}"),
            (report.until, "day <= {}", "same_day.first_time <= {}"),
        ):
            if isinstance(bound, str):
                where.add(by_day, _local_time(bound).date().isoformat())
            else:
                where.add_if_given(_ANY_OF_ITS_DAY.format(by_time), bound)
        parameters = [*([] if label is None else [label]), *where.parameters]
        parts = {"group": GROUPS[by], "conditions": where.conditions}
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
