"""Moves a cursor by hand: past work that a restored store has forgotten, or back from the future."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from ...messages.internal import DroppedTimes, DueTime
from ..times import timetable
from . import outcomes
from .buffer import add_range
from .draft import Draft
from .effects import Prefetched, Transition, TransitionContext
from .model import Run, Schedule
from .pauses import resume_if_over
from .pool_requests import settle_request
from .revisions import add_revision, unpaused_status
from .skipped_times import dropped_without_skipped
from .skips import skip_ahead_again
from .timers import on_rewind
from .transition import finish

# A watched job's clock may have moved a cursor a little ahead. More than this is a clock's mistake.
FUTURE_SECONDS = 60.0


class Recovered(NamedTuple):
    transition: Transition
    gap_count: int
    closed_count: int
    backfill_count: int


def is_in_the_future(cursor: int, now: float) -> bool:
    return cursor > now + FUTURE_SECONDS


def recover(
    schedule: Schedule,
    others: Sequence[Run],
    prefetched: Prefetched,
    from_time: float,
    now: float,
    *,
    is_reset: bool,
) -> Recovered:
    """Moves a schedule past `from_time`, or with `is_reset` back to now, and closes the runs left behind.

    `others` are its open runs that are not active. For a reset they include the last row before now and, if
    its actions are limited, the closed rows after.
    """
    draft = Draft(schedule, prefetched, TransitionContext(now, now, None))
    record, table = draft.record, timetable(schedule.definition.times)
    if not is_reset:
        resume_if_over(draft)  # its times since then may have run, like any others
    target = math.floor(now) if is_reset else max(record.cursor, math.floor(from_time))

    open_runs = [run for run in (*schedule.active_runs.values(), *others) if run.is_open]
    if is_reset:
        stale = [run for run in open_runs if _is_undone(run, target)]
    else:
        # What was open at the backup has probably finished since. A run with heartbeats will show which.
        stale = [r for r in open_runs if r.buffered_time <= from_time and not _has_heartbeats(draft, r)]
    for run in stale:
        if run.attempt < 1:
            outcomes.skip(draft, run, "recovered")
        else:
            lost = outcomes.close(draft, run, "lost", now)
            lost.current_try.error = "it was open when the store was recovered"
    backfill_count = 0 if is_reset else len(record.backfills)
    record.backfills = record.backfills if is_reset else ()

    gap_count, first = 0, table.next_after(record.cursor)
    if is_reset:
        _forget_the_future(draft, (*schedule.active_runs.values(), *others), target)
    elif record.status == "active" and first is not None and first <= target:
        gap_count = table.count_between(record.cursor, target)
        due, last = DueTime(first, first, table.previous_before(first)), table.previous_before(target + 1)
        gaps = dropped_without_skipped(draft, DroppedTimes("recovered", due, last or first, gap_count))
        gap_count = sum(outcomes.skip(draft, add_range(draft, gap), "recovered").count for gap in gaps)
        record.actions_used += gap_count
        record.status = unpaused_status(draft.definition, record.actions_used)

    # If only the monitor was in the future, the due times past the cursor are still to be generated.
    record.cursor = min(record.cursor, target) if is_reset else target
    if is_reset:
        skip_ahead_again(draft)
    record.revision += 1
    add_revision(draft, target, recovered=True)
    record.wake_time = now if draft.waiting() or record.backfills else None
    if record.deadlines_until is not None:
        draft.out.dirty_times.add(None)
    return Recovered(finish(draft), gap_count, len(stale), backfill_count)


def rewind(schedule: Schedule, others: Sequence[Run], prefetched: Prefetched, now: float) -> Transition:
    """Starts the timers of the open runs again, after a clock has jumped back."""
    draft = Draft(schedule, prefetched, TransitionContext(now, now, None))
    for run in (*schedule.active_runs.values(), *others):
        if run.attempt >= 1:
            on_rewind(draft, run.run_id)
    if draft.record.backfills:
        draft.record.wake_time = now  # a request for their times may have been lost
    return finish(draft)


def _has_heartbeats(draft: Draft, run: Run) -> bool:
    """Says whether a run's worker sends heartbeats or, if it has steps, that of each step under way does."""
    if not run.step_count:
        return bool(run.current_try.heard_time)
    under_way = (step for step in draft.steps_of(run) if step.is_open and not step.open_predecessors)
    return all(step.current_try.heard_time for step in under_way)


def _is_undone(run: Run, target: int) -> bool:
    """Says whether a reset ends an open run. One that a person asked for and a worker has begun goes on."""
    return run.nominal_time > target and not (run.manual and run.state == "running")


def _forget_the_future(draft: Draft, rows: Sequence[Run], target: int) -> None:
    record, table = draft.record, timetable(draft.definition.times)
    for run in rows:
        if run.nominal_time <= target < (run.last_nominal_time or 0):
            run = draft.edit(run)
            run.count = table.count_between(run.nominal_time - 1, target)
            run.last_nominal_time = table.previous_before(target + 1) if run.count > 1 else None
        elif run.manual or run.nominal_time <= target:
            on_rewind(draft, run.run_id)
        elif run.attempt >= 1 and run.reason != "buffer_expired":
            # It will run again, and must not find its action spent.
            record.actions_used = max(0, record.actions_used - 1)
    if record.status == "exhausted":
        record.status = unpaused_status(draft.definition, record.actions_used)
    for run in draft.out.runs.values():
        settle_request(draft, run)  # while it is still among them
    draft.out.runs = {i: run for i, run in draft.out.runs.items() if run.manual or run.nominal_time <= target}
    record.catch_up_until = record.catch_up_until and min(record.catch_up_until, target)
    record.freed_time = min(record.freed_time, draft.now)
    record.last_result_time = min(record.last_result_time, draft.now)
    record.last_failure_time = min(record.last_failure_time, draft.now)
