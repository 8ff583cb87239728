"""Begins and ends catch-ups, which run late times one after another whatever `overlap` says.

`resume` with `catch_up` begins one, and so does a late time under `catchup = "each"`. Times that fall due
meanwhile wait behind the late ones, so that the catch-up costs none of them.
"""

from ...messages.definition import Overlap
from ...messages.internal import Due, DueTime
from .draft import Draft

# A node that is up and merely busy takes in a due time sooner than this.
LATE_SECONDS = 5.0


def begin_catch_up(draft: Draft, until: int) -> None:
    """Marks the nominal times up to `until` as late. A watched job is never started, so it has none."""
    if draft.definition.capabilities.is_sent:
        draft.record.catch_up_until = max(until, draft.record.catch_up_until or until)


def end_catch_up(draft: Draft) -> None:
    draft.record.catch_up_until, draft.record.catch_up_overflows = None, False


def review_catch_up(draft: Draft, due: Due) -> None:
    """Begins, extends or ends the catch-up, as a batch of due times arrives."""
    record = draft.record
    if not due.starts:
        return
    first = due.starts[0]
    # Times that were held back are late because of the catch-up itself, and must not prolong it.
    if draft.definition.catchup == "each" and not record.catch_up_overflows and _is_late(draft, due):
        begin_catch_up(draft, due.cursor)
    elif record.catch_up_until is not None and first.nominal_time > record.catch_up_until:
        if _cannot_gain(draft, first, record.catch_up_until):
            # The mark of an overflow stays until this batch has its rows, which were held back too.
            record.catch_up_until = None
            for run in draft.waiting():
                if not run.manual:
                    draft.edit(run).policy = draft.definition.overlap
        elif not record.catch_up_overflows and all(run.manual for run in draft.active_runs.values()):
            end_catch_up(draft)


def automatic_policy(draft: Draft) -> Overlap:
    """Returns the overlap policy for a due time. `allow_all` drops nothing, so a catch-up keeps it."""
    overlap = draft.definition.overlap
    return overlap if draft.record.catch_up_until is None or overlap == "allow_all" else "buffer_all"


def _is_late(draft: Draft, due: Due) -> bool:
    actual_time = due.starts[0].actual_time
    is_overtaken = len(due.starts) > 1 or (due.next_time is not None and due.next_time <= draft.now)
    return is_overtaken or actual_time < max(draft.context.listening_since, draft.now - LATE_SECONDS)


def _cannot_gain(draft: Draft, start: DueTime, late_until: int) -> bool:
    """Says whether the late times have all started, and a run has outlasted the interval."""
    holder = draft.holder
    if holder is None or start.previous_nominal_time is None:
        return False
    held_seconds = draft.now - (holder.first_dispatch_time or holder.dispatch_time or draft.now)
    return held_seconds >= start.nominal_time - start.previous_nominal_time and not any(
        not run.manual and run.nominal_time <= late_until for run in draft.waiting()
    )
