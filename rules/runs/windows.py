"""Holds or skips starts during a maintenance window, which is the admission gate's first check.

A trigger passes, with its retries and its steps. A backfill or a rerun was asked for, so it waits even where
an automatic start is skipped. The gate leaves this check out in an installation without windows.
"""

import math
from collections.abc import Mapping

from msgspec.structs import replace

from ...messages.errors import quoted
from ...messages.instants import LATEST_INSTANT, format_instant
from ...messages.internal import StartOrder
from ...messages.names import split_key
from ..windows import Period, Span, Windows
from . import outcomes
from .draft import Draft
from .effects import Transition
from .model import Obstacle, Run, Tail, waiting_automatic
from .revisions import pause_after_failure
from .waiting import hold, release

# A held try that is not among its schedule's active runs does not see an edit of the labels, so it looks.
LOOK_AGAIN_SECONDS = 60.0
_MAX_TRIGGERS_PAST_THE_LIMIT = 100

_NEVER = Period(-math.inf, math.inf, ())


def period_of(draft: Draft) -> Period:
    """Returns the windows that are in force for the schedule now, and until when."""
    cover = draft.cover
    return cover.period(draft.now) if cover else _NEVER


def is_covered(run: Run) -> bool:
    return run.suffix[:1] != "t"


def is_held(run: Run) -> bool:
    return bool(run.waiting_for) and run.waiting_for[0].kind == "window"


def is_head_held(active_runs: Mapping[str, Run], tail: Tail) -> bool:
    return any(is_held(run) and run.nominal_time < tail.since for run in waiting_automatic(active_runs))


def is_tail_left_held(active_runs: Mapping[str, Run], tail: Tail) -> bool:
    """Says whether a window has let go of a buffer's head, and so must let go of its tail too."""
    return tail.was_held and not is_head_held(active_runs, tail)


def pass_windows(draft: Draft, starts: list[Run]) -> list[Run]:
    """Returns the starts that no window stops, and holds or skips the others."""
    period = period_of(draft)
    if draft.definition.catchup == "latest":
        starts = _keep_newest(draft, starts, period)
    if not period.spans:
        cleared_time = _cleared_time(draft, period)
        return [release(draft, run, cleared_time) if is_held(run) else run for run in starts]
    # What another window holds would not have gone out during this one, so it is not skipped.
    skipping = None if period.defers else period.skipping
    obstacles = _obstacles(period)
    for run in filter(is_covered, starts):
        if skipping and not run.manual:
            _skip(draft, run, skipping)
        else:
            hold(draft, run, obstacles)
    return [run for run in starts if not is_covered(run)]


def hold_resend(draft: Draft, run: Run) -> bool:
    """Keeps a start from being published again during a window, and says whether it did.

    It is never skipped, since an earlier attempt may have reached a worker.
    """
    period = period_of(draft)
    if period.spans and is_covered(run):
        hold(draft, run, _obstacles(period))
    elif is_held(run):
        release(draft, run, draft.now)
    return is_held(draft.find(run.run_id) or run)


def time_held_tries(draft: Draft) -> None:
    """Sets when each held try that has a timer of its own comes to the gate again, and withholds orders."""
    period = period_of(draft)
    if period.spans:
        for run in [run for run in draft.to_send.values() if is_covered(run)]:
            del draft.to_send[run.run_id]
            if run.state == "dispatching":
                hold(draft, run, _obstacles(period))
    for run in (draft.active_runs | draft.out.runs).values():
        if not (is_held(run) and run.is_open):
            continue
        if run.state in ("queued", "running"):
            release(draft, run, draft.now)  # an earlier attempt had got through
        elif run.attempt >= 1 or run.run_id not in draft.active_runs:
            _set_timer(draft, run, period)


def trigger_warning(draft: Draft) -> str | None:
    cover = draft.cover
    if cover is None or not (spans := cover.period(draft.now).spans):
        return None
    names = ", ".join(quoted(span.name) for span in spans)
    end = format_instant(min(cover.clear_time(draft.now), LATEST_INSTANT))
    return f"{draft.name} is triggered during a maintenance window ({names}), which lasts until {end}"


def has_room_for_trigger(draft: Draft) -> bool:
    """Says whether a trigger may enter a buffer that a window has filled."""
    triggers = sum(not is_covered(run) for run in draft.waiting())
    return bool(period_of(draft).spans) and triggers < _MAX_TRIGGERS_PAST_THE_LIMIT


def end_orders_at_next_window(transition: Transition, windows: Windows, now: float) -> None:
    """Tells the executor to drop an order that it has not published when a window begins."""
    schedule = transition.schedule
    cover = windows.cover(split_key(schedule.record.key)[0], schedule.definition.labels)
    if cover is None:
        return
    end = cover.period(now).end
    for place, order in enumerate(transition.orders):
        if type(order) is StartOrder and order.not_after > end and is_covered(transition.runs[order.run_id]):
            transition.orders[place] = replace(order, not_after=end)


def _obstacles(period: Period) -> tuple[Obstacle, ...]:
    return tuple(Obstacle("window", span.name) for span in period.spans)


def _cleared_time(draft: Draft, period: Period) -> float:
    """Returns when the last window ended, or now if it is an edit of the labels that lets the start go."""
    was_relabelled = draft.definition.labels != draft.out.schedule.definition.labels
    return draft.now if was_relabelled or period.start == -math.inf else period.start


def _set_timer(draft: Draft, run: Run, period: Period) -> None:
    current = run.current_try
    if not period.spans:
        time = min(draft.now, current.resend_time or draft.now)
    elif run.run_id in draft.active_runs:
        time = period.end
    else:
        time = min(period.end, draft.now + LOOK_AGAIN_SECONDS)
    if run.state == "dispatching":
        time = min(time, current.expires_at or time)
    if time != current.resend_time:
        draft.edit(run).current_try.resend_time = time


def _keep_newest(draft: Draft, starts: list[Run], period: Period) -> list[Run]:
    """Skips each due time that a window holds, or has held until now, if a newer one has come."""
    due = [run for run in starts if not run.manual and run.attempt < 1 and run.run_id in draft.active_runs]
    for run in due[:-1]:
        if is_held(run) or period.defers:
            outcomes.skip(draft, run, "coalesced", "window")
    return [run for run in (draft.find(each.run_id) or each for each in starts) if run.is_open]


def _skip(draft: Draft, run: Run, span: Span) -> None:
    """Skips a start. A retry's run ends as its last try did, since a skip would hide that failure."""
    run = draft.edit(run)
    run.waiting_for, run.waited_for = (), Obstacle("window", span.name)
    if run.state == "retrying":
        last = outcomes.take_back_retry(draft, run)
        outcomes.end_run(draft, run, last.state, last.close_time)
        pause_after_failure(draft, run)
    else:
        outcomes.skip(draft, run, "window", "window")
