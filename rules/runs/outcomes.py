"""Closes runs: each ends here, with its state, its reason and whose fault that is.

A start that will not run is skipped or missed. A try that has ended leads to a retry or to the run's outcome.
"""

from collections.abc import Sequence

from ...messages.celery_tasks import is_queue_missing
from ...messages.states import FAILED_STATES, Cause, MissReason, Reason, SkipReason, State, StopKind
from ..backoff import doubled
from .draft import Draft
from .model import ClosedTry, Run, Try, with_steps
from .notices import announce_failure, announce_miss, note_success
from .pickup import began, was_taken
from .pool_requests import is_held_up_by_pool

_INACTIVE_REASONS: dict[str, SkipReason] = {
    "paused": "paused",
    "paused_on_failure": "paused",
    "exhausted": "exhausted",
    "deleted": "deleted",
}
# A start that waited behind a run and was then withdrawn, as by a pause, was not dropped for that run.
_BLOCKED_REASONS = ("overlap", "replaced", "buffer_expired", "buffer_overrun")
# A start that has been on its way to a worker for this long is held up there.
_HELD_UP_SECONDS = 0.5
_MAX_EARLIER_TRIES = 10
_MAX_EARLIER_ERROR_CHARACTERS = 1_000


def count_action(draft: Draft, run: Run) -> None:
    """Counts the run as an action, once, at the first sign that its start got out."""
    if not run.counted:
        run.counted = True
        draft.record.action_count += 1


def close(
    draft: Draft,
    run: Run,
    state: State,
    close_time: float,
    reason: Reason | None = None,
    cause: Cause | None = None,
) -> Run:
    """Closes a run, once, and frees whatever it held."""
    record = draft.record
    if run.graph is not None:
        if run.graph.step:
            draft.measure("steps", 1, state, reason or "")
            return _mark_closed(draft, run, state, close_time, reason, cause)
        _abandon_steps(draft, run, state, reason)
    if run.attempt >= 1 or run.waits_for_pool:
        if run.policy == "allow_all":
            record.unslotted -= 1
        else:
            record.holder, record.last_holder = None, run.run_id
        record.freed_time = close_time
    run = _mark_closed(draft, run, state, close_time, reason, cause)
    draft.measure("runs", run.count, state, reason or "")
    if run.current_try.claim is not None or run.claims_ahead:
        count_action(draft, run)
    if (record.incident or record.last_failure_time) and state in ("succeeded", "sent"):
        note_success(draft, run, close_time)
    return run


def _mark_closed(
    draft: Draft, run: Run, state: State, close_time: float, reason: Reason | None, cause: Cause | None
) -> Run:
    run = draft.move(run, state)
    run.close_time, run.reason, run.cause = close_time, reason, cause
    run.current_try.resend_time = run.current_try.heard_time = run.current_try.grant_time = None
    return run


def _abandon_steps(draft: Draft, run: Run, state: State, reason: Reason | None) -> None:
    """Closes the open steps of a run that is closed over their heads, as by a recovery."""
    for step in draft.steps_of(run) if run.open_steps else ():
        if step.is_open and step.attempt < 1 and state == "lost":
            skip(draft, step, "recovered")
        elif step.is_open:
            close(draft, step, state, draft.now, reason)


def withdraw(draft: Draft, run: Run) -> None:
    """Ends what no worker has of an admitted run, whose schedule has been deleted."""
    if run.step_count:
        for step in draft.steps_of(run):
            if step.is_open:
                withdraw(draft, step)
    elif run.state == "retrying":
        last = take_back_retry(draft, run)
        end_run(draft, run, last.state, last.close_time)
    elif run.attempt < 1 or (run.state != "running" and draft.definition_of(run).claims):
        skip_inactive(draft, run)  # any claim will be refused


def skip(draft: Draft, run: Run, reason: SkipReason, cause: Cause | None = None) -> Run:
    return close(draft, run, "skipped", draft.now, reason, cause)


