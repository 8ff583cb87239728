"""Applies workers' events to their runs, in whatever order and however often they come."""

import math

import msgspec

from ...messages.events import WORKER_STOPPED, Completed, Event, Heartbeat, Started, Step
from ...messages.internal import Expired
from ...messages.limits import MAX_STEPS
from ...messages.replies import success
from ...messages.states import State
from . import outcomes
from .dispatch import attempt, measure_pickup
from .draft import Draft
from .effects import Reply
from .model import Run, StepTimes
from .pickup import is_only_claimed
from .revisions import pause_after_failure
from .timers import time_limit
from .watched_jobs import is_started_by_dueline, run_of

# A worker that goes on repeating its claim for longer gains no more time by it.
_MAX_CLAIMING_SECONDS = 60.0
_LATE_GRANT_SECONDS = 1.0
_MAX_HANDED_BACK = 8


def on_event(draft: Draft, event: Event | Expired, *, awaited: bool) -> Reply:
    """Applies an event and returns its reply. `awaited` says that the worker waits for that reply."""
    if type(event) is Expired:
        _on_expired(draft, event)
        return success({})
    run = run_of(draft, event) if event.run_id is None else draft.find(event.run_id)
    time = draft.now if event.time is None or event.time > draft.now else event.time
    proceed = False
    if run is not None and type(event) is Completed:
        event = _with_status_of_shutdown(event, run)
    if run is None or not _was_sent(run, event.try_number):
        draft.measure("callback_ignored", 1, "unknown")
    elif type(event) is Step:
        _on_step(draft, run, event, time)
    elif event.try_number < run.current_try.number:
        _on_earlier_try(draft, run, event, time)
    elif isinstance(event, Completed):
        _on_completed(draft, run, event, time)
    elif isinstance(event, Started) and event.hand_back:
        _on_hand_back(draft, run, event)
    elif isinstance(event, Started):
        proceed = _on_started(draft, run, event, time, awaited)
    else:
        proceed = _on_heartbeat(draft, run, event, time)
    result: dict[str, object] = {"proceed": proceed} if type(event) in (Started, Heartbeat) else {}
    if proceed and run is not None and type(event) is Started and event.ahead:
        # A node of the first release takes it for an ordinary claim, which cannot be handed back.
        result["ahead"] = is_only_claimed(draft.find(run.run_id) or run)
    if event.run_id is None:
        result["run_id"] = run.run_id if run else None
        if run is None and type(event) is Started and is_started_by_dueline(draft, event):
            result["started_by_dueline"] = True
    return success(result)


def renew_grant(draft: Draft, claim: Started) -> None:
    """Begins a try's timeout again if this claim holds it, since its worker has had no answer so far."""
    run = draft.find(claim.run_id or "")
    if run and (run.current_try.number, run.current_try.claim) == (claim.try_number, claim.claim):
        _renew(draft, run, claim.time or draft.now)


def _on_expired(draft: Draft, event: Expired) -> None:
    """Misses a try that Celery dropped past its catchup window. Any other is about to time out."""
    run = draft.find(event.run_id or "")
    if run and run.state in ("dispatching", "queued") and run.current_try.has_expired(draft.now):
        outcomes.miss_unclaimed(draft, run)


def _on_step(draft: Draft, run: Run, event: Step, time: float) -> None:
    """Records a step's time. A step of any try counts, also after the run has closed."""
    field = {"started": "start_time", "succeeded": "success_time", "failed": "failure_time"}[event.status]
    times = run.steps.get(event.step, StepTimes())
    if event.step not in run.steps and len(run.steps) >= MAX_STEPS:
        draft.measure("callback_ignored", 1, "unknown")
    elif (getattr(times, field) or math.inf) <= time:
        draft.measure("callback_ignored", 1, "duplicate")
    else:
        run = _note_alive(draft, draft.edit(run), time)
        run.steps = {**run.steps, event.step: msgspec.structs.replace(times, **{field: time})}
        if event.try_number == run.current_try.number and run.state in ("dispatching", "queued"):
            _now_running(draft, run)


