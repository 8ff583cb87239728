"""Decides whose fault a missed deadline is, by following what held the run up back to its root."""

import statistics
from collections.abc import Iterable, Mapping, Sequence
from typing import cast

from ...messages.amounts import format_duration
from ...messages.names import split_key
from ...messages.plain_words import cause_words, ending_words, reason_words
from ...messages.states import FAILED_STATES, STOPPED_STATES, Cause
from ..runs.model import Run
from ..runs.outcomes import fault_of_unsent
from ..runs.pickup import began, was_taken
from .alarms import CAUSE_EXPLANATIONS, PUT_LATE_EXPLANATION, local_time, name_of_job
from .ancestors import MIN_SAMPLES, Ancestor, Pipeline, is_pipeline
from .deadlines import Check
from .evidence import closed_by, is_withdrawn, started_by
from .latest_starts import Job
from .model import Blame, DeadlineRange, DeadlineRecord, Evidence
from .roots import NOTABLE_WAIT_SECONDS, Link

_EVENTS_HELD_UP = "workers' events were held up on their way to the scheduler"
# These say that no word has come from a worker.
_SILENT_CAUSES = ("no_worker", "job_slow", "previous_run")
_WAIT_WORDS: dict[Cause, str] = {
    "previous_run": "waited for an earlier run",
    "late_callback": "waited for an earlier run, whose completion reached the scheduler late",
    "scheduler_delay": "was not sent in time by the scheduler",
    "broker": "waited for the broker to accept its start",
}


def usual_duration(record: DeadlineRecord) -> float | None:
    """Returns how many seconds the schedule's recent successes took, once there are enough to tell."""
    return statistics.median(record.recent_seconds) if len(record.recent_seconds) >= MIN_SAMPLES else None


def blocker_ids(runs: Iterable[Sequence[Run]]) -> set[str]:
    """Returns the runs that `blame` needs in `Evidence.blockers`."""
    return {run.blocked_by for its in runs for run in its if run.was_deferred and run.blocked_by}


def _was_paused_by_a_failure(run: Run | None) -> bool:
    return run is not None and (run.reason, run.cause) == ("paused", "job_failed")


def explain_cause(cause: Cause, run: Run | None, step: str, limit: float) -> str:
    """Returns a violation's cause in words. One cause covers failures and stops, so the run says which."""
    if cause == "late_callback" and not (run and run.blocked_by):
        return _EVENTS_HELD_UP
    if cause in ("window", "upstream", "pool") and run is not None and (words := _obstacle_words(cause, run)):
        return f"it {words}"
    if cause != "job_failed":
        return CAUSE_EXPLANATIONS[cause]
    if run is None or _was_paused_by_a_failure(run):
        return "the schedule is paused because an earlier run failed"
    if closed_by(run, limit) and run.state in STOPPED_STATES:
        by = f" by {run.by.stopped_by}" if run.by and run.by.stopped_by else ""
        return f"it was stopped ({run.state}){by}"
    if closed_by(run, limit) and run.state in FAILED_STATES:
        return f"it {ending_words(run.state)}"
    if run.earlier_tries and run.earlier_tries[0].close_time <= limit:
        return f"its first try {ending_words(run.earlier_tries[0].state)}"
    return "that step failed" if step else CAUSE_EXPLANATIONS[cause]


def _obstacle_words(cause: Cause, run: Run) -> str | None:
    """Returns words on the window, the upstreams or the pool that held the run, if it has their names."""
    obstacles = (*run.waiting_for, *([run.waited_for] if run.waited_for else ()))
    names = list(dict.fromkeys(each.name for each in obstacles if each.kind == cause))
    if cause == "pool" and run.pool_request is not None:
        names = [run.pool_request.pool]
    if not names:
        return None
    verb = "was held by the maintenance" if cause == "window" else "waited for the"
    return f"{verb} {cause}{'s' * (len(names) > 1)} {', '.join(names[:5])}{' and others' * (len(names) > 5)}"