def skip_inactive(draft: Draft, run: Run) -> None:
    """Skips a run because its schedule is paused, exhausted or deleted."""
    status = draft.record.status
    skip(draft, run, _INACTIVE_REASONS[status], "job_failed" if status == "paused_on_failure" else None)


def close_stopped(draft: Draft, run: Run, kind: StopKind) -> None:
    close(draft, run, "terminated" if kind == "terminate" else "cancelled", draft.now)


def skip_overlapping(draft: Draft, run: Run, holder: Run) -> None:
    run = _behind(draft, run, holder)
    skip(draft, run, "overlap", _fault_of(draft, holder, run))
    draft.record.overlap_skipped += run.count
    draft.measure("overlap_skipped", run.count, f"SCHEDULE_OVERLAP_POLICY_{run.policy.upper()}")
    if holder.from_backfill and not run.manual:
        draft.measure("skipped_for_backfill", run.count)


def skip_replaced(draft: Draft, run: Run) -> None:
    if holder := draft.holder:
        skip(draft, _behind(draft, run, holder), "replaced", _fault_of(draft, holder, run))
    else:
        skip(draft, run, "replaced", "previous_run" if run.was_deferred else "scheduler_delay")


def miss(draft: Draft, run: Run, reason: MissReason, cause: Cause | None) -> None:
    run = close(draft, run, "missed", draft.now, reason, cause)
    if run.step:
        return  # its run fails, and is announced
    announce_miss(draft, run)
    if reason == "buffer_overrun":
        draft.record.buffer_dropped += run.count
        draft.measure("buffer_overruns", run.count)
    elif reason not in ("not_picked_up", "upstream_timeout") and draft.record.status == "active":
        draft.record.missed_catchup_window += run.count
        behind_a_run = "true" if run.was_deferred or draft.record.holder else "false"
        draft.measure(
            "missed_catchup_window", run.count, reason, "" if reason == "not_buffered" else behind_a_run
        )


def miss_unclaimed(draft: Draft, run: Run) -> None:
    """Closes a run that no worker took in time. It is no miss if its schedule has been deleted."""
    if draft.record.status == "deleted":
        skip_inactive(draft, run)
    else:
        miss(draft, run, "not_picked_up", "no_worker")


def miss_overrun(draft: Draft, run: Run) -> None:
    if holder := draft.holder:
        miss(draft, _behind(draft, run, holder), "buffer_overrun", _fault_of(draft, holder, run))
    elif draft.record.pool_waiters is not None:
        miss(draft, run, "buffer_overrun", "pool")
    elif any(each.kind == "upstream" for other in draft.waiting() for each in other.waiting_for):
        miss(draft, run, "buffer_overrun", "upstream")
    else:
        capped = draft.definition.max_running is not None and draft.record.unslotted > 0
        miss(draft, run, "buffer_overrun", "previous_run" if capped else "scheduler_delay")


def miss_expired(draft: Draft, run: Run, deadline: float) -> None:
    """Misses a start that was still in the buffer when its catchup window ended."""
    record, holder = draft.record, draft.holder
    cause: Cause
    if run.waiting_for and run.waiting_for[0].kind == "window":
        cause = "window"
    elif holder and run.policy != "allow_all":
        run = _behind(draft, run, holder)
        cause = _fault_of(draft, holder, run)
    elif run.was_deferred and record.pool_waiters is not None:
        cause = "pool"
    elif not run.was_deferred:
        cause = "scheduler_delay"
    elif record.freed_time >= deadline or (run.policy == "allow_all" and at_running_cap(draft)):
        cause = "previous_run"
    else:
        # The way was clear in time, but the news came late, or nobody was listening.
        cause = "scheduler_delay" if draft.context.listening_since > record.freed_time else "late_callback"
    run = draft.edit(run)
    run.current_try.expires_at = deadline
    miss(draft, run, "buffer_expired", cause)


