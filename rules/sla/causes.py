"""Decides whose fault a missed deadline is, by following what held the run up back to its root."""

import statistics
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, cast

from ...messages.plain_words import ending_words, reason_words
from ...messages.states import FAILED_STATES, STOPPED_STATES, Cause
from ..runs.model import Run
from ..runs.outcomes import fault_of_unsent
from ..runs.pickup import began, was_taken
from .alarms import CAUSE_EXPLANATIONS, PUT_LATE_EXPLANATION
from .evidence import closed_by, is_withdrawn, started_by
from .model import DeadlineRange, DeadlineRecord, Evidence

_EVENTS_HELD_UP = "workers' events were held up on their way to the scheduler"
_MIN_SAMPLES = 3
# A shorter wait is the ordinary cost of getting a start to its worker.
_NOTABLE_WAIT_SECONDS = 1.0


class Blame(NamedTuple):
    cause: Cause
    why: str  # the same in words, for a notice
    put_late: bool = False


def usual_duration(record: DeadlineRecord) -> float | None:
    """Returns how many seconds the schedule's recent successes took, once there are enough to tell."""
    return statistics.median(record.recent_seconds) if len(record.recent_seconds) >= _MIN_SAMPLES else None


def blocker_ids(runs: Iterable[Sequence[Run]]) -> set[str]:
    """Returns the runs that `blame` needs in `Evidence.blockers`."""
    return {run.blocked_by for its in runs for run in its if run.was_deferred and run.blocked_by}


def _was_paused_by_a_failure(run: Run | None) -> bool:
    return run is not None and (run.reason, run.cause) == ("paused", "job_failed")


def explain_cause(cause: Cause, run: Run | None, step: str, limit: float) -> str:
    """Returns a violation's cause in words. One cause covers failures and stops, so the run says which."""
    if cause == "late_callback" and not (run and run.blocked_by):
        return _EVENTS_HELD_UP
    if cause != "job_failed":
        return CAUSE_EXPLANATIONS[cause]
    if run is None or _was_paused_by_a_failure(run):
        return "the schedule is paused because an earlier run failed"
    if closed_by(run, limit) and run.state in STOPPED_STATES:
        return f"it was stopped ({run.state})"
    if closed_by(run, limit) and run.state in FAILED_STATES:
        return f"it {ending_words(run.state)}"
    if run.earlier_tries and run.earlier_tries[0].close_time <= limit:
        return f"its first try {ending_words(run.earlier_tries[0].state)}"
    return "that step failed" if step else CAUSE_EXPLANATIONS[cause]


def blame(
    record: DeadlineRecord,
    deadline_range: DeadlineRange,
    evidence: Evidence,
    run: Run | None,
    step: str,
    limit: float,
) -> Blame:
    """Returns the cause of a violation or of a risk."""
    definition = evidence.definitions[deadline_range.definition_revision]
    if deadline_range.paused_on_failure or _was_paused_by_a_failure(run):
        return Blame("job_failed", explain_cause("job_failed", None, step, limit))
    is_sent = definition.capabilities.is_sent
    cause = "scheduler_delay" if run is None else _Chain(record, evidence.blockers, limit).cause_of(run, step)
    is_late_at = run is not None and run.nominal_time in definition.times.at and _was_put_late(run, limit)
    if is_late_at and cause != "job_failed":
        return Blame("job_slow", PUT_LATE_EXPLANATION, put_late=True)
    # A start stays in the buffer until it is known whether the run before it has ended.
    awaits_word = (
        run is not None and run.state == "buffered" and max(run.buffered_time, run.actual_time) <= limit
    )
    if evidence.lacks_events and (awaits_word or cause in ("no_worker", "job_slow", "previous_run")):
        return Blame("late_callback", _EVENTS_HELD_UP)
    has_started = run is not None and started_by(run, limit)
    if not is_sent and cause in ("scheduler_delay", "no_worker"):
        if has_started:
            return Blame("job_slow", CAUSE_EXPLANATIONS["job_slow"])
        return Blame("no_worker", "the job, which is started elsewhere, has not reported")
    if run is None:
        jitter = ", or its jitter outlasts the deadline" if definition.jitter_seconds else ""
        return Blame(cause, f"no run had been created; the scheduler was down or behind{jitter}")
    why = explain_cause(cause, run, step, limit)
    if cause == "no_worker":
        was_blocked = run.blocked_by is not None and (run.attempt < 1 or run.desired_time > limit)
        why = "no worker reported taking the run before it" if was_blocked else why
        why = f"{'it waited for a worker' if has_started else why} from the queue {definition.queue}"
    if run.reason is not None and not is_withdrawn(run):
        why = f"it was {run.state} ({reason_words(run.reason)}), as {why}"
    elif has_started and cause not in ("job_slow", "job_failed"):
        why = f"it started too late for that, as {why}"
    elif cause == "scheduler_delay" and run.actual_time > limit:
        why = "its jitter held it until after the deadline"
    elif cause == "job_slow" and step and run.state == "succeeded" and step not in run.steps:
        why = "the run succeeded without reporting this step"
    elif cause == "job_failed" and (
        error := run.current_try.error or (run.earlier_tries and run.earlier_tries[-1].error)
    ):
        why += f" ({' '.join(error[:200].split())})"
    return Blame(cause, why)