def blame(
    record: DeadlineRecord,
    deadline_range: DeadlineRange,
    evidence: Evidence,
    run: Run | None,
    check: Check,
    limit: float,
) -> Blame:
    """Returns the cause of a violation or of a risk, going by what had happened by `limit`."""
    definition, step = evidence.definitions[deadline_range.definition_revision], check.step
    if deadline_range.paused_on_failure or _was_paused_by_a_failure(run):
        return Blame("job_failed", explain_cause("job_failed", None, step, limit))
    if evidence.roots is not None and run is not None and is_pipeline(definition):
        pipeline = evidence.roots.outlooks.pipeline
        is_start = check.violation_type == "START_TIME_BREACH"
        target = pipeline.job_of(record.key, run.nominal_time, step, is_start=is_start)
        chain = evidence.roots.chain(target, limit)
        if (root := chain[-1].ancestor).job != Job(record.key, run.nominal_time) or (
            root.is_join and root.has_begun
        ):
            found = blame_root(pipeline, chain, target, limit)
            is_unknown = evidence.lacks_events and found.root_cause in _SILENT_CAUSES
            return Blame("late_callback", _EVENTS_HELD_UP) if is_unknown else found
    is_sent = definition.capabilities.is_sent
    cause = "scheduler_delay" if run is None else _Chain(record, evidence.blockers, limit).cause_of(run, step)
    is_late_at = run is not None and run.nominal_time in definition.times.at and _was_put_late(run, limit)
    if is_late_at and cause != "job_failed":
        return Blame("job_slow", PUT_LATE_EXPLANATION, put_late=True)
    # A start stays in the buffer until it is known whether the run before it has ended.
    awaits_word = (
        run is not None and run.state == "buffered" and max(run.buffered_time, run.actual_time) <= limit
    )
    if evidence.lacks_events and (awaits_word or cause in _SILENT_CAUSES):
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
    elif cause == "job_failed":
        why += _error_words(run)
    return Blame(cause, why)


def blame_root(pipeline: Pipeline, chain: Sequence[Link], target: Job, time: float) -> Blame:
    """Returns the cause for a job that this chain has held up. Beyond its own run, that is "upstream"."""
    root = chain[-1].ancestor
    cause, words = fault_of_root(pipeline, chain[-1], target.key, time)
    is_own = root.job[:2] == target[:2]
    if is_own and not root.job.step:
        return Blame(cause, f"it {words}")
    if is_own:
        subject = "it" if root.job == target else f'the step "{root.job.step}"'
        return Blame(cause, f"{subject} {words}", blocked_by=root.run_id, root_cause=cause)
    subject = name_of_job(root.job)
    if root.definition is not None:
        subject += f", due {local_time(root.job.nominal_time, root.definition.times.timezone)}"
    return Blame("upstream", f"it was held up by {subject}, which {words}", False, root.run_id, cause)


def fault_of_root(pipeline: Pipeline, link: Link, dependant_key: str, time: float) -> tuple[Cause, str]:
    """Returns what was wrong with a job itself by `time`, as a cause and as words to follow its name."""
    root, run = link.ancestor, link.ancestor.run
    # An error is for the namespace that it happened in.
    error_of = _error_words if split_key(dependant_key)[0] == split_key(root.job.key)[0] else lambda _: ""
    if root.definition is None:
        return "upstream", "does not exist"
    if run is None:
        return _fault_without_run(root, time)
    for each in (run, root.first_run):
        if (
            each
            and closed_by(each, time)
            and each.state != "succeeded"
            and (each is run or each.cause != "upstream")
        ):
            cause, words = _fault_of_ended(each)
            return cause, words + error_of(each) + ("" if each is run else ", and then had to be run again")
    if run.earlier_tries and run.earlier_tries[0].close_time <= time:
        return "job_failed", f"{ending_words(run.earlier_tries[0].state)} on its first try{error_of(run)}"
    waits = _Chain(DeadlineRecord(root.job.key), {}, time).waits(run, since=min(link.ready_time, time))
    # Its wait for upstreams is theirs, and so what is left of that is a wait for the slot.
    waits["previous_run"] = waits.get("previous_run", 0.0) + waits.pop("upstream", 0.0)
    cause, usual = max(reversed(waits), key=waits.__getitem__), pipeline.usual(root.job)
    if (
        not root.is_join
        and (start := run.current_try.start_time or pipeline.running_since(root.job))
        and start <= time
    ):
        overrun = min(time, run.close_time or time) - start - (usual.seconds if usual else 0.0)
        if waits[cause] < max(overrun, NOTABLE_WAIT_SECONDS):
            takes = f" (it usually takes {format_duration(usual.seconds)})" if usual else ""
            return "job_slow", f"was too slow{takes}"
    if cause == "no_worker":
        if not root.definition.capabilities.is_sent:
            return cause, "is started elsewhere, and had not reported in time"
        return cause, f"waited for a worker from the queue {root.definition.queue}"
    return cause, _obstacle_words(cause, run) or _WAIT_WORDS.get(cause) or f"waited for {cause_words(cause)}"