def blame_late_callback(draft: Draft, run: Run, close_time: float) -> None:
    """Corrects the causes of the starts that were dropped behind a run, now that its times are known.

    Those after its end are the late completion's fault. Those while a silent worker had it are the job's.
    """
    for row in draft.prefetched.blocked.get(run.run_id, ()):
        dropped_at = row.current_try.expires_at if row.reason == "buffer_expired" else row.close_time
        was_blocked = row.attempt < 1 and row.reason in _BLOCKED_REASONS
        if not was_blocked or dropped_at is None:
            continue
        if dropped_at > close_time:
            draft.edit(row).cause = "late_callback"
        elif row.cause == "no_worker" and dropped_at > (began(run) or dropped_at):
            draft.edit(row).cause = "previous_run"


def fault_of_unsent(run: Run) -> Cause:
    """Returns whose fault it is that a run's start has not reached its work queue."""
    if run.waiting_for and run.waiting_for[0].kind == "window":
        return "window"
    if not run.current_try.publish_error:
        return "scheduler_delay"
    return "no_worker" if is_queue_missing(run.current_try.publish_error) else "broker"


def at_running_cap(draft: Draft) -> bool:
    cap = draft.definition.max_running
    return cap is not None and draft.record.unslotted >= cap


def _behind(draft: Draft, run: Run, holder: Run) -> Run:
    """Notes on both runs that one is dropped behind the other."""
    run, holder = draft.edit(run), draft.edit(holder)
    run.blocked_by = holder.run_id
    if holder.blocked_from is None or run.nominal_time < holder.blocked_from:
        holder.blocked_from = run.nominal_time
    holder.blocked_until = draft.now
    return run


def _fault_of(draft: Draft, holder: Run, run: Run) -> Cause:
    """Returns whose fault it is that the holder still has the slot."""
    if holder.state == "dispatching":
        if holder.current_try.publish_error:
            return fault_of_unsent(holder)
        if holder.buffered_time == run.buffered_time and not (holder.manual or run.manual):
            return "scheduler_delay"  # they met only because one catch-up brought both
    if holder.waits_for_pool and holder.buffered_time == run.buffered_time == draft.now and not run.manual:
        return "scheduler_delay"  # as above, and the pool has not yet had its say
    if is_held_up_by_pool(draft, holder, run):
        return "pool"
    current, dispatched = holder.current_try, holder.first_dispatch_time or holder.dispatch_time or 0.0
    was_due_in_outage = run.actual_time < draft.context.listening_since
    if (
        was_due_in_outage
        and current.number == 1
        and max(dispatched, current.grant_time or 0.0) > run.actual_time
    ):
        return "scheduler_delay"  # the outage kept the holder from beginning
    if holder.state == "queued" and draft.definition_of(holder).claims:
        return "no_worker"
    if draft.now - dispatched >= _HELD_UP_SECONDS:
        if holder.state == "dispatching" and current.number == 1:
            return "scheduler_delay"
        if (holder.state == "queued" or not was_taken(holder)) and not draft.record.completes_silently:
            return "no_worker"
    return _fault_of_late_holder(draft, holder, run) or "previous_run"


def _fault_of_late_holder(draft: Draft, holder: Run, run: Run) -> Cause | None:
    """Returns what made the holder begin late, if it has not yet run for as long as the interval."""
    current = holder.current_try
    if holder.manual or run.manual or current.number > 1 or current.start_time is None:
        return None
    if draft.now - current.start_time >= run.nominal_time - (run.previous_nominal_time or 0):
        return None
    waits: dict[Cause, float] = {
        "scheduler_delay": holder.buffered_time - holder.actual_time,
        "no_worker": (current.claim_time or current.start_time) - (current.sent_time or current.start_time),
    }
    cause = max(waits, key=waits.__getitem__)
    return cause if waits[cause] > max(_HELD_UP_SECONDS, draft.now - current.start_time) else None