def _was_put_late(run: Run, limit: float) -> bool:
    """Says whether the put of an `at`, which is then its actual time, left it less than half its time."""
    is_put_time = run.actual_time == run.buffered_time
    return is_put_time and run.actual_time - run.nominal_time > max(0.0, limit - run.actual_time)


class _Chain:
    """Follows the waits of one run, as they stood when its deadline passed."""

    def __init__(self, record: DeadlineRecord, blockers: Mapping[str, Run], limit: float) -> None:
        self._record = record
        self._blockers = blockers
        self._limit = limit

    def cause_of(self, run: Run, step: str) -> Cause:
        limit, has_ended = self._limit, closed_by(run, self._limit)
        if started_by(run, limit):
            failure_times = [past.close_time for past in run.earlier_tries[:1]]
            if (times := run.steps.get(step)) and times.failure_time is not None:
                failure_times.append(times.failure_time)
            if any(time <= limit for time in failure_times) or (has_ended and run.state != "succeeded"):
                return "job_failed"
            cause = self._root(run) if not has_ended and self._began_too_late(run) else "job_slow"
            return "job_slow" if cause == "previous_run" else cause
        if run.buffered_time > limit:
            return "scheduler_delay"
        if run.cause is not None:
            return run.cause
        never_sent = run.state in FAILED_STATES and run.current_try.sent_time is None
        if has_ended and (run.state in STOPPED_STATES or never_sent):
            return "job_failed"
        if _first_sent_time(run) <= limit:
            return self._root(run)
        if run.current_try.publish_error:
            return fault_of_unsent(run)
        if run.was_deferred and (run.attempt < 1 or run.desired_time > limit):
            return self._root(run)
        return "scheduler_delay"

    def _began_too_late(self, run: Run) -> bool:
        """Says whether the run's waits, rather than its job, used up the time."""
        waited = sum(self._waits(run).values())
        allowed = self._limit - run.actual_time
        needed = usual_duration(self._record)
        if waited < _NOTABLE_WAIT_SECONDS:
            return False
        return waited > allowed / 2 if needed is None else needed <= allowed < needed + waited

    def _waits(self, run: Run) -> dict[Cause, float]:
        """Returns how long each party had held the run up by the deadline."""
        current = run.current_try
        start_time = run.earlier_tries[0].start_time if run.earlier_tries else current.start_time
        sent = _first_sent_time(run)
        taken = start_time or (sent if was_taken(run) else self._limit)
        claimed = None if run.earlier_tries else current.claim_time
        ends: list[tuple[Cause, float]] = [
            ("scheduler_delay", run.buffered_time),
            ("previous_run", run.desired_time if run.attempt >= 1 else self._limit),
            (fault_of_unsent(run), min(sent, taken)),
            ("no_worker", claimed or taken),
            # A worker does not begin until its claim is answered.
            ("scheduler_delay", max(taken, current.grant_time or 0.0) if claimed else 0.0),
        ]
        waits: dict[Cause, float] = {}
        time = run.actual_time
        for cause, end in ends:
            waited = max(0.0, min(end, self._limit) - time)
            waits[cause], time = waits.get(cause, 0.0) + waited, time + waited
        return waits

    def _longest_wait(self, run: Run) -> Cause:
        waits = self._waits(run)
        return max(reversed(waits), key=waits.__getitem__)

    def _root(self, run: Run) -> Cause:
        """Returns the cause of the run's longest wait. A quick job is not blamed for its backlog."""
        cause, blocker = self._longest_wait(run), self._blockers.get(run.blocked_by or "")
        if cause != "previous_run" or blocker is None or blocker.manual:
            return cause
        ran = min(blocker.close_time or self._limit, self._limit) - (began(blocker) or self._limit)
        if not was_taken(blocker) and self._record.reports_starts:
            ran = 0.0
        if ran >= min(
            run.nominal_time - (run.previous_nominal_time or 0), sum(self._waits(blocker).values())
        ):
            return cause
        cause = self._longest_wait(blocker)
        time, inherited = self._record.last_violation or (0, cause)
        is_in_backlog = cause == "previous_run" and time >= (run.previous_nominal_time or 0)
        return cast(Cause, inherited) if is_in_backlog and not inherited.startswith("job_") else cause


def _first_sent_time(run: Run) -> float:
    sent_time = run.earlier_tries[0].sent_time if run.earlier_tries else run.current_try.sent_time
    return float("inf") if sent_time is None else sent_time
