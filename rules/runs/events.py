"""Workers' events, in whatever order and however often they come."""

import math

import msgspec

from ...messages.events import Completed, Event, Heartbeat, Started, Step
from ...messages.internal import Expired
from ...messages.limits import MAX_STEPS
from ...messages.replies import success
from . import drops
from .completions import note_alive, on_completed, on_earlier_try, with_status_of_shutdown
from .dispatch import count_action, measure_pickup
from .draft import Draft
from .effects import Reply
from .model import Run, StepTimes
from .stopping import stopped_state
from .watching import run_of

# A worker that goes on repeating its claim for longer gains no more time by it.
_MAX_CLAIMING_SECONDS = 60.0


def on_event(draft: Draft, event: Event | Expired, *, awaited: bool) -> Reply:
    """`awaited` says that the worker waits for the reply before it goes on."""
    if type(event) is Expired:
        _on_expired(draft, event)
        return success({})
    run = run_of(draft, event) if event.run_id is None else draft.find(event.run_id)
    time = draft.now if event.time is None or event.time > draft.now else event.time
    proceed = False
    if run is not None and type(event) is Completed:
        event = with_status_of_shutdown(event, run)
    if run is None or not _was_sent(run, event.try_number):
        draft.measure("callback_ignored", 1, "unknown")
    elif type(event) is Step:
        _on_step(draft, run, event, time)
    elif event.try_number < run.current_try.number:
        on_earlier_try(draft, run, event, time)
    elif isinstance(event, Completed):
        on_completed(draft, run, event, time)
    elif isinstance(event, Started):
        proceed = _on_started(draft, run, event, time, awaited)
    else:
        proceed = _on_heartbeat(draft, run, event, time)
    result: dict[str, object] = {"proceed": proceed} if type(event) in (Started, Heartbeat) else {}
    if event.run_id is None:
        result["run_id"] = run.run_id if run else None
    return success(result)


def _on_expired(draft: Draft, event: Expired) -> None:
    """A try that expired for any other reason than its catchup window is about to time out."""
    run = draft.find(event.run_id or "")
    is_waiting = run is not None and run.state in ("dispatching", "queued") and run.attempt >= 1
    if (
        run
        and is_waiting
        and run.current_try.expires_at is not None
        and run.current_try.expires_at <= draft.now
    ):
        if draft.record.status == "deleted":
            drops.skip_inactive(draft, run)
        else:
            drops.miss(draft, run, "not_picked_up", "no_worker")


def _on_step(draft: Draft, run: Run, event: Step, time: float) -> None:
    """A step of any try counts, also after the run has closed."""
    field = {"started": "start_time", "succeeded": "success_time", "failed": "failure_time"}[event.status]
    times = run.steps.get(event.step, StepTimes())
    if event.step not in run.steps and len(run.steps) >= MAX_STEPS:
        draft.measure("callback_ignored", 1, "unknown")
    elif (getattr(times, field) or math.inf) <= time:
        draft.measure("callback_ignored", 1, "duplicate")
    else:
        run = note_alive(draft, draft.edit(run), time)
        run.steps = {**run.steps, event.step: msgspec.structs.replace(times, **{field: time})}
        if event.try_number == run.current_try.number and run.state in ("dispatching", "queued"):
            _now_running(draft, run)


def _was_sent(run: Run, try_number: int) -> bool:
    if run.attempt < 1:
        return False
    return try_number < run.current_try.number or (
        try_number == run.current_try.number and run.state != "retrying"
    )


def _may_go_on(run: Run) -> bool:
    return run.state == "sent" or (run.is_open and run.stop is None)


def _on_started(draft: Draft, run: Run, event: Started, time: float, awaited: bool) -> bool:
    if event.claim is not None and event.claim == run.current_try.claim:
        if run.is_open:
            run = draft.edit(run)
            run.current_try.heard_time = draft.now
            # The first answer was late or lost, so the job has not begun yet.
            if (
                run.current_try.grant_time is not None
                and draft.now < (run.current_try.start_time or 0.0) + _MAX_CLAIMING_SECONDS
            ):
                run.current_try.grant_time = draft.now
        return _may_go_on(run)
    if run.current_try.announced if event.claim is None else run.current_try.claim is not None:
        draft.measure("callback_ignored", 1, "duplicate")
        if event.claim is None and time < (run.current_try.start_time or math.inf):
            note_alive(draft, run, time)  # a second worker had the start too, and began first
        return event.claim is None and run.current_try.claim is None and _may_go_on(run)
    if not run.is_open:
        if run.current_try.completion_time is None and event.claim is None and run.state != "sent":
            note_alive(draft, run, time)
        if run.state == "sent":
            _note_start(draft, run, event, time)
        elif run.current_try.completion_time is not None:
            close_time = run.close_time or time
            # A verdict may have closed the run before any worker had it, and then proves no start.
            if min(time, run.alive_time or time) <= close_time:
                _note_start(draft, run, event, min(time, close_time))
        return _may_go_on(run)
    if event.claim is not None and run.state != "running" and _refuses_first_claim(draft, run, time):
        return False

    run = _note_start(draft, run, event, time)
    _now_running(draft, run)
    if event.claim is not None:
        run.current_try.heard_time = draft.now
        # The job cannot have begun before the answer, however long ago it was asked for.
        run.current_try.grant_time = draft.now if awaited else None
    return _may_go_on(run)


def _refuses_first_claim(draft: Draft, run: Run, time: float) -> bool:
    if run.stop is not None:
        drops.close(draft, run, stopped_state(run.stop), draft.now)
    elif draft.record.status == "deleted":
        drops.skip_inactive(draft, run)
    elif run.current_try.expires_at is not None and time > run.current_try.expires_at:
        drops.miss(draft, run, "not_picked_up", "no_worker")
    else:
        return False
    return True


def _note_start(draft: Draft, run: Run, event: Started, time: float) -> Run:
    run = draft.edit(run)
    run.current_try.announced, run.current_try.claim, run.current_try.worker = (
        True,
        run.current_try.claim or event.claim,
        run.current_try.worker or event.worker,
    )
    if run.current_try.start_time is None:
        run.current_try.start_time, run.current_try.grant_time = time, None
        measure_pickup(draft, run)
    return run


def _now_running(draft: Draft, run: Run) -> None:
    count_action(draft, run)
    draft.move(run, "running")
    run.current_try.resend_time, run.current_try.backing_off = None, False


def _on_heartbeat(draft: Draft, run: Run, event: Heartbeat, time: float) -> bool:
    run = note_alive(draft, run, time)
    if run.is_open:
        run = draft.edit(run)
        run.current_try.heard_time, run.current_try.worker = draft.now, run.current_try.worker or event.worker
        _now_running(draft, run)
    if event.progress is not None and time >= (run.current_try.progress_time or 0.0):
        run = draft.edit(run)
        run.current_try.progress, run.current_try.progress_time = event.progress, time
    return _may_go_on(run)