def _was_sent(run: Run, try_number: int) -> bool:
    last_sent = run.current_try.number - (run.state == "retrying")
    # Of a run with steps, only those are sent.
    return run.attempt >= 1 and try_number <= last_sent and not (run.graph and run.graph.step_count)


def _may_go_on(run: Run) -> bool:
    return run.state == "sent" or (run.is_open and run.stop is None)


def _on_started(draft: Draft, run: Run, event: Started, time: float, awaited: bool) -> bool:
    """Takes a `started`, with or without a claim, and says whether its worker may go on."""
    current = run.current_try
    if event.claim is not None and event.claim == current.claim:
        _on_claim_again(draft, run, event, time)
        return _may_go_on(run)
    if event.claim in current.handed_back:
        draft.measure("callback_ignored", 1, "duplicate")
        return False
    if current.announced if event.claim is None else current.claim is not None:
        draft.measure("callback_ignored", 1, "duplicate")
        if event.claim is None and time < (current.start_time or math.inf):
            _note_alive(draft, run, time)  # a second worker had the start too, and began first
            if run.state == "running" and current.claim and current.start_time is None and not awaited:
                _note_start(draft, run, event, time)  # the claim's own job has not begun
        return event.claim is None and current.claim is None and _may_go_on(run)
    if not run.is_open:
        if current.completion_time is None and event.claim is None and run.state != "sent":
            _note_alive(draft, run, time)
        if run.state == "sent":
            _note_start(draft, run, event, time)
        elif current.completion_time is not None:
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
        if awaited and draft.now - time >= _LATE_GRANT_SECONDS:
            run.current_try.claim_time = time
    return _may_go_on(run)


def _on_claim_again(draft: Draft, run: Run, event: Started, time: float) -> None:
    """Takes a granted claim once more: its answer was late or lost, or a job claimed ahead has begun."""
    if run.current_try.start_time is None and not event.ahead:
        close_time = run.close_time or time
        if min(time, run.alive_time or time) <= close_time:
            run = _note_start(draft, run, event, min(time, close_time))
        else:
            _note_alive(draft, run, time)  # a verdict closed the run before its job began
    _renew(draft, run, time)


def _renew(draft: Draft, run: Run, time: float) -> None:
    if not run.is_open:
        return
    own = draft.edit(run).current_try
    own.heard_time = draft.now
    if own.start_time is None:
        own.claim_time = own.claim_time or own.grant_time
    asked_time = own.start_time or own.claim_time or 0.0
    if draft.now < time + _MAX_CLAIMING_SECONDS:
        # Its worker is still asking, so an outage does not count. Older word may be of a job that has begun.
        asked_time = max(asked_time, draft.context.listening_since)
    if own.grant_time is not None and draft.now < asked_time + _MAX_CLAIMING_SECONDS:
        own.grant_time = draft.now


def _on_hand_back(draft: Draft, run: Run, event: Started) -> None:
    """Voids a claim whose job has not begun. If it holds the try, the start is sent again, for any worker."""
    if not run.is_open or event.claim is None or event.claim in run.current_try.handed_back:
        draft.measure("callback_ignored", 1, "duplicate")
        return
    run = draft.edit(run)
    current = run.current_try
    current.handed_back = (*current.handed_back, event.claim)[-_MAX_HANDED_BACK:]
    if event.claim != current.claim:
        return
    current.claim = current.claim_time = current.grant_time = None
    draft.measure("handed_back")
    if current.start_time is not None:
        # A worker that does not claim has begun a copy of the start, and may send no heartbeats.
        current.heard_time = current.heartbeat_time and current.heard_time
        current.worker = None if current.worker == event.worker else current.worker
        return
    current.worker, current.heard_time, current.announced = None, None, False
    if not _refuses_first_claim(draft, run, draft.now):
        attempt(draft, run, run.attempt + 1)


