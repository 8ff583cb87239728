"""Splits a run's time into phases, by what it was waiting for."""

from collections.abc import Iterator
from typing import NamedTuple

from ....messages.diagnoses import Phase, Span
from ....messages.instants import optional_datetime, to_datetime
from ....rules.runs.model import Run
from ....rules.runs.pool_requests import NOTABLE_WAIT_SECONDS
from ..run_times import first_dispatch_time, generated_time, ready_time, slot_time, was_made_by_skip

# A phase and when it ended: None if it has not, or if the run closed in it.
_Mark = tuple[Phase, float | None]


class _TryTimes(NamedTuple):
    sent_time: float | None
    start_time: float | None
    close_time: float | None
    completed: bool


def timeline_of(run: Run, blocker: Run | None, now: float, *, is_watched: bool = False) -> list[Span]:
    current = run.current_try
    begin = run.buffered_time if run.manual else run.actual_time
    if run.step:
        if run.attempt < 1:
            return []
        begin = first_dispatch_time(run) or run.desired_time
    if was_made_by_skip(run):
        return []
    if begin > now and run.is_open:
        return []  # jitter holds it back
    marks = [] if run.step else list(_until_dispatch(run, blocker))
    if run.attempt < 1:
        return _spans(begin, marks, run.close_time, now)

    tries = [_TryTimes(p.sent_time, p.start_time, p.close_time, p.completed) for p in run.earlier_tries]
    if run.state != "retrying":
        start_time = current.start_time or (None if run.earlier_tries else _first_sign_of_life(run))
        tries.append(
            _TryTimes(current.sent_time, start_time, run.close_time, current.completion_time is not None)
        )
    spans: list[Span] = []
    for index, (sent_time, start_time, close_time, completed) in enumerate(tries):
        if index:
            # The back-off between two tries belongs to no phase.
            dispatch_time = run.dispatch_time if index == len(run.earlier_tries) else None
            begin, marks = _earliest(dispatch_time, sent_time, start_time, close_time) or now, []
        if not is_watched and (sent_time or start_time or not completed):
            marks.append(("publish", _earliest(sent_time, start_time)))
        if run.state != "sent":
            # A worker that sends only `completed` does not show where waiting ends and work begins.
            marks += [("pickup", start_time)] if start_time is not None or not completed else []
            marks.append(("run", None))
        spans += _spans(begin, marks, close_time, now)
    return spans


def _until_dispatch(run: Run, blocker: Run | None) -> Iterator[_Mark]:
    if not run.manual:
        yield "generate", generated_time(run)
    obstacle = run.waiting_for[0] if run.waiting_for else run.waited_for
    if (
        obstacle is not None
        and obstacle.kind != "slot"
        and (run.attempt < 1 or run.desired_time > ready_time(run))
    ):
        # The row has no time for the end of a window or an upstream, so the wait for the slot counts with it.
        end, first = run.desired_time if run.attempt >= 1 else None, run.waited_for or obstacle
        if first.kind in ("window", "upstream") and has_waited_for_pool(run):
            yield first.kind, slot_time(run)
            yield "pool", end
            return
        if obstacle.kind == "pool" and run.was_deferred:
            yield "overlap_wait", slot_time(run)
        yield obstacle.kind, end
        return
    if not run.was_deferred:
        return
    if run.attempt >= 1:
        yield "overlap_wait", run.desired_time
        yield "callback", first_dispatch_time(run)
    elif run.cause == "late_callback" and blocker is not None:
        yield "overlap_wait", blocker.close_time
        yield "callback", None
    else:
        yield "overlap_wait", None


def has_waited_for_pool(run: Run) -> bool:
    """Says whether the first try waits for its pool, or did so for long enough to show."""
    request = run.pool_request
    if request is None or request.try_number > 1:
        return False
    if request.granted_time is None:
        return run.waits_for_pool
    return request.granted_time - request.since >= NOTABLE_WAIT_SECONDS


def _first_sign_of_life(run: Run) -> float | None:
    """Returns when a heartbeat or a step showed that the job had begun. A completion does not show when."""
    is_completion = run.current_try.completion_time is not None and run.alive_time == run.close_time
    return None if is_completion else run.alive_time


def _earliest(*times: float | None) -> float | None:
    return min((time for time in times if time is not None), default=None)


def _spans(begin: float, marks: list[_Mark], close_time: float | None, now: float) -> list[Span]:
    """Turns marks into spans, none of which runs backwards: clocks and late confirms can disorder marks."""
    spans = []
    for phase, mark in marks:
        end = _earliest(mark, close_time)
        end = None if end is None else max(begin, end)
        seconds = max(0.0, (now if end is None else end) - begin)
        spans.append(Span(phase, to_datetime(begin), optional_datetime(end), round(seconds, 3)))
        if mark is None or end is None:
            break
        begin = end
    return spans
