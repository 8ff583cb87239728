"""Finds runs that stay open too long, have failed, were missed or were late, and pauses that last."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import cast

from ....messages.amounts import counted, format_duration
from ....messages.diagnoses import Fault, FindingCode
from ....messages.events import WORKER_STOPPED
from ....messages.plain_words import cause_words, ending_words, reason_words
from ....messages.states import STOPPED_STATES, Cause, Reason
from ....rules.runs.model import Run
from ....rules.sla.model import StoredViolation
from ....rules.troubles import (
    KIND_OF_STATE,
    SLOW_JOB_CAUSES,
    Kind,
    Trouble,
    trouble_of_run,
    trouble_of_violation,
)
from ..run_times import duration
from ..wording import excerpt
from .cases import Case, Period, Symptom, due_times, fault_of
from .system_symptoms import may_have_finished

LONG_PAUSE_SECONDS = 86_400.0
# A run is open too long at this many times the longest of its recent successes.
_TOO_LONG_FACTOR = 5
_LEAST_TOO_LONG_SECONDS = 30.0
_TOO_LONG_WITHOUT_HISTORY_SECONDS = 3_600.0
_STOP_PATIENCE_SECONDS = 60.0
_CODES: dict[Kind, FindingCode] = {"failed": "failing_runs", "missed": "missed_runs"}


def job_symptoms(case: Case) -> Iterator[Symptom]:
    for run in case.open_runs:
        if detail := open_too_long(case, run):
            age = duration(run, case.now)
            yield Symptom("run_open_too_long", "warning", detail, Period(case.now - age), run, age)
    standing = {trouble.kind: trouble for trouble in case.standing}
    for kind in _CODES:
        yield from _bad_runs(case, kind, standing.get(kind))
    yield from _violations(case, standing.get("breached"))
    if pause := standing.get("paused"):
        yield from _pause(case, pause, has_failure="failed" in standing)


def open_too_long(case: Case, run: Run) -> str | None:
    """Returns words on why the run has been open too long, or None if it has not."""
    if run.state != "running" or may_have_finished(case, run):
        return None
    age = duration(run, case.now)
    opening = f"a run has been going for {format_duration(age)}"
    if run.stop_time is not None and case.now - run.stop_time >= _STOP_PATIENCE_SECONDS:
        return f"{opening}, and was told to stop {format_duration(case.now - run.stop_time)} ago"
    took = case.longest_success
    if took is not None and age >= max(_LEAST_TOO_LONG_SECONDS, _TOO_LONG_FACTOR * took):
        return f"{opening}; recent ones took {format_duration(took)} at most"
    is_unlimited = any(job.timeout_seconds is None for job in case.definition.jobs())
    if took is None and is_unlimited and age >= _TOO_LONG_WITHOUT_HISTORY_SECONDS:
        return f"{opening}, and no `timeout` will end it"
    return None


def _bad_runs(case: Case, kind: Kind, standing: Trouble | None) -> Iterator[Symptom]:
    """Finds the failures or the misses since the last success or, if there are none, those that are over."""
    runs = [run for run in case.runs if KIND_OF_STATE.get(run.state) == kind]
    if standing:
        last, period = standing, Period(standing.since)
        runs = [run for run in runs if (run.close_time or 0) >= standing.since]
    else:
        runs, period = case.review(
            [run for run in runs if not case.was_put_late(run)],
            lambda run: case.mended_time(run.close_time or 0.0),
        )
        if not runs:
            return
        last = trouble_of_run(case.record, runs[-1])
    run = case.known.get(last.run_id or "")
    cause = case.root_cause(last.cause, run)
    count = max(1, due_times(runs))
    is_more = standing is not None and all((each.close_time or 0) > standing.since for each in runs)
    detail = f"{'at least ' * is_more}{count:,} runs {kind}; the last " if count > 1 else "a run "
    if kind == "missed":
        is_put_late = cause is None and last.outcome == "not_buffered"
        reason = (
            "its `at` was put after its time" if is_put_late else reason_words(cast(Reason, last.outcome))
        )
        detail += f"was missed because {reason}"
    else:
        detail += ending_words(last.outcome)
        is_remembered = case.record.last_failed_run == last.run_id
        error = run.current_try.error if run else case.record.last_failure if is_remembered else None
        if cause == "no_worker":
            detail += " before any worker took it"
        elif error:
            detail += f": {excerpt(error)}"
        if standing and case.record.status == "paused_on_failure":
            detail += ", and the schedule paused itself"
    was_shut_down = run is not None and (run.current_try.error or "").startswith(WORKER_STOPPED)
    fault: Fault = "workers" if last.outcome == "lost" or was_shut_down else fault_of(cause)
    yield Symptom(_CODES[kind], "warning", detail, period, run, count, None, fault, cause, last.run_id)


def _violations(case: Case, standing: Trouble | None) -> Iterator[Symptom]:
    violations = [each for each in case.violations if each.retracted_time is None]
    if standing:
        last, period = standing, Period(standing.since)
        violations = [each for each in violations if each.limit >= standing.since]
    else:
        violations = [v for v in violations if _end_of(case, v) >= case.since]
        if not violations:
            return
        last = trouble_of_violation(violations[0])
        until = max(_end_of(case, each) for each in violations)
        period = Period(min(each.limit for each in violations), until)
    run = case.known.get(last.run_id or "")
    counts = Counter[Cause | None]()
    for each in violations:
        counts[case.root_cause(each.cause, case.known.get(each.run_id or ""))] += each.count
    # What goes on has its latest cause. The last few of a past outage may have any.
    cause = case.root_cause(last.cause, run) if standing else counts.most_common(1)[0][0]
    count = max(1, counts.total())
    why = cause_words(cause) if cause else "an `at` that was put late"
    if cause == "job_failed" and run is not None:
        why = "a stopped run" if run.state in STOPPED_STATES else "a failure"
    detail = f"{counted(count, 'deadline')} missed; the cause was {why}"
    fault = fault_of(cause)
    yield Symptom(
        "deadlines_breached", "warning", detail, period, run, count, None, fault, cause, last.run_id
    )


def _end_of(case: Case, violation: StoredViolation) -> float:
    """Returns when a violation was mended. A slow job's own late success did not mend it."""
    time = trouble_of_violation(violation).time
    return case.mended_time(math.nextafter(time, math.inf) if violation.cause in SLOW_JOB_CAUSES else time)


def _pause(case: Case, pause: Trouble, *, has_failure: bool) -> Iterator[Symptom]:
    record, age, period = case.record, case.now - pause.since, Period(pause.since)
    if record.status == "paused_on_failure":
        if not has_failure:
            yield Symptom("failing_runs", "warning", "it paused itself after a failure", period)
    elif age >= LONG_PAUSE_SECONDS and record.paused_until is None:
        detail = f"it has been paused for {format_duration(age)}"
        detail += f", with the note {excerpt(record.note)}" if record.note else ""
        if case.definition.paused:
            yield Symptom("long_pause", "info", f"{detail}, as its definition says", period, weight=age)
        else:
            yield Symptom("long_pause", "warning", detail, period, weight=age)