def _refuses_first_claim(draft: Draft, run: Run, time: float) -> bool:
    """Closes a run that is no longer wanted or has expired, and says whether it did."""
    if run.stop is not None:
        outcomes.close_stopped(draft, run, run.stop)
    elif draft.record.status == "deleted":
        outcomes.skip_inactive(draft, run)
    elif run.current_try.expires_at is not None and time > run.current_try.expires_at:
        outcomes.miss(draft, run, "not_picked_up", "no_worker")
    else:
        return False
    return True


def _note_start(draft: Draft, run: Run, event: Started, time: float) -> Run:
    run = draft.edit(run)
    current = run.current_try
    current.announced, draft.record.completes_silently = True, False
    if current.start_time is None and current.claim is None:
        current.grant_time = None
    current.claim, current.worker = current.claim or event.claim, current.worker or event.worker
    if current.start_time is None and not (event.ahead and event.claim):
        current.start_time = time
        measure_pickup(draft, run)
    return run


def _now_running(draft: Draft, run: Run) -> None:
    # A claim ahead leaves this to the confirm or the close, and so need not write its schedule too.
    if run.current_try.claim is None or run.current_try.start_time is not None:
        outcomes.count_action(draft, run)
    draft.move(run, "running")
    run.current_try.resend_time, run.current_try.backing_off = None, False


def _on_heartbeat(draft: Draft, run: Run, event: Heartbeat, time: float) -> bool:
    run = _note_alive(draft, run, time)
    if run.is_open:
        run = draft.edit(run)
        current = run.current_try
        current.heard_time, current.heartbeat_time = draft.now, time
        current.worker = current.worker or event.worker
        _now_running(draft, run)
    if event.progress is not None and time >= (run.current_try.progress_time or 0.0):
        run = draft.edit(run)
        run.current_try.progress, run.current_try.progress_time = event.progress, time
    return _may_go_on(run)


def _with_status_of_shutdown(event: Completed, run: Run) -> Completed:
    """Returns the completion, as a failure if its worker's shutdown stopped a run that was still wanted.

    The worker cannot tell: a stop request may be on its way to it, and some workers say `cancelled` for both.
    """
    if event.status == "succeeded" or not (event.error or "").startswith(WORKER_STOPPED):
        return event
    return msgspec.structs.replace(event, status="failed" if run.stop is None else "cancelled")


def _on_completed(draft: Draft, run: Run, event: Completed, time: float) -> None:
    """Ends the current try, or corrects the record if a verdict has ended it already."""
    if run.current_try.completion_time is not None:
        if _is_watched_rerun(draft, run, event, time):
            _take_rerun(draft, draft.edit(run), event, time)
        elif _is_earlier_success(draft, run, event, time):
            _note_alive(draft, draft.edit(run), min(time, event.start_time or time)).close_time = time
        else:
            draft.measure("callback_ignored", 1, "duplicate")
        return
    run = _note_alive(draft, draft.edit(run), min(time, event.start_time or time))
    run.current_try.completion_time = draft.now
    outcomes.count_action(draft, run)
    if not run.is_open:
        _correct(draft, run, event, time)
        return
    draft.record.completes_silently = run.state != "running"
    _note_completion(draft, run, event, time)
    state: State = "terminated" if (event.status, run.stop) == ("cancelled", "terminate") else event.status
    outcomes.end_try(draft, run, state, time, retryable=event.retryable, retry_after=event.retry_after)
    pause_after_failure(draft, run)
    _after_completion(draft, run, time)


