"""Reads from a nominal time's runs when a thing happened, and whose fault it is if that was too late."""

from collections.abc import Iterator, Sequence

from ...messages.definition import Definition
from ...messages.plain_words import ending_words, reason_words
from ...messages.states import FAILED_STATES, STOPPED_STATES, Cause
from ...messages.violations import ViolationType
from ..runs.model import Run
from ..runs.outcomes import fault_of_unsent
from .alarms import CAUSE_EXPLANATIONS
from .model import DeadlineRange


def happened_time(runs: Sequence[Run], step: str, violation_type: ViolationType) -> float | None:
    """Returns the earliest start or success of the run or of its step, in any try or backfill."""
    is_start = violation_type == "START_TIME_BREACH"
    times = (time for run in runs if not _ran_ahead(run) for time in _times(run, step, is_start))
    return min((time for time in times if time is not None), default=None)


def _ran_ahead(run: Run) -> bool:
    """Says whether a backfill sent the run before its time had come, as the first release's could."""
    return run.from_backfill and (run.first_dispatch_time or run.dispatch_time or 0.0) < run.nominal_time


def _times(run: Run, step: str, is_start: bool) -> Iterator[float | None]:
    if step:
        if times := run.steps.get(step):
            yield times.success_time
            if is_start:
                yield from (times.start_time, times.failure_time)
    elif is_start:
        # Any word from a worker proves a start no later than itself.
        yield from (run.current_try.start_time, run.alive_time)
        for past in run.earlier_tries:
            yield past.start_time
    else:
        yield run.close_time if run.state == "succeeded" else None
        yield from (past.close_time for past in run.earlier_tries if past.state == "succeeded")


def automatic_run(runs: Sequence[Run]) -> Run | None:
    return next((run for run in runs if not run.manual), None)


def is_withdrawn(run: Run) -> bool:
    """Says whether a person or the schedule's own limit dropped the run. A pause on failure is neither."""
    return run.reason in ("paused", "deleted", "exhausted", "recovered") and run.cause is None


def is_excused(run: Run | None, limit: float, deleted_time: float | None) -> bool:
    """Says whether the run was withdrawn, or its schedule deleted before a worker began it, by `limit`.

    Neither undoes a deadline that had passed, however late that is judged.
    """
    if run is None:
        return False
    if is_withdrawn(run) and _closed_by(run, limit):
        return True
    if deleted_time is None or deleted_time > limit:
        return False
    return not (_started_by(run, deleted_time) or _closed_by(run, deleted_time))


def could_have_met(runs: Sequence[Run], limit: float, deleted_time: float | None) -> bool:
    """Says whether a time needs its own verdict: it is excused, or a run existed in time and was sent."""
    return any(
        is_excused(run, limit, deleted_time) or (run.attempt >= 1 and existed_by(run, limit)) for run in runs
    )


def existed_by(run: Run, limit: float) -> bool:
    """Says whether the run had a row by `limit`, or had begun without one, as a watched job can."""
    return run.buffered_time <= limit or _started_by(run, limit)


def _started_by(run: Run, limit: float) -> bool:
    return any(time is not None and time <= limit for time in _times(run, "", is_start=True))


def _closed_by(run: Run, limit: float) -> bool:
    return run.close_time is not None and run.close_time <= limit


def _cause_of(run: Run, step: str, limit: float) -> Cause:
    """Returns the cause of a violation, going by where the run was when the deadline passed."""
    has_ended = _closed_by(run, limit)
    if _started_by(run, limit):
        failure_times = [past.close_time for past in run.earlier_tries[:1]]
        if (times := run.steps.get(step)) and times.failure_time is not None:
            failure_times.append(times.failure_time)
        has_failed = any(time <= limit for time in failure_times) or (has_ended and run.state != "succeeded")
        return "job_failed" if has_failed else "job_slow"
    if run.buffered_time > limit:
        return "scheduler_delay"
    if run.cause is not None:
        return run.cause
    never_sent = run.state in FAILED_STATES and run.current_try.sent_time is None
    if has_ended and (run.state in STOPPED_STATES or never_sent):
        return "job_failed"
    sent_time = run.earlier_tries[0].sent_time if run.earlier_tries else run.current_try.sent_time
    if sent_time is not None and sent_time <= limit:
        return "no_worker"
    if run.current_try.publish_error:
        return fault_of_unsent(run)
    if run.was_deferred and (run.attempt < 1 or run.desired_time > limit):
        return "previous_run"
    return "scheduler_delay"


def _was_paused_by_a_failure(run: Run | None) -> bool:
    return run is not None and (run.reason, run.cause) == ("paused", "job_failed")


def explain_cause(cause: Cause, run: Run | None, step: str, limit: float) -> str:
    """Returns a violation's cause in words. One cause covers failures and stops, so the run says which."""
    if cause != "job_failed":
        return CAUSE_EXPLANATIONS[cause]
    if run is None or _was_paused_by_a_failure(run):
        return "the schedule is paused because an earlier run failed"
    if _closed_by(run, limit) and run.state in STOPPED_STATES:
        return f"it was stopped ({run.state})"
    if _closed_by(run, limit) and run.state in FAILED_STATES:
        return f"it {ending_words(run.state)}"
    if run.earlier_tries and run.earlier_tries[0].close_time <= limit:
        return f"its first try {ending_words(run.earlier_tries[0].state)}"
    return "that step failed" if step else CAUSE_EXPLANATIONS[cause]


def blame(
    deadline_range: DeadlineRange, definition: Definition, run: Run | None, step: str, limit: float
) -> tuple[Cause, str]:
    """Returns the cause of a violation or of a risk, and the same in words for a notice."""
    if deadline_range.paused_on_failure or _was_paused_by_a_failure(run):
        return "job_failed", explain_cause("job_failed", None, step, limit)
    cause = "scheduler_delay" if run is None else _cause_of(run, step, limit)
    if not definition.capabilities.is_sent and cause in ("scheduler_delay", "no_worker"):
        return "no_worker", "the job, which is started elsewhere, has not reported"
    if run is None:
        jitter = ", or its jitter outlasts the deadline" if definition.jitter_seconds else ""
        return cause, f"no run had been created; the scheduler was down or behind{jitter}"
    why = explain_cause(cause, run, step, limit)
    if run.reason is not None and not is_withdrawn(run):
        why = f"it was {run.state} ({reason_words(run.reason)}), as {why}"
    elif cause == "scheduler_delay" and run.actual_time > limit:
        why = "its jitter, or an `at` that was put late, held it until after the deadline"
    elif cause == "job_slow" and step and run.state == "succeeded" and step not in run.steps:
        why = "the run succeeded without reporting this step"
    elif cause == "no_worker":
        why += f" from the queue {definition.queue}"
    elif cause == "job_failed" and (
        error := run.current_try.error or (run.earlier_tries and run.earlier_tries[-1].error)
    ):
        why += f" ({' '.join(error[:200].split())})"
    return cause, why
