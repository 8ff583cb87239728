"""Finds runs that stay open too long, keep failing or miss their deadlines."""

from collections.abc import Iterator
from itertools import takewhile

from ....messages.amounts import counted, format_duration
from ....messages.states import FAILED_STATES
from ....rules.runs.model import Run
from ..run_times import duration
from ..wording import excerpt
from .cases import Case, Symptom, fault_of
from .system_symptoms import may_have_finished

_FAILURES_IN_A_ROW = 3
# A run is open too long at this many times the longest of its recent successes.
_TOO_LONG_FACTOR = 5
_LEAST_TOO_LONG_SECONDS = 30.0
_TOO_LONG_WITHOUT_HISTORY_SECONDS = 3_600.0
_STOP_PATIENCE_SECONDS = 60.0


def job_symptoms(case: Case) -> Iterator[Symptom]:
    for run in case.open_runs:
        if detail := open_too_long(case, run):
            yield Symptom("run_open_too_long", "warning", detail, run, duration(run, case.now))
    yield from _failures(case)
    standing = [v for v in case.violations if v.retracted_time is None and v.detected_time >= case.since]
    if standing:
        count, newest = sum(violation.count for violation in standing), standing[0]
        detail = f"{counted(count, 'deadline')} missed, the last with the cause {newest.cause}"
        late = case.known.get(newest.run_id or "")
        yield Symptom("deadlines_breached", "warning", detail, late, count, fault=fault_of(newest.cause))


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
    if took is None and case.definition.timeout_seconds is None and age >= _TOO_LONG_WITHOUT_HISTORY_SECONDS:
        return f"{opening}, and no `timeout` will end it"
    return None


def _failures(case: Case) -> Iterator[Symptom]:
    is_watched = not case.definition.capabilities.is_sent

    def failed(run: Run) -> bool:
        return run.state in FAILED_STATES or (is_watched and run.reason == "not_picked_up")

    ended = [run for run in case.runs if failed(run) or run.state == "succeeded"]
    streak = list(takewhile(failed, reversed(ended)))
    last = streak[0] if streak else None
    error = f": {excerpt(last.current_try.error)}" if last and last.current_try.error else ""
    if case.record.status == "paused_on_failure":
        detail = f"it paused itself after a failure{error}"
        yield Symptom("failing_runs", "warning", detail, last, len(streak))
    elif last and len(streak) >= _FAILURES_IN_A_ROW and case.is_recent(last):
        detail = f"its last {len(streak):,} runs failed, the newest as {last.reason or last.state}{error}"
        yield Symptom("failing_runs", "warning", detail, last, len(streak))