def end_try(
    draft: Draft,
    run: Run,
    state: State,
    close_time: float,
    *,
    retryable: bool = True,
    retry_after: float | None = None,
) -> None:
    """Schedules a retry, or ends the run. Call `revisions.pause_after_failure` after it."""
    is_deleted, current = draft.record.status == "deleted", run.current_try
    may_retry = retryable and state in FAILED_STATES and run.stop is None and not is_deleted
    if is_deleted and state == "timed_out" and run.alive_time is None and current.start_time is None:
        # No worker ever reported on it, and nobody wants it any more.
        draft.edit(run).current_try.error = None
        skip_inactive(draft, run)
    elif may_retry and current.number < draft.definition_of(run).retry.tries:
        _await_retry(draft, run, state, close_time, retry_after or 0.0)
    else:
        end_run(draft, run, state, close_time)


def end_run(draft: Draft, run: Run, state: State, close_time: float, steps: Sequence[Run] = ()) -> None:
    """Closes a run with its last try's outcome, and announces a failure, which shows `steps`."""
    run = close(draft, run, state, close_time)
    if run.graph is not None and run.graph.step:
        return
    _remember_outcome(draft, run, close_time)
    if state in FAILED_STATES:
        announce_failure(draft, with_steps(run, steps) if steps else run)


def correct(draft: Draft, run: Run, state: State, close_time: float) -> None:
    """Gives a closed run another outcome. It recounts nothing. `run` is the draft's own copy."""
    run.state, run.close_time, run.reason, run.cause = state, close_time, None, None
    if run.step:
        return
    if state == "succeeded":
        note_success(draft, run, close_time)
    _remember_outcome(draft, run, close_time)


def _remember_outcome(draft: Draft, run: Run, close_time: float) -> None:
    """Keeps what the next start is told, by close time rather than by arrival."""
    record = draft.record
    if record.last_failed_run == run.run_id:
        record.last_failed_run, record.last_failure, record.last_failure_time = None, None, 0.0
    if run.state == "succeeded" and close_time >= record.last_result_time:
        record.last_result, record.last_result_time = run.current_try.result, close_time
    elif run.state in FAILED_STATES and close_time >= record.last_failure_time:
        if not record.last_failure_time:
            # A failure that corrects a row is not announced, so it must not pass for an older node's.
            record.notice_sequence = record.notice_sequence or 1
        record.last_failed_run, record.last_failure_time = run.run_id, close_time
        record.last_failure = run.current_try.error or run.state


def take_back_retry(draft: Draft, run: Run) -> ClosedTry:
    """Makes the last try the current one again, for a run whose retry will not be sent after all."""
    run = draft.edit(run)
    last, current = run.earlier_tries[-1], run.current_try
    run.earlier_tries = run.earlier_tries[:-1]
    current.number, current.sent_time, current.start_time = last.try_number, last.sent_time, last.start_time
    current.error, current.worker = last.error, last.worker
    current.completion_time = draft.now if last.completed else None
    return last


def keep_as_earlier_try(run: Run, state: State, close_time: float) -> None:
    """Adds the current try to the earlier ones. `run` is the draft's own copy."""
    current = run.current_try
    past = ClosedTry(
        try_number=current.number,
        state=state,
        close_time=close_time,
        sent_time=current.sent_time,
        start_time=current.start_time,
        completed=current.completion_time is not None,
        error=current.error and current.error[:_MAX_EARLIER_ERROR_CHARACTERS],
        worker=current.worker,
    )
    if current.claim is not None and current.start_time is None:
        run.claims_ahead = (*run.claims_ahead, current.claim)[:_MAX_EARLIER_TRIES]
    # The first try is always kept, since it shows when the run began.
    kept = run.earlier_tries
    run.earlier_tries = (*kept[:1], *kept[1:][2 - _MAX_EARLIER_TRIES :], past)


def _await_retry(draft: Draft, run: Run, state: State, close_time: float, least_seconds: float) -> None:
    retry = draft.definition_of(run).retry
    run = draft.move(run, "retrying")
    backoff = doubled(retry.backoff_seconds, run.current_try.number - 1, retry.max_backoff_seconds)
    keep_as_earlier_try(run, state, close_time)
    run.current_try = Try(run.current_try.number + 1, resend_time=draft.now + max(backoff, least_seconds))
