"""Counts a backfill's runs: those that it would make, so that a person can be asked first, and those made."""

import math
from collections import Counter
from collections.abc import Collection
from datetime import datetime
from typing import NamedTuple

from ..messages.commands import Backfill
from ..messages.definition import Definition
from ..messages.errors import Refusal
from ..messages.instants import optional_datetime, parse_instant, to_datetime
from ..messages.names import format_backfill_id, format_run_id, schedule_key
from ..messages.states import OPEN_STATES, WAITING_STATES, BackfillScope
from ..rules.runs.backfills import leave_out_future
from ..rules.runs.commands import no_such_schedule
from ..rules.runs.model import BackfillRecord, Schedule
from ..rules.times import Timetable, timetable
from ..store.store import Store

# In a span of more due times, the ledger is not searched for those that need no run.
_MAX_TIMES_CHECKED = 20_000
_MAX_RUNS_STOPPED = 10_000


class RunCount(NamedTuple):
    amount: int
    is_exact: bool = True  # if not, there are at most so many


class BackfillPreview(NamedTuple):
    size: int
    runs: RunCount
    first_time: datetime | None
    last_time: datetime | None
    left_out: int  # due times of the span that have not come
    definition: Definition
    has_regular_runs: bool


class Progress(NamedTuple):
    backfill_id: str
    suffix: str
    first_time: datetime
    last_time: datetime
    states: Counter[str]
    unreached: RunCount  # the runs that it has yet to make

    @property
    def total(self) -> int:
        return self.states.total() + self.unreached.amount

    @property
    def endings(self) -> list[tuple[str, int]]:
        return [(state, count) for state, count in self.states.most_common() if state not in OPEN_STATES]

    @property
    def closed(self) -> int:
        return sum(count for _, count in self.endings)

    @property
    def sent(self) -> int:
        return sum(self.states[state] for state in OPEN_STATES - WAITING_STATES)

    @property
    def is_over(self) -> bool:
        return self.closed == self.total


def preview_backfill(store: Store, command: Backfill, now: float) -> BackfillPreview:
    key = schedule_key(command.namespace, command.schedule)
    schedule = store.schedules.load([key]).get(key)
    if schedule is None or schedule.record.status == "deleted":
        raise no_such_schedule(key)
    table = timetable(schedule.definition.times)
    from_time, to_time = (parse_instant(end, table.zone) for end in (command.from_time, command.to_time))
    if from_time > to_time:
        raise Refusal("to: is before from")
    after = math.ceil(from_time) - 1
    until, left_out = leave_out_future(table, after + 1, math.floor(to_time), now)
    size = table.count_between(after, until)
    first, last = (table.next_after(after), table.previous_before(until + 1)) if size else (None, None)
    return BackfillPreview(
        size,
        _count_runs(store, key, table, after, until, command.only),
        optional_datetime(first),
        optional_datetime(last),
        left_out,
        schedule.definition,
        schedule.record.next_time is not None or schedule.record.paused_until is not None,
    )


def backfill_progress(store: Store, schedule: Schedule, also: Collection[str] = ()) -> list[Progress]:
    """Returns the backfills with a time to reach or a run open, and those whose suffixes are in `also`."""
    key = schedule.record.key
    feeding = {backfill.suffix: backfill for backfill in schedule.record.backfills}
    suffixes = sorted({*feeding, *also, *store.open_runs.backfill_suffixes(key)}, key=lambda s: (len(s), s))
    counts = store.open_runs.backfill_counts(key, suffixes) if suffixes else []
    found = []
    for suffix in suffixes:
        its_own, backfill = [each for each in counts if each.suffix == suffix], feeding.get(suffix)
        times = [time for each in its_own for time in (each.first_time, each.last_time)]
        if times := [backfill.from_time, backfill.until] if backfill else times:
            states = Counter[str]({each.state: each.amount for each in its_own})
            unreached = _unreached(store, schedule, backfill) if backfill else RunCount(0)
            span = to_datetime(min(times)), to_datetime(max(times))
            found.append(Progress(format_backfill_id(key, suffix), suffix, *span, states, unreached))
    return found


def open_runs_of_backfill(store: Store, backfill_id: str) -> list[str]:
    key, _, suffix = backfill_id.rpartition("~")
    return [format_run_id(*run) for run in store.open_runs.of_backfill(key, suffix, _MAX_RUNS_STOPPED)]


def _unreached(store: Store, schedule: Schedule, backfill: BackfillRecord) -> RunCount:
    key = schedule.record.key
    revision = key, backfill.definition_revision
    definition = store.schedules.definitions([revision]).get(revision, schedule.definition)
    return _count_runs(
        store, key, timetable(definition.times), backfill.cursor, backfill.until, backfill.only
    )


def _count_runs(
    store: Store, key: str, table: Timetable, after: int, until: int, only: BackfillScope
) -> RunCount:
    size = table.count_between(after, until)
    if only == "all" or not size:
        return RunCount(size)
    if size > _MAX_TIMES_CHECKED:
        return RunCount(size, is_exact=False)
    settled = store.ledger.times_not_to_repeat(key, after + 1, until)
    return RunCount(size - len(settled.intersection(table.times_after(after, size))))
