"""The many due times that an outage leaves. Those that `overlap` is sure to drop share one row."""

import math

from ...messages.definition import Definition, Overlap
from ...messages.internal import DroppedTimes, Due, DueTime
from .draft import Draft
from .generation import Times

# Up to this many, each time gets a row of its own.
MAX_SINGLE_ROWS = 10


def count_unlisted(due: Due) -> int:
    """Returns how many times a batch only counts, as overruns, and leaves to the invoker to list."""
    return sum(dropped.count for dropped in due.dropped if dropped.reason == "buffer_overrun")


def may_share_rows(definition: Definition, policy: Overlap) -> bool:
    """Says whether times that are due together are dropped, but for the first two and the last."""
    is_plain = definition.backend == "v2" and definition.capabilities.is_sent
    return is_plain and definition.remaining_actions is None and policy not in ("buffer_all", "allow_all")


def list_late_times(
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


def times_within(key: str, definition: Definition, first: int, last: int, count: int) -> list[DueTime]:
    """Returns the times of a range after its first."""
    return Times(key, definition).take(first, last, count)
