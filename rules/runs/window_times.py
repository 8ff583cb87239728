"""Says what maintenance windows make of due times as they enter the buffer, however late that is."""

import math

from ...messages.internal import Due
from ..windows import Cover
from .catch_up import begin_catch_up
from .draft import Draft
from .generation import Times, generate
from .model import Obstacle

# An outage that spans more windows than this leaves the rest of its times to `overlap` and `catchup`.
MAX_PARTS = 2_000


def meet_windows(draft: Draft, due: Due) -> list[Due]:
    """Returns a batch in parts if some of its times fell in a `skip` window, and otherwise nothing.

    Times that a window defers begin a catch-up. So they run in turn, and those that the buffer has no room
    for stay past the cursor.
    """
    cover = draft.cover
    if cover is None or not (draft.definition.capabilities.is_sent and (due.starts or due.dropped)):
        return []
    if cover.period(draft.now).defers and draft.definition.catchup != "latest":
        begin_catch_up(draft, due.cursor)
    times = Times(draft.key, draft.definition)
    stretches = _stretches(cover, times, due)
    if not any(is_skipped for *_, is_skipped in stretches):
        return []
    newest = max((last for _, last, is_skipped in stretches if not is_skipped), default=0)
    parts = []
    for after, last, is_skipped in stretches:
        if is_skipped or (draft.definition.catchup == "latest" and last < newest):
            dropped = times.drop("window" if is_skipped else "coalesced", after, last)
            parts.append(
                Due(due.key, due.revision, after, last, times.next_actual(last), due.time, [], dropped)
            )
        else:
            parts.append(generate(due.key, due.revision, draft.definition, after, due.time, until=last))
    return parts


def window_at(draft: Draft, nominal_time: int, *, skipping: bool) -> Obstacle | None:
    """Returns a window that was in force at a due time. With `skipping`, only one that skips."""
    cover = draft.cover
    spans = cover.period(nominal_time).spans if cover else ()
    found = (span for span in spans if not skipping or span.definition.during == "skip")
    return next((Obstacle("window", span.name) for span in found), None)


def _stretches(cover: Cover, times: Times, due: Due) -> list[tuple[int, int, bool]]:
    """Cuts a batch's times into runs: each the time before it, its last time, and whether it is skipped."""
    stretches: list[tuple[int, int, bool]] = []
    after = due.from_cursor
    while after < due.cursor and (first := times.table.next_after(after)) is not None:
        period = cover.period(first)
        last, is_skipped = due.cursor, period.skipping is not None
        if len(stretches) >= MAX_PARTS:
            is_skipped = False
        elif period.end <= last:
            last = times.last_reached(after, math.ceil(period.end) - 1, jittered=False)
        if stretches and not (is_skipped or stretches[-1][2]):
            after = stretches.pop()[0]
        stretches.append((after, last, is_skipped))
        after = last
    return stretches
