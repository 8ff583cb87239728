"""Takes due times into a schedule's buffer, where each has a row and waits for admission.

An outage can leave many late times. Those that `overlap` is sure to drop share one row, called a range.
"""

import math
from collections.abc import Mapping

from ...messages.definition import Definition, Overlap
from ...messages.internal import DroppedTimes, Due, DueTime
from ...messages.names import format_run_id
from ..times import timetable
from . import outcomes
from .catch_up import automatic_policy, review_catch_up
from .draft import Draft
from .generation import Times, generate
from .model import MAX_WAITING_STARTS, Run, ScheduleRecord
from .skipped_times import dropped_without_skipped, forget_passed_skips, without_skipped
from .window_times import meet_windows, window_at

NOTABLE_TRANSIT_SECONDS = 1.0
# Up to this many, each time gets a row of its own.
MAX_SINGLE_ROWS = 10


def on_due(draft: Draft, due: Due) -> None:
    """Takes a generator's batch if it continues from the stored cursor."""
    record = draft.record
    if due.revision != record.revision or due.from_cursor != record.cursor:
        is_repeat = due.revision == record.revision and due.cursor <= record.cursor
        draft.out.generator_is_stale |= not is_repeat and wants_due_times(
            record, draft.active_runs, draft.tail_size
        )
        return
    if not record.catch_up_overflows:
        _measure_lateness(draft, due)
    # A newer time may have fallen due since the batch was made, and then that is the one to run.
    is_overtaken = draft.definition.catchup == "latest" and (due.next_time or math.inf) <= draft.now
    if is_overtaken or (due.dropped and _has_outlived_its_window(draft, due)):
        due = generate(draft.key, due.revision, draft.definition, due.from_cursor, draft.now)
    take_due(draft, due)
    if draft.now - due.time >= NOTABLE_TRANSIT_SECONDS:
        for run in draft.out.runs.values():
            if not run.manual and due.from_cursor < run.nominal_time <= due.cursor:
                run.generated_time = due.time


def take_due(draft: Draft, due: Due) -> None:
    """Buffers what fits. The rest overruns the buffer, or in a catch-up stays past the cursor for later."""
    record = draft.record
    overruns = buffer_due(draft, due)
    overflows = bool(overruns) and record.catch_up_until is not None
    if overflows:
        record.cursor, record.next_time = overruns[0].first.nominal_time - 1, overruns[0].first.actual_time
    else:
        for overrun in overruns:
            add_dropped(draft, overrun)
    # Last, since a new row notes from it whether its time had been held back.
    record.catch_up_overflows = overflows
    if record.skipped_times:
        forget_passed_skips(draft)


def buffer_due(draft: Draft, due: Due, *, is_part: bool = False) -> list[DroppedTimes]:
    """Moves the cursor past a batch, and returns the times that did not fit, which have no row yet."""
    if not is_part:
        review_catch_up(draft, due)
        parts = None if draft.context.windows is None else meet_windows(draft, due)
        if draft.record.skipped_times:
            pieces = [piece for part in parts or [due] for piece in without_skipped(draft, part)]
            return _buffer_parts(draft, due, pieces)
        if parts:
            return _buffer_parts(draft, due, parts)
    draft.record.cursor, draft.record.next_time = due.cursor, due.next_time
    room, policy = room_in_buffer(draft), automatic_policy(draft)
    for start in due.starts[:room]:
        add_start(draft, start, policy=policy)
    overruns = []
    for dropped in _with_overrun(due, room) if len(due.starts) > room else due.dropped:
        if dropped.reason == "buffer_overrun":
            overruns.append(dropped)
        else:
            add_dropped(draft, dropped)
    if overruns and room > len(due.starts):
        late_times, overruns = _list_late_times(draft, due, room - len(due.starts), policy)
        for late in late_times:
            if isinstance(late, DueTime):
                add_start(draft, late, policy=policy)
            else:
                draft.ranges += ((add_range(draft, late, policy), draft.definition),)
    return overruns


