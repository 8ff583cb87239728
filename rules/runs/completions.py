"""What a worker's word that a try has ended does to the run, also after a verdict or a retry."""

import msgspec

from ...messages.events import WORKER_STOPPED, Completed, Event, Started
from ...messages.states import State
from . import drops
from .dispatch import count_action, measure_pickup
from .draft import Draft
from .endings import end_run, end_try, keep_as_earlier_try, remember_outcome, take_back_retry
from .model import Run
from .timers import time_limit


def with_status_of_shutdown(event: Completed, run: Run) -> Completed:
    """Returns the completion, as a failure if its worker's shutdown stopped a run that was still wanted.

    The worker cannot tell: a stop request may be on its way to it, and some workers say `cancelled` for both.
    """
    if event.status == "succeeded" or not (event.error or "").startswith(WORKER_STOPPED):
        return event
    return msgspec.structs.replace(event, status="failed" if run.stop is None else "cancelled")


def on_completed(draft: Draft, run: Run, event: Completed, time: float) -> None:
    if run.current_try.completion_time is not None:
        if _is_watched_rerun(draft, run, event, time):
            _take_rerun(draft, draft.edit(run), event, time)
        else:
            draft.measure("callback_ignored", 1, "duplicate")
        return
    run = note_alive(draft, draft.edit(run), min(time, event.start_time or time))
    run.current_try.completion_time = draft.now
    count_action(draft, run)
    if not run.is_open:
        _correct(draft, run, event, time)
        return
    _take_outcome(draft, run, event, time)
    state: State = "terminated" if (event.status, run.stop) == ("cancelled", "terminate") else event.status
    end_try(draft, run, state, time, retryable=event.retryable)
    _after_completion(draft, run, time)


def on_earlier_try(draft: Draft, run: Run, event: Event, time: float) -> None:
    past = next((past for past in run.earlier_tries if past.try_number == event.try_number), None)
    if not (isinstance(event, Started) and event.claim):  # a claim of an earlier try is refused
        run = note_alive(draft, run, time)
    if not isinstance(event, Completed) or past is None or past.completed:
        draft.measure("callback_ignored", 1, "stale_try")
        return
    run = draft.edit(run)
    retry_is_unsent = run.state == "retrying" or (run.state == "dispatching" and run.current_try.backing_off)
    if event.status == "succeeded" and retry_is_unsent and past is run.earlier_tries[-1]:
        take_back_retry(draft, run)
        run.current_try.completion_time = draft.now
        _take_outcome(draft, run, event, time)
        end_run(draft, run, "succeeded", time)
        _after_completion(draft, run, time)
        return
    draft.measure("callback_ignored", 1, "stale_try")
    noted = msgspec.structs.replace(past, completed=True)
    if event.status in ("succeeded", "failed"):
        noted = msgspec.structs.replace(noted, state=event.status, close_time=time)
    run.earlier_tries = tuple(noted if other is past else other for other in run.earlier_tries)


def note_alive(draft: Draft, run: Run, time: float) -> Run:
    if run.alive_time is None or time < run.alive_time:
        run = draft.edit(run)
        run.alive_time = time
    return run


def _is_watched_rerun(draft: Draft, run: Run, event: Completed, time: float) -> bool:
    """Whatever starts a watched job may retry it, and knows nothing of try numbers."""
    return (
        event.status == "succeeded" != run.state
        and time > (run.close_time or time)
        and not draft.definition_of(run).capabilities.events_name_run
    )


def _take_rerun(draft: Draft, run: Run, event: Completed, time: float) -> None:
    """Like a correction, it recounts nothing."""
    keep_as_earlier_try(run, run.state, run.close_time or time)
    run.current_try.number += 1
    run.current_try.start_time, run.current_try.completion_time = None, draft.now
    _rewrite_outcome(draft, run, event, time)


def _rewrite_outcome(draft: Draft, run: Run, event: Completed, time: float) -> None:
    _take_outcome(draft, run, event, time)
    run.state, run.close_time, run.reason, run.cause = event.status, time, None, None
    remember_outcome(draft, run, time)


def _after_completion(draft: Draft, run: Run, time: float) -> None:
    if draft.definition.backend == "v2":
        draft.measure("callback_latency", draft.now - time)
    if not run.is_open:
        drops.blame_late_callback(draft, run, time)


def _take_outcome(draft: Draft, run: Run, event: Completed, time: float) -> None:
    run.current_try.result, run.current_try.error, run.current_try.worker = (
        event.result,
        event.error,
        event.worker or run.current_try.worker,
    )
    known_before = run.current_try.start_time is not None
    start_time = run.current_try.start_time if event.start_time is None else event.start_time
    run.current_try.start_time = None if start_time is None else min(start_time, time)
    if not known_before and run.is_open:
        measure_pickup(draft, run)


def _correct(draft: Draft, run: Run, event: Completed, time: float) -> None:
    """A completion after a verdict changes the record, and nothing that followed from the verdict."""
    if run.state == "timed_out":
        began = event.start_time or run.current_try.start_time or run.current_try.sent_time or time
        corrects = time - began <= (time_limit(run, draft.definition_of(run)) or 0.0)
    else:
        corrects = run.state in ("lost", "missed") or run.reason == "deleted"
    # A worker that stops after the verdict is only obeying the `terminate` that came with it.
    obeyed = event.status in ("cancelled", "terminated") and time >= (run.close_time or time)
    if corrects and not obeyed:
        _rewrite_outcome(draft, run, event, time)
        drops.blame_late_callback(draft, run, time)
