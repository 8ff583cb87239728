"""Changes of definition or status. Each settles the times due so far, so that none falls between two eras."""

import bisect
import math

from ..messages.definition import Definition
from ..messages.internal import DroppedTimes
from . import drops
from .announcements import announce_pause
from .catch_up import begin_catch_up, end_catch_up
from .draft import Draft
from .expectations import expect
from .generation import Times, generate, next_due_time
from .intake import add_dropped, add_range, add_start, buffer_due, split_ranges, take_due
from .late_times import may_share_rows
from .model import Era, ScheduleStatus
from .sla.deadlines import checks_of

# It bounds the rows of one step.
_MAX_EXCUSED_TIMES = 10_000


def begin_era(
    draft: Draft,
    status: ScheduleStatus,
    *,
    note: str | None = None,
    definition: Definition | None = None,
    catch_up: bool = False,
) -> None:
    record, second = draft.record, math.floor(draft.now)
    was_paused = record.paused
    same_times = definition is None or definition.times == draft.definition.times
    is_watched = (definition or draft.definition).protocol == "watch"
    if record.status == "active":
        _settle_due_times(draft, status, may_hold_back=same_times and not is_watched)
    # Only a row of its own excuses a time from its deadlines.
    is_excused = status != "active" and record.deadlines_until is not None
    if is_excused or not may_share_rows(definition or draft.definition, "skip"):
        split_ranges(draft)
    if status != "active" or is_watched:
        end_catch_up(draft)
    if draft.definition.protocol == "watch":
        # The job has been started for these times already, so the change must not drop or send them.
        for run in draft.waiting():
            expect(draft, run)
            if definition is None and not run.manual:
                record.actions_used += 1
    # A paused schedule keeps its place, in case the resume asks to catch up on the same times.
    keeps_place = was_paused and same_times and (catch_up or status in ("paused", "paused_on_failure"))
    if not (keeps_place or record.catch_up_overflows):
        record.cursor = max(record.cursor, second)

    record.revision += 1
    record.status, record.note = status, note
    if definition is not None:
        draft.definition, record.definition_revision = definition, record.revision
    record.next_time = (
        next_due_time(draft.key, draft.definition, record.cursor) if status == "active" else None
    )
    after = max(record.cursor, second)
    is_used_up = unpaused_status(draft.definition, record.actions_used) == "exhausted"
    draft.out.eras.append(
        Era(
            record.revision,
            after,
            draft.now,
            status,
            record.definition_revision,
            note,
            (),
            definition,
            is_used_up=is_used_up,
            catches_up=keeps_place and status == "active",
        )
    )
    if keeps_place and record.next_time is not None and record.next_time <= draft.now:
        begin_catch_up(draft, after)
    draft.out.generator_is_stale = True
    if draft.definition.sla is not None or record.deadlines_until == math.inf:
        record.deadlines_until = after if draft.definition.sla is None else math.inf
        draft.out.touched.add(None)

    if record.paused and not was_paused:
        announce_pause(draft)
    skip_while_inactive(draft)


def _settle_due_times(draft: Draft, status: ScheduleStatus, *, may_hold_back: bool) -> None:
    """Gives each time that is due a row, unless a catch-up can go on with it in the next era."""
    record = draft.record
    due = generate(draft.key, record.revision, draft.definition, record.cursor, draft.now, ignore_jitter=True)
    if status == "active" and may_hold_back:
        take_due(draft, due)
        return
    for overrun in buffer_due(draft, due):
        if status != "active" and record.catch_up_until is not None:
            _add_held_back(draft, overrun)  # skipped with the waiting starts, once the status has changed
        else:
            add_dropped(draft, overrun)
    record.catch_up_overflows = False


def _add_held_back(draft: Draft, held_back: DroppedTimes) -> None:
    """Adds one row for the times, apart from those with a deadline to come, which only their own excuses."""
    times, checks = Times(draft.key, draft.definition), checks_of(draft.definition)
    after, last = held_back.first.nominal_time - 1, held_back.last_nominal_time
    until = after + bisect.bisect_left(
        range(after + 1, last + 1),
        True,
        key=lambda time: any(check.time_for(time).limit >= draft.now for check in checks),
    )
    if (excess := times.table.count_between(until, last) - _MAX_EXCUSED_TIMES) > 0:
        until = times.nth_after(until, excess, last)
    for past in times.drop(held_back.reason, after, times.last_reached(after, until, jittered=False)):
        add_range(draft, past)
    for time in times.take(until, last, _MAX_EXCUSED_TIMES):
        add_start(draft, time)


def unpaused_status(definition: Definition, actions_used: int) -> ScheduleStatus:
    limit = definition.remaining_actions
    return "exhausted" if limit is not None and actions_used >= limit else "active"


def use_actions(draft: Draft, count: int) -> None:
    """A negative count gives actions back."""
    record = draft.record
    record.actions_used = max(0, record.actions_used + count)
    if draft.definition.remaining_actions is not None and record.status in ("active", "exhausted"):
        status = unpaused_status(draft.definition, record.actions_used)
        if status != record.status:
            begin_era(draft, status)


def skip_while_inactive(draft: Draft) -> None:
    """A start that jitter still holds back is left, since the schedule may be active again by its time."""
    status = draft.record.status
    if status == "active":
        return
    for run in draft.waiting():
        if status == "deleted" or (not run.manual and run.actual_time <= draft.now):
            drops.skip_inactive(draft, run)
