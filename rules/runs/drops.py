"""Closing a start that will not run, with its reason and whose fault that is."""

from ...messages.celery_tasks import is_queue_missing
from ...messages.states import Cause, MissReason, Reason, SkipReason, State
from .draft import Draft
from .model import Run
from .notices import announce_miss

_INACTIVE_REASONS: dict[str, SkipReason] = {
    "paused": "paused",
    "paused_on_failure": "paused",
    "exhausted": "exhausted",
    "deleted": "deleted",
}
# A start that waited behind a run and was then withdrawn, as by a pause, was not dropped for that run.
_BLOCKED_REASONS = ("overlap", "replaced", "buffer_expired", "buffer_overrun")


def close(
    draft: Draft,
    run: Run,
    state: State,
    close_time: float,
    reason: Reason | None = None,
    cause: Cause | None = None,
) -> Run:
    """Every run ends here, once, and gives up whatever it held."""
    record = draft.record
    if run.attempt >= 1:
        if run.policy == "allow_all":
            record.unslotted -= 1
        else:
            record.holder, record.last_holder = None, run.run_id
        record.freed_time = close_time
    run = draft.move(run, state)
    run.close_time, run.reason, run.cause = close_time, reason, cause
    run.current_try.resend_time = run.current_try.heard_time = run.current_try.grant_time = None
    draft.measure("runs", run.count, state, reason or "")
    return run


def skip(draft: Draft, run: Run, reason: SkipReason, cause: Cause | None = None) -> Run:
    return close(draft, run, "skipped", draft.now, reason, cause)


def skip_inactive(draft: Draft, run: Run) -> None:
    status = draft.record.status
    skip(draft, run, _INACTIVE_REASONS[status], "job_failed" if status == "paused_on_failure" else None)


def skip_overlapping(draft: Draft, run: Run, holder: Run) -> None:
    run = _behind(draft, run, holder)
    skip(draft, run, "overlap", _fault_of(draft, holder, run))
    draft.record.overlap_skipped += run.count
    draft.measure("overlap_skipped", run.count, f"SCHEDULE_OVERLAP_POLICY_{run.policy.upper()}")
    if holder.from_backfill and not run.manual:
        draft.measure("skipped_for_backfill", run.count)


def skip_replaced(draft: Draft, run: Run) -> None:
    if holder := draft.holder:
        skip(draft, _behind(draft, run, holder), "replaced", "previous_run")
    else:
        skip(draft, run, "replaced", "previous_run" if run.was_deferred else "scheduler_delay")


def miss(draft: Draft, run: Run, reason: MissReason, cause: Cause) -> None:
    run = close(draft, run, "missed", draft.now, reason, cause)
    announce_miss(draft, run)
    if reason == "buffer_overrun":
        draft.record.buffer_dropped += run.count
        draft.measure("buffer_overruns", run.count)
    elif reason != "not_picked_up" and draft.record.status == "active":
        draft.record.missed_catchup_window += run.count
        behind_a_run = "true" if run.was_deferred or draft.record.holder else "false"
        draft.measure(
            "missed_catchup_window", run.count, reason, "" if reason == "not_buffered" else behind_a_run
        )


def miss_overrun(draft: Draft, run: Run) -> None:
    if holder := draft.holder:
        miss(draft, _behind(draft, run, holder), "buffer_overrun", _fault_of(draft, holder, run))
    else:
        capped = draft.definition.max_running is not None and draft.record.unslotted > 0
        miss(draft, run, "buffer_overrun", "previous_run" if capped else "scheduler_delay")


def miss_expired(draft: Draft, run: Run, deadline: float) -> None:
    """A start that was still waiting at its deadline."""
    record, holder = draft.record, draft.holder
    cause: Cause
    if holder and run.policy != "allow_all":
        run = _behind(draft, run, holder)
        cause = _fault_of(draft, holder, run)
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
    """The starts dropped behind a run after it had really finished were not that run's fault."""
    for row in draft.prefetched.blocked.get(run.run_id, ()):
        dropped_at = row.current_try.expires_at if row.reason == "buffer_expired" else row.close_time
        was_blocked = row.attempt < 1 and row.reason in _BLOCKED_REASONS
        if was_blocked and dropped_at is not None and dropped_at > close_time:
            draft.edit(row).cause = "late_callback"


def fault_of_unsent(run: Run) -> Cause:
    if not run.current_try.publish_error:
        return "scheduler_delay"
    return "no_worker" if is_queue_missing(run.current_try.publish_error) else "broker"


def at_running_cap(draft: Draft) -> bool:
    cap = draft.definition.max_running
    return cap is not None and draft.record.unslotted >= cap


def _behind(draft: Draft, run: Run, holder: Run) -> Run:
    run, holder = draft.edit(run), draft.edit(holder)
    run.blocked_by = holder.run_id
    if holder.blocked_from is None or run.nominal_time < holder.blocked_from:
        holder.blocked_from = run.nominal_time
    holder.blocked_until = draft.now
    return run


def _fault_of(draft: Draft, holder: Run, run: Run) -> Cause:
    if holder.state == "dispatching":
        if holder.current_try.publish_error:
            return fault_of_unsent(holder)
        if holder.buffered_time == run.buffered_time and not (holder.manual or run.manual):
            return "scheduler_delay"  # they met only because one catch-up brought both
    if holder.state == "queued" and draft.definition_of(holder).claims:
        return "no_worker"
    return "previous_run"