def _on_earlier_try(draft: Draft, run: Run, event: Event, time: float) -> None:
    """Takes an event of a try that is over. Its success ends the run if the retry is still unsent."""
    past = next((past for past in run.earlier_tries if past.try_number == event.try_number), None)
    if not (isinstance(event, Started) and event.claim) or _reports_a_beginning(run, event):
        run = _note_alive(draft, run, time)
    if not isinstance(event, Completed) or past is None or past.completed:
        draft.measure("callback_ignored", 1, "stale_try")
        return
    run = draft.edit(run)
    retry_is_unsent = run.state == "retrying" or (run.state == "dispatching" and run.current_try.backing_off)
    if event.status == "succeeded" and retry_is_unsent and past is run.earlier_tries[-1]:
        outcomes.take_back_retry(draft, run)
        run.current_try.completion_time = draft.now
        _note_completion(draft, run, event, time)
        outcomes.end_run(draft, run, "succeeded", time)
        _after_completion(draft, run, time)
        return
    draft.measure("callback_ignored", 1, "stale_try")
    noted = msgspec.structs.replace(past, completed=True)
    if event.status in ("succeeded", "failed"):
        noted = msgspec.structs.replace(noted, state=event.status, close_time=time)
    run.earlier_tries = tuple(noted if other is past else other for other in run.earlier_tries)


def _reports_a_beginning(run: Run, event: Started) -> bool:
    """Says whether a claim reports that its job began. Any other claim of an earlier try is just refused."""
    return event.claim in run.claims_ahead and not (event.ahead or event.hand_back)


def _note_alive(draft: Draft, run: Run, time: float) -> Run:
    if run.alive_time is None or time < run.alive_time:
        run = draft.edit(run)
        run.alive_time = time
    return run


def _is_watched_rerun(draft: Draft, run: Run, event: Completed, time: float) -> bool:
    """Says whether a watched job has succeeded after all. What retries it knows no try numbers."""
    return (
        event.status == "succeeded" != run.state
        and time > (run.close_time or time)
        and not draft.definition_of(run).capabilities.events_name_run
    )


def _is_earlier_success(draft: Draft, run: Run, event: Completed, time: float) -> bool:
    """Says whether a watched job had succeeded before the success that happened to be heard first."""
    return (
        event.status == "succeeded" == run.state
        and time < (run.close_time or time)
        and not draft.definition_of(run).capabilities.events_name_run
    )


def _take_rerun(draft: Draft, run: Run, event: Completed, time: float) -> None:
    """Records a watched job's later success as one more try."""
    outcomes.keep_as_earlier_try(run, run.state, run.close_time or time)
    run.current_try.number += 1
    run.current_try.start_time, run.current_try.completion_time = None, draft.now
    _note_completion(draft, run, event, time)
    outcomes.correct(draft, run, event.status, time)


def _after_completion(draft: Draft, run: Run, time: float) -> None:
    if draft.definition.backend == "v2" and not (run.graph and run.graph.step):
        draft.measure("callback_latency", draft.now - time)
    if not run.is_open:
        outcomes.blame_late_callback(draft, run, time)


def _note_completion(draft: Draft, run: Run, event: Completed, time: float) -> None:
    current = run.current_try
    current.result, current.error, current.worker = event.result, event.error, event.worker or current.worker
    known_before = current.start_time is not None
    start_time = current.start_time if event.start_time is None else event.start_time
    current.start_time = None if start_time is None else min(start_time, time)
    if not known_before and run.is_open:
        measure_pickup(draft, run)


def _correct(draft: Draft, run: Run, event: Completed, time: float) -> None:
    """Takes a completion that comes after a verdict. It changes the record, and nothing that followed."""
    if run.state == "timed_out":
        began = event.start_time or run.current_try.start_time or run.current_try.sent_time or time
        corrects = time - began <= (time_limit(run, draft.definition_of(run)) or 0.0)
    elif run.reason == "by_request":
        # Nothing holds a watched job back, so it may have succeeded before the skip.
        is_watched = not draft.definition_of(run).capabilities.events_name_run
        corrects = is_watched and event.status == "succeeded" and time < (run.skip_time or 0.0)
    else:
        corrects = run.state in ("lost", "missed") or run.reason in ("deleted", "withdrawn")
    # A worker that stops after the verdict is only obeying the `terminate` that came with it.
    obeyed = event.status in ("cancelled", "terminated") and time >= (run.close_time or time)
    if corrects and not obeyed:
        _note_completion(draft, run, event, time)
        outcomes.correct(draft, run, event.status, time)
        outcomes.blame_late_callback(draft, run, time)
