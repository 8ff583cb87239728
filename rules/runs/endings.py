"""How a try ends: in a retry, or in the run's outcome and all that follows from it."""

from ...messages.states import FAILED_STATES, State
from . import drops
from .dispatch import doubled
from .draft import Draft
from .model import ClosedTry, Run, Try
from .notices import announce_failure
from .revisions import begin_revision

_MAX_EARLIER_TRIES = 10
_MAX_EARLIER_ERROR_CHARACTERS = 1_000


def end_try(draft: Draft, run: Run, state: State, close_time: float, *, retryable: bool = True) -> None:
    is_deleted = draft.record.status == "deleted"
    may_retry = retryable and run.stop is None and not is_deleted
    if is_deleted and state == "timed_out" and run.alive_time is None and run.current_try.start_time is None:
        # No worker ever reported on it, and nobody wants it any more.
        run = draft.edit(run)
        run.current_try.error = None
        drops.skip_inactive(draft, run)
    elif (
        state in FAILED_STATES and may_retry and run.current_try.number < draft.definition_of(run).retry.tries
    ):
        _await_retry(draft, run, state, close_time)
    else:
        end_run(draft, run, state, close_time)


def end_run(draft: Draft, run: Run, state: State, close_time: float) -> None:
    run = drops.close(draft, run, state, close_time)
    remember_outcome(draft, run, close_time)
    if state in FAILED_STATES:
        announce_failure(draft, run)
        if draft.definition.pause_on_failure and draft.record.status in ("active", "exhausted"):
            begin_revision(draft, "paused_on_failure", note=f"run {run.run_id} ended as {state}")


def remember_outcome(draft: Draft, run: Run, close_time: float) -> None:
    """Keeps what the next start is told, by close time rather than by arrival."""
    record = draft.record
    if record.last_failed_run == run.run_id:
        record.last_failed_run, record.last_failure, record.last_failure_time = None, None, 0.0
    if run.state == "succeeded" and close_time >= record.last_result_time:
        record.last_result, record.last_result_time = run.current_try.result, close_time
    elif run.state in FAILED_STATES and close_time >= record.last_failure_time:
        record.last_failed_run, record.last_failure_time = run.run_id, close_time
        record.last_failure = run.current_try.error or run.state


def take_back_retry(draft: Draft, run: Run) -> ClosedTry:
    """Makes the last try the current one again, for a run whose retry will not be sent after all."""
    run = draft.edit(run)
    last = run.earlier_tries[-1]
    run.earlier_tries = run.earlier_tries[:-1]
    run.current_try.number, run.current_try.sent_time, run.current_try.start_time = (
        last.try_number,
        last.sent_time,
        last.start_time,
    )
    run.current_try.error, run.current_try.worker = last.error, last.worker
    run.current_try.completion_time = draft.now if last.completed else None
    return last


def keep_as_earlier_try(run: Run, state: State, close_time: float) -> None:
    """`run` is a draft's own copy."""
    past = ClosedTry(
        try_number=run.current_try.number,
        state=state,
        close_time=close_time,
        sent_time=run.current_try.sent_time,
        start_time=run.current_try.start_time,
        completed=run.current_try.completion_time is not None,
        error=run.current_try.error and run.current_try.error[:_MAX_EARLIER_ERROR_CHARACTERS],
        worker=run.current_try.worker,
    )
    # The first try is always kept, since it shows when the run began.
    kept = run.earlier_tries
    run.earlier_tries = (*kept[:1], *kept[1:][2 - _MAX_EARLIER_TRIES :], past)


def _await_retry(draft: Draft, run: Run, state: State, close_time: float) -> None:
    retry = draft.definition_of(run).retry
    run = draft.move(run, "retrying")
    backoff = doubled(retry.backoff_seconds, run.current_try.number - 1, retry.max_backoff_seconds)
    keep_as_earlier_try(run, state, close_time)
    run.current_try = Try(run.current_try.number + 1, resend_time=draft.now + backoff)
