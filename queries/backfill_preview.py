"""Counts the due times that a backfill would cover, so that a person can be asked first."""

import math
from datetime import datetime
from typing import NamedTuple

from ..messages.commands import Backfill
from ..messages.errors import Refusal
from ..messages.instants import optional_datetime, parse_instant
from ..messages.names import schedule_key
from ..rules.runs.backfills import leave_out_future
from ..rules.runs.commands import no_such_schedule
from ..rules.times import timetable
from ..store.store import Store


class BackfillPreview(NamedTuple):
    size: int
    first_time: datetime | None
    last_time: datetime | None
    timezone: str
    left_out: int  # due times of the span that have not come


def preview_backfill(store: Store, command: Backfill, now: float) -> BackfillPreview:
    key = schedule_key(command.namespace, command.schedule)
    schedule = store.schedules.load([key]).get(key)
    if schedule is None or schedule.record.status == "deleted":
        raise no_such_schedule(key)
    times = schedule.definition.times
    table = timetable(times)
    from_time, to_time = (parse_instant(end, table.zone) for end in (command.from_time, command.to_time))
    if from_time > to_time:
        raise Refusal("to: is before from")
    after = math.ceil(from_time) - 1
    until, left_out = leave_out_future(table, after + 1, math.floor(to_time), now)
    size = table.count_between(after, until)
    ends = (table.next_after(after), table.previous_before(until + 1)) if size else (None, None)
    return BackfillPreview(
        size, optional_datetime(ends[0]), optional_datetime(ends[1]), times.timezone, left_out
    )
