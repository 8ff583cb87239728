"""Decides what happens to a run when nothing is heard of it: a resend, a time-out, a loss or a miss."""

from typing import Literal

from ...messages.definition import Definition
from . import outcomes
from .admission import admit
from .dispatch import attempt, attempt_again, check_queue, longest_wait_to_resend
from .draft import Draft
from .model import Run
from .revisions import pause_after_failure
from .stopping import STOP_REPEAT_SECONDS, TERMINATE_GRACE_SECONDS, repeat_stop, send_control
from .windows import hold_resend

_UNCLAIMED_TIMEOUT_SECONDS = 86_400.0
# A start that is to be sent again waits this long for the events that might make that needless.
UNPROVEN_SECONDS = 10.0

Timer = Literal["resend", "expired", "not_picked_up", "timed_out", "lost", "terminated", "repeat_stop"]


def time_limit(run: Run, definition: Definition) -> float | None:
    if definition.timeout_seconds is None and run.current_try.claim is None:
        return _UNCLAIMED_TIMEOUT_SECONDS
    return definition.timeout_seconds


def timers_of(draft: Draft, run: Run) -> list[tuple[float, Timer]]:
    """Returns a run's timers. Every run that has left the buffer and is still open has one, or has steps."""
    current = run.current_try
    timers: list[tuple[float, Timer]] = []
    if current.resend_time is not None:
        timers.append((current.resend_time, "resend"))
    if run.waits_for_pool and not run.step and current.expires_at is not None:
        timers.append((current.expires_at, "expired"))
    if run.graph is not None:
        if run.graph.step_count:
            return []
        if run.graph.step and run.attempt < 1 and current.expires_at is not None:
            timers.append((current.expires_at, "expired"))
    if run.state in ("queued", "running"):
        definition = draft.definition_of(run)
        is_expected = run.state == "queued" and not definition.capabilities.is_sent
        if run.state == "queued" and (definition.claims or is_expected) and current.expires_at is not None:
            timers.append((current.expires_at, "not_picked_up"))
        began = _timed_from(run)
        if is_expected and timers:
            began = None  # nothing was sent, so there is no try to time yet
        limit = time_limit(run, definition)
        if began is not None and limit is not None:
            timers.append((began + limit, "timed_out"))
        if current.heard_time is not None:
            silent_since = max(current.heard_time, draft.context.listening_since)
            timers.append((silent_since + definition.heartbeat_timeout_seconds, "lost"))
    if run.stop_sent_time is not None and run.stop_time is not None:
        timers.append((run.stop_sent_time + STOP_REPEAT_SECONDS, "repeat_stop"))
        if run.stop == "terminate":
            asked_since = max(run.stop_time, draft.context.listening_since)
            timers.append((asked_since + TERMINATE_GRACE_SECONDS, "terminated"))
    return timers


def wake_time_of(draft: Draft, run: Run) -> float | None:
    if run.state == "dispatching" and run.stop is None:
        return run.current_try.resend_time  # its only timer
    if (
        run.is_open
        and (run.attempt >= 1 or run.graph or run.pool_request)
        and (timers := timers_of(draft, run))
    ):
        return min(timers)[0]
    return None


def on_wake(draft: Draft, run_id: str) -> None:
    """Acts on a run's due timers, but only once every event from before them has been applied."""
    run, watermark = draft.find(run_id), draft.context.watermark
    if run is None or not run.is_open or watermark is None:
        return
    run = draft.edit(run)  # even if nothing is due, its stored wake time must move on
    due = [timer for time, timer in sorted(timers_of(draft, run)) if time <= watermark]
    verdict = next((timer for timer in due if timer not in ("resend", "repeat_stop")), None)
    if verdict is not None:
        _pass_verdict(draft, run, verdict)
        return
    if "repeat_stop" in due and run.stop is not None:
        repeat_stop(draft, run, run.stop)
    resend_time = run.current_try.resend_time
    if "resend" in due or (resend_time is not None and resend_time <= draft.now - UNPROVEN_SECONDS):
        _resend(draft, run)


def on_resend(draft: Draft, run_id: str) -> None:
    """Sends a start again that may have been lost with a node or an in-process broker."""
    run = draft.find(run_id)
    if run is None or run.step_count or (run.dispatch_time or draft.now) >= draft.context.listening_since:
        return
    # One that this very transition has seen confirmed did not go down with a broker.
    before = draft.out.schedule.active_runs.get(run_id) or draft.prefetched.runs.get(run_id, run)
    if before.state == run.state == "queued" and run.current_try.sent_time is not None:
        attempt(draft, run, run.attempt + 1)
        draft.edit(run).current_try.sent_time = None
    elif run.state == "dispatching" and not run.current_try.backing_off:
        _resend(draft, run)


def on_rewind(draft: Draft, run_id: str) -> None:
    """Starts a run's timers again from now, or each would be late by the clock's jump. None comes early."""
    run, now = draft.find(run_id), draft.now
    if run is None or not run.is_open:
        return
    for step in draft.steps_of(run) if run.open_steps else (run,):
        if step.is_open:
            _rewind(draft, draft.edit(step), now)


def _rewind(draft: Draft, run: Run, now: float) -> None:
    current = run.current_try
    if run.state in ("queued", "running") and (_timed_from(run) or now) > now:
        current.grant_time = now
    current.heard_time = current.heard_time and min(current.heard_time, now)
    run.stop_time = run.stop_time and min(run.stop_time, now)
    run.stop_sent_time = run.stop_sent_time and min(run.stop_sent_time, now)
    if current.resend_time:
        current.resend_time = min(current.resend_time, now + longest_wait_to_resend(draft, run))


def _timed_from(run: Run) -> float | None:
    current = run.current_try
    return current.grant_time or current.start_time or current.sent_time or run.dispatch_time


def _resend(draft: Draft, run: Run) -> None:
    if run.state == "retrying":
        admit(draft, [run])
    elif run.step and run.attempt < 1:
        run.current_try.resend_time = None
        admit(draft, [run])
    elif run.state == "queued":
        check_queue(draft, run)
    elif run.stop is not None and run.current_try.backing_off:
        # The broker did not take it, and it is no longer wanted.
        outcomes.close_stopped(draft, run, run.stop)
    elif draft.record.status == "deleted" and run.current_try.backing_off:
        outcomes.skip_inactive(draft, run)
    elif (
        draft.context.windows is None or run.current_try.has_expired(draft.now) or not hold_resend(draft, run)
    ):
        attempt_again(draft, run)


def _pass_verdict(draft: Draft, run: Run, verdict: Timer) -> None:
    definition = draft.definition_of(run)
    if verdict == "not_picked_up":
        outcomes.miss_unclaimed(draft, run)
        return
    if verdict == "expired":
        kind = run.waiting_for[0].kind if run.waiting_for else "slot"
        outcomes.miss(draft, run, "buffer_expired", "scheduler_delay" if kind == "slot" else kind)
        return
    send_control(draft, run, "terminate")
    if verdict == "timed_out":
        run.current_try.error = f"not finished within {time_limit(run, definition):g} s"
        outcomes.end_try(draft, run, "timed_out", draft.now)
    elif verdict == "lost":
        run.current_try.error = f"its worker was silent for {definition.heartbeat_timeout_seconds:g} s"
        outcomes.end_try(draft, run, "lost", draft.now)
    else:
        outcomes.close_stopped(draft, run, "terminate")
    pause_after_failure(draft, run)