def _fault_without_run(root: Ancestor, time: float) -> tuple[Cause, str]:
    if root.is_paused:
        return "upstream", "is paused"
    if root.status == "failed":
        return "upstream", "has no run for that time"
    if root.due_time + NOTABLE_WAIT_SECONDS > time:
        return "job_slow", "is due too late for the time that the work usually takes"
    return "scheduler_delay", "had no run yet; the scheduler was down or behind"


def _fault_of_ended(run: Run) -> tuple[Cause, str]:
    if run.reason is None:
        return "job_failed", ending_words(run.state)
    return run.cause or "upstream", f"was {run.state} ({reason_words(run.reason)})"


def _error_words(run: Run) -> str:
    error = run.current_try.error or (run.earlier_tries and run.earlier_tries[-1].error)
    return f" ({' '.join(error[:200].split())})" if error else ""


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
        was_held = run.was_deferred or run.waited_for or run.waiting_for
        if was_held and (run.attempt < 1 or run.desired_time > limit):
            return self._root(run)
        return "scheduler_delay"

    def _began_too_late(self, run: Run) -> bool:
        """Says whether the run's waits, rather than its job, used up the time."""
        waited = sum(self.waits(run).values())
        allowed = self._limit - run.actual_time
        needed = usual_duration(self._record)
        if waited < NOTABLE_WAIT_SECONDS:
            return False
        return waited > allowed / 2 if needed is None else needed <= allowed < needed + waited

    def waits(self, run: Run, since: float = 0.0) -> dict[Cause, float]:
        """Returns how long each party had held the run up by the deadline, leaving out all before `since`."""
        current = run.current_try
        start_time = run.earlier_tries[0].start_time if run.earlier_tries else current.start_time
        sent = _first_sent_time(run)
        taken = start_time or (sent if was_taken(run) else self._limit)
        claimed = None if run.earlier_tries else current.claim_time
        ends: list[tuple[Cause, float]] = [
            ("scheduler_delay", run.buffered_time),
            *_waits_at_gate(run, run.desired_time if run.attempt >= 1 else self._limit),
            (fault_of_unsent(run), min(sent, taken)),
            ("no_worker", claimed or taken),
            # A worker does not begin until its claim is answered.
            ("scheduler_delay", max(taken, current.grant_time or 0.0) if claimed else 0.0),
        ]
        waits: dict[Cause, float] = {}
        time = max(run.actual_time, since)
        for cause, end in ends:
            waited = max(0.0, min(end, self._limit) - time)
            waits[cause], time = waits.get(cause, 0.0) + waited, time + waited
        return waits

    def _longest_wait(self, run: Run) -> Cause:
        waits = self.waits(run)
        return max(reversed(waits), key=waits.__getitem__)

    def _root(self, run: Run) -> Cause:
        """Returns the cause of the run's longest wait. A quick job is not blamed for its backlog."""
        cause, blocker = self._longest_wait(run), self._blockers.get(run.blocked_by or "")
        if cause != "previous_run" or blocker is None or blocker.manual:
            return cause
        ran = min(blocker.close_time or self._limit, self._limit) - (began(blocker) or self._limit)
        if not was_taken(blocker) and self._record.reports_starts:
            ran = 0.0
        if ran >= min(run.nominal_time - (run.previous_nominal_time or 0), sum(self.waits(blocker).values())):
            return cause
        cause = self._longest_wait(blocker)
        time, inherited = self._record.last_violation or (0, cause)
        is_in_backlog = cause == "previous_run" and time >= (run.previous_nominal_time or 0)
        return cast(Cause, inherited) if is_in_backlog and not inherited.startswith("job_") else cause


def _waits_at_gate(run: Run, end: float) -> list[tuple[Cause, float]]:
    """Returns what held a start at the gate, in order, each with the time until which it did."""
    if run.waited_for is None and not run.waiting_for:
        return [("previous_run", end)]
    request, kind = run.pool_request, run.waited_for.kind if run.waited_for else "slot"
    first: Cause = "window" if kind == "window" else "upstream" if kind == "upstream" else "previous_run"
    was_called_back = run.attempt < 1 and bool(run.waiting_for) and not run.waits_for_pool
    if request is not None and request.try_number == 1 and not was_called_back:
        return [(first, request.since), ("pool", end)]
    if run.attempt < 1 and not run.waiting_for:
        return [(first, run.desired_time), ("previous_run", end)]  # it now queues for the slot
    return [("pool" if kind == "pool" else first, end)]


def _first_sent_time(run: Run) -> float:
    sent_time = run.earlier_tries[0].sent_time if run.earlier_tries else run.current_try.sent_time
    return float("inf") if sent_time is None else sent_time