def _buffer_parts(draft: Draft, due: Due, parts: list[Due]) -> list[DroppedTimes]:
    """Does as `buffer_due`, for a batch that windows or skipped times have cut into parts."""
    overruns: list[DroppedTimes] = []
    for part in parts:
        overruns += buffer_due(draft, part, is_part=True)
        if overruns and draft.record.catch_up_until is not None and part.cursor < due.cursor:
            # The cursor will go back to the first overrun, so no later time may have a row.
            rest = Times(draft.key, draft.definition).drop("buffer_overrun", part.cursor, due.cursor)
            overruns += [piece for each in rest for piece in dropped_without_skipped(draft, each)]
            break
    draft.record.cursor, draft.record.next_time = due.cursor, due.next_time
    return overruns


def wants_due_times(record: ScheduleRecord, active_runs: Mapping[str, Run], tail_size: int = 0) -> bool:
    """Says whether a batch is worth making. Times that are held back wait until half the buffer is free."""
    return (
        not record.catch_up_overflows
        or tail_size + record.runs_waiting_for_pools + sum(run.attempt < 1 for run in active_runs.values())
        <= MAX_WAITING_STARTS // 2
    )


def room_in_buffer(draft: Draft) -> int:
    """Returns how many more starts may wait."""
    if not (draft.active_runs or draft.tail or draft.record.pool_waiters):
        return MAX_WAITING_STARTS
    not_at_hand = draft.tail_size + draft.record.runs_waiting_for_pools
    return max(0, MAX_WAITING_STARTS - not_at_hand - sum(run.count for run in draft.waiting()))


def add_start(draft: Draft, due: DueTime, suffix: str = "", policy: Overlap | None = None) -> Run:
    run = Run(
        run_id=format_run_id(draft.key, due.nominal_time, suffix),
        nominal_time=due.nominal_time,
        suffix=suffix,
        actual_time=due.actual_time,
        desired_time=due.actual_time,
        previous_nominal_time=due.previous_nominal_time,
        buffered_time=draft.now,
        policy=policy or draft.definition.overlap,
        was_held_back=draft.record.catch_up_overflows and not suffix,
    )
    return draft.add(run)


def add_range(draft: Draft, times: DroppedTimes, policy: Overlap | None = None) -> Run:
    """Adds one row for all the times. The caller must close it in the same transition."""
    run = add_start(draft, times.first, policy=policy)
    if times.count > 1:
        run.count, run.last_nominal_time = times.count, times.last_nominal_time
    return run


def split_ranges(draft: Draft) -> None:
    """Gives each time its own row, in any range of late times that has not been dropped whole."""
    ranges, draft.ranges = draft.ranges, ()
    for run, definition in ranges:
        if run.is_open and run.last_nominal_time is not None:
            for time in Times(draft.key, definition).take(run.nominal_time, run.last_nominal_time, run.count):
                add_start(draft, time, policy=run.policy)
            run.count, run.last_nominal_time = 1, None


def add_dropped(draft: Draft, dropped: DroppedTimes) -> None:
    """Records times that will not run, as one closed row."""
    run = add_range(draft, dropped)
    if dropped.reason == "coalesced":
        outcomes.skip(draft, run, "coalesced", "scheduler_delay")
    elif dropped.reason == "buffer_overrun":
        outcomes.miss_overrun(draft, run)
    elif dropped.reason == "window":
        run.waited_for = window_at(draft, run.nominal_time, skipping=True)
        outcomes.skip(draft, run, "window", "window")
    else:
        if run.was_held_back:
            run.waited_for = window_at(draft, run.nominal_time, skipping=False)
        outcomes.miss(draft, run, "not_buffered", "window" if run.waited_for else "scheduler_delay")


