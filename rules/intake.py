"""Due times enter the buffer."""

from ..messages.definition import Overlap
from ..messages.internal import DroppedTimes, Due, DueTime
from ..messages.names import format_run_id
from . import drops
from .draft import Draft
from .generation import generate
from .model import MAX_WAITING_STARTS, Run

_NOTABLE_TRANSIT_SECONDS = 1.0


def on_due(draft: Draft, due: Due) -> None:
    """Takes a generator's batch if it continues from the stored cursor."""
    record = draft.record
    if due.revision != record.revision or due.from_cursor != record.cursor:
        is_repeat = due.revision == record.revision and due.cursor <= record.cursor
        draft.out.generator_is_stale |= not is_repeat
        return
    if due.dropped:
        firsts = [*due.starts[:1], *(dropped.first for dropped in due.dropped)]
        draft.measure("generate_latency", due.time - min(first.actual_time for first in firsts))
    elif due.starts:
        draft.measure("generate_latency", due.time - due.starts[0].actual_time)
    if draft.definition.catchup == "latest" and due.next_time is not None and due.next_time <= draft.now:
        # A newer time has fallen due since the batch was made, and that is the one to run.
        due = generate(draft.key, due.revision, draft.definition, due.from_cursor, draft.now)
    take_due(draft, due)
    if draft.now - due.time >= _NOTABLE_TRANSIT_SECONDS:
        for run in draft.out.runs.values():
            if not run.manual and due.from_cursor < run.nominal_time <= due.cursor:
                run.generated_time = due.time


def take_due(draft: Draft, due: Due) -> None:
    draft.record.cursor, draft.record.next_time = due.cursor, due.next_time
    room = room_in_buffer(draft)
    for start in due.starts[:room]:
        add_start(draft, start)
    for dropped in _with_overrun(due, room) if len(due.starts) > room else due.dropped:
        add_dropped(draft, dropped)


def room_in_buffer(draft: Draft) -> int:
    return max(0, MAX_WAITING_STARTS - len(draft.waiting())) if draft.line else MAX_WAITING_STARTS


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
    )
    return draft.add(run)


def add_dropped(draft: Draft, dropped: DroppedTimes) -> None:
    run = add_start(draft, dropped.first)
    if dropped.count > 1:
        run.count, run.last_nominal_time = dropped.count, dropped.last_nominal_time
    if dropped.reason == "coalesced":
        drops.skip(draft, run, "coalesced", "scheduler_delay")
    elif dropped.reason == "buffer_overrun":
        drops.miss_overrun(draft, run)
    else:
        drops.miss(draft, run, "not_buffered", "scheduler_delay")


def _with_overrun(due: Due, room: int) -> list[DroppedTimes]:
    """The generator assumed an empty buffer. What does not fit joins its range of overruns."""
    others = [dropped for dropped in due.dropped if dropped.reason != "buffer_overrun"]
    count = len(due.starts) - room + sum(d.count for d in due.dropped if d.reason == "buffer_overrun")
    return [*others, DroppedTimes("buffer_overrun", due.starts[room], due.cursor, count)]
