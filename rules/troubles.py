"""Decides what stands against a schedule, however old it is: a failure, a miss, a violation or a pause."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise, takewhile
from typing import Literal, NamedTuple

from ..messages.definition import Definition
from ..messages.names import parse_run_id
from ..messages.states import FAILED_STATES, Cause
from .runs.model import Revision, Run, ScheduleRecord
from .runs.outcomes import fault_of_unsent
from .runs.pickup import was_taken
from .sla.model import StoredViolation
from .times import timetable

Kind = Literal["failed", "missed", "breached", "paused"]

KIND_OF_STATE: dict[str, Kind] = {"missed": "missed", **dict.fromkeys(FAILED_STATES, "failed")}
SLOW_JOB_CAUSES = ("job_slow", "previous_run")


class Trouble(NamedTuple):
    """One kind of trouble of one schedule. All but `since` describe the last time that it happened."""

    kind: Kind
    since: float
    time: float
    nominal_time: int = 0
    run_id: str | None = None
    outcome: str = ""  # a failed run's state, or a missed one's reason
    cause: Cause | None = None


class History(NamedTuple):
    """What the store holds of one schedule. Each list is newest first, and may be cut short or pruned."""

    record: ScheduleRecord
    definition: Definition
    runs: Sequence[Run]
    violations: Sequence[StoredViolation]
    revisions: Sequence[Revision]
    noted: Sequence[Trouble]  # as they were written when they happened; they may be over


def trouble_of_run(record: ScheduleRecord, run: Run) -> Trouble:
    """Returns the trouble that a failed or missed run is."""
    time, cause = run.close_time or 0.0, run.cause
    if run.state == "timed_out" and not was_taken(run):
        is_unsent = run.current_try.sent_time is None and run.current_try.publish_error is not None
        cause = (
            fault_of_unsent(run) if is_unsent else "job_failed" if record.completes_silently else "no_worker"
        )
    elif run.state != "missed":
        cause = "job_failed"
    nominal_time = run.last_nominal_time or run.nominal_time
    return Trouble(
        KIND_OF_STATE[run.state], time, time, nominal_time, run.run_id, run.reason or run.state, cause
    )


def trouble_of_violation(violation: StoredViolation) -> Trouble:
    nominal_time = violation.last_nominal_time or violation.nominal_time
    # A late end belongs to the trouble, so that it does not pass for a later success once its row is pruned.
    end_time = violation.happened_time if violation.violation_type == "END_TIME_BREACH" else None
    time = max(violation.detected_time, end_time or 0.0)
    return Trouble("breached", violation.limit, time, nominal_time, violation.run_id, "", violation.cause)


def standing_troubles(history: History) -> list[Trouble]:
    """Returns the troubles that no success, skip, resume or delete has ended."""
    if history.record.status == "deleted":
        return []
    # A name that is put again starts afresh.
    put_time = next((each.time for each in history.revisions if each.status == "deleted"), 0.0)
    mended_time = max(put_time, history.record.excused_until, last_success_time(history.record, history.runs))
    found = (
        _latest(_failures(history), "failed", mended_time),
        _latest(_bad_runs(history), "missed", mended_time),
        _violation(history, put_time),
        _pause(history),
    )
    return [trouble for trouble in found if trouble is not None]


def last_success_time(record: ScheduleRecord, runs: Iterable[Run]) -> float:
    """Returns when a run last succeeded, or was sent if that is all that it can do. It is 0 for never."""
    return max([record.last_result_time, *(run.close_time or 0.0 for run in runs if run.state == "sent")])


def is_over(trouble: Trouble, record: ScheduleRecord) -> bool | None:
    """Says whether a noted trouble is over, or returns None if that takes the schedule's whole history."""
    if record.status == "deleted":
        return True
    if trouble.kind == "paused":
        return not record.paused
    if trouble.kind != "breached" and max(record.last_result_time, record.excused_until) >= trouble.time:
        return True
    return None if record.last_result_time >= trouble.nominal_time else False


def _bad_runs(history: History) -> Iterator[Trouble]:
    yield from (trouble_of_run(history.record, run) for run in history.runs if run.state in KIND_OF_STATE)
    states = {run.run_id: run.state for run in history.runs}
    for noted in history.noted:
        # A late completion may have corrected the run.
        if noted.run_id not in states or KIND_OF_STATE.get(states[noted.run_id]) == noted.kind:
            yield noted


def _failures(history: History) -> Iterator[Trouble]:
    yield from _bad_runs(history)
    # Of a failure that an older release has pruned, the schedule's record is all that is left.
    record = history.record
    if run := parse_run_id(record.last_failed_run or ""):
        time = record.last_failure_time
        yield Trouble("failed", time, time, run.nominal_time, record.last_failed_run, "failed", "job_failed")


def _latest(troubles: Iterable[Trouble], kind: Kind, mended_time: float) -> Trouble | None:
    standing = [each for each in troubles if each.kind == kind and each.time > mended_time]
    if not standing:
        return None
    since = min(each.since if each.since > mended_time else each.time for each in standing)
    return max(standing, key=lambda each: each.time)._replace(since=since)


def _violation(history: History, put_time: float) -> Trouble | None:
    """Returns the last violation, unless a later run has succeeded or its own has shown that it is mended."""
    violations = [v for v in history.violations if v.retracted_time is None and v.detected_time > put_time]
    noted = next((each for each in history.noted if each.kind == "breached" and each.time > put_time), None)
    if violations:
        last = trouble_of_violation(violations[0])
    elif noted and not history.violations:
        last = noted
    else:
        return None
    streak = _unbroken(history.definition, violations)
    is_cut_short = noted is not None and len(streak) == len(history.violations)
    since = min([each.limit for each in streak] + ([noted.since] if noted and is_cut_short else []))

    runs, success_time = history.runs, history.record.last_result_time
    successes = [run.nominal_time for run in runs if run.state in ("succeeded", "sent")]
    if any(time > last.nominal_time for time in successes):
        return None
    own_time = max(
        (v.happened_time or 0.0 for v in streak if v.violation_type == "END_TIME_BREACH"), default=0
    )
    is_in_sight = any(run.nominal_time <= last.nominal_time for run in runs)
    if not is_in_sight and success_time > max(last.time, own_time):
        return None
    # A late success shows that the workers or the system are back, but not that the job is quick enough.
    is_made_good = last.nominal_time in successes or (not is_in_sight and success_time > last.nominal_time)
    is_slow = last.cause in SLOW_JOB_CAUSES and not any(each.put_late for each in streak[:1])
    has_recurred = any((v.happened_time or last.time) < last.nominal_time for v in streak)
    return None if is_made_good and not (is_slow or has_recurred) else last._replace(since=since)


def _unbroken(definition: Definition, violations: list[StoredViolation]) -> list[StoredViolation]:
    """Returns the newest violations, as far back as every due time has one."""
    table = timetable(definition.times)
    for count, (later, earlier) in enumerate(pairwise(violations), start=1):
        if (table.previous_before(later.nominal_time) or 0) > (
            earlier.last_nominal_time or earlier.nominal_time
        ):
            return violations[:count]
    return violations


def _pause(history: History) -> Trouble | None:
    # An edit during a pause begins a revision, but no new pause.
    paused = list(takewhile(lambda revision: revision.paused, history.revisions))
    return Trouble("paused", paused[-1].time, paused[0].time) if history.record.paused and paused else None