def _has_outlived_its_window(draft: Draft, due: Due) -> bool:
    """Says whether the first of many late times has expired while the batch waited."""
    window_start = draft.now - draft.definition.catchup_window_seconds
    return count_unlisted(due) > MAX_SINGLE_ROWS and due.starts[0].actual_time <= window_start


def _measure_lateness(draft: Draft, due: Due) -> None:
    if due.dropped:
        firsts = [*due.starts[:1], *(dropped.first for dropped in due.dropped)]
        draft.measure("generate_latency", due.time - min(first.actual_time for first in firsts))
    elif due.starts:
        draft.measure("generate_latency", due.time - due.starts[0].actual_time)


def _with_overrun(due: Due, room: int) -> list[DroppedTimes]:
    """Returns a batch's dropped times, with the listed starts that do not fit added to its overruns."""
    others = [dropped for dropped in due.dropped if dropped.reason != "buffer_overrun"]
    count = len(due.starts) - room + sum(d.count for d in due.dropped if d.reason == "buffer_overrun")
    return [*others, DroppedTimes("buffer_overrun", due.starts[room], due.cursor, count)]


def count_unlisted(due: Due) -> int:
    """Returns how many times a batch only counts, as overruns, and leaves to the invoker to list."""
    return sum(dropped.count for dropped in due.dropped if dropped.reason == "buffer_overrun")


def may_share_rows(definition: Definition, policy: Overlap) -> bool:
    """Says whether times that are due together are dropped, but for the first two and the last."""
    is_plain = definition.backend == "v2" and definition.capabilities.is_sent and not definition.after
    return is_plain and definition.remaining_actions is None and policy not in ("buffer_all", "allow_all")


def _list_late_times(
    draft: Draft, due: Due, room: int, policy: Overlap
) -> tuple[list[DueTime | DroppedTimes], list[DroppedTimes]]:
    """Returns the times after a batch's starts that fit in `room`, and the overruns that are left."""
    times, after = Times(draft.key, draft.definition), due.starts[-1].nominal_time
    last = due.cursor if count_unlisted(due) <= room else times.nth_after(after, room, due.cursor)
    listed: list[DueTime | DroppedTimes] = []
    if may_share_rows(draft.definition, policy):
        # Behind a run, only times that all its events are known for can be dropped.
        watermark = math.inf if draft.record.holder is None else draft.context.watermark or 0.0
        until = times.last_reached(after, min(last - 1, watermark), jittered=watermark < last - 1)
        if times.table.count_between(after, until) > MAX_SINGLE_ROWS:
            listed += times.drop("overlap", after, until)
            after = until
    listed += times.take(after, last, room)
    return listed, times.drop("buffer_overrun", last, due.cursor)


def are_ranges_dropped(draft: Draft) -> bool:
    """Says whether each open range still has the starts around it that will take the slot in its place."""
    window_start = draft.now - draft.definition.catchup_window_seconds
    ready = [r for r in draft.waiting() if not r.manual and window_start < r.actual_time <= draft.now]
    for run, _ in draft.ranges:
        alike = [r.nominal_time for r in ready if r.policy == run.policy and r.count == 1]
        before = sum(time < run.nominal_time for time in alike)
        if run.count > 1 and (before < 2 or max(alike) < run.nominal_time):
            return False
    return True


def expect(draft: Draft, waiting: Run) -> None:
    """Moves a watched job's run out of the buffer. It is `queued` though never sent, and holds no slot."""
    run, definition = draft.edit(waiting), draft.definition
    run.policy, run.attempt, run.dispatch_time = "allow_all", 1, draft.now
    run.definition_revision = draft.record.definition_revision
    run.current_try.expires_at = timetable(definition.times).next_after(run.nominal_time)
    if not run.manual and definition.backend != "v1":
        window_end = run.actual_time + definition.catchup_window_seconds
        run.current_try.expires_at = min(window_end, run.current_try.expires_at or window_end)
    draft.record.unslotted += 1
    draft.move(run, "queued")
