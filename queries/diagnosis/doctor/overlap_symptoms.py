"""Finds starts that waited, or were dropped, because another run held the slot."""

from collections.abc import Iterator
from itertools import groupby

from ....messages.amounts import counted, format_duration
from ....rules.runs.model import Run
from ..run_times import began, duration, overlap_wait, was_taken
from .cases import LATE_SECONDS, SKIPS_IN_A_ROW, Case, Symptom, due_times, fault_of
from .job_symptoms import open_too_long
from .queue_symptoms import is_with_a_worker
from .system_symptoms import may_have_finished

# A job a little longer than its interval loses every other start, and never five in a row.
_SHARE_OF_SKIPS = 0.25
_LONG_WAITS = 3


def overlap_symptoms(case: Case) -> Iterator[Symptom]:
    yield from _behind_backfills(case)
    yield from _dropped_behind_the_job(case)
    yield from _waiting_behind_the_job(case)
    if overruns := [run for run in case.recent if run.reason == "buffer_overrun"]:
        count, last = due_times(overruns), overruns[-1]
        detail = (
            f"{counted(count, 'due time')} dropped at a full buffer, the last with the cause {last.cause}"
        )
        yield Symptom("buffer_overruns", "warning", detail, last, count, fault=fault_of(last.cause))


def _behind_backfills(case: Case) -> Iterator[Symptom]:
    behind = [
        run
        for run in case.recent
        if not run.manual and (blocker := case.blocker_of(run)) is not None and blocker.from_backfill
    ]
    dropped = [run for run in behind if run.state in ("skipped", "missed") and run.cause != "late_callback"]
    waiting = [r for r in behind if r.state == "deferred" and overlap_wait(r, case.now) >= LATE_SECONDS]
    if dropped:
        detail = f"{counted(due_times(dropped), 'regular start')} dropped behind a backfill's run"
        yield Symptom(
            "backfill_holds_slot", case.severity_of_past(dropped), detail, dropped[-1], len(dropped)
        )
    elif waiting:
        wait = format_duration(overlap_wait(waiting[0], case.now))
        detail = f"a regular start has waited {wait} for a backfill's run"
        yield Symptom("backfill_holds_slot", "info", detail, waiting[0])


def _dropped_behind_the_job(case: Case) -> Iterator[Symptom]:
    automatic = [run for run in case.runs if not run.manual]
    dropped = [
        run
        for run in automatic
        if run.cause == "previous_run" and run.reason != "buffer_overrun" and _is_behind_the_job(case, run)
    ]
    recent = [run for run in dropped if case.is_recent(run)]
    if not recent:
        return
    ids = {run.run_id for run in dropped}
    groups = [list(group) for is_in, group in groupby(automatic, lambda run: run.run_id in ids) if is_in]
    in_a_row = max(len(group) for group in groups if case.is_recent(group[-1]))
    # A rare schedule has too few due times since `since` to show a share.
    counted_runs = recent if len(recent) >= SKIPS_IN_A_ROW else dropped
    among = sum(run.nominal_time >= counted_runs[0].nominal_time for run in automatic)
    is_frequent = len(counted_runs) >= max(SKIPS_IN_A_ROW, _SHARE_OF_SKIPS * among)
    is_missed = any(run.state == "missed" for run in recent)
    if in_a_row >= SKIPS_IN_A_ROW or is_frequent or is_missed:
        detail = f"{len(counted_runs):,} of its last {among:,} due times dropped, up to {in_a_row:,} in a row"
        severity = "warning" if is_missed else case.severity_of_past(recent)
        detail += _comparison(case, recent[-1])
        yield Symptom("job_outlasts_interval", severity, detail, recent[-1], len(recent))


def _waiting_behind_the_job(case: Case) -> Iterator[Symptom]:
    """Finds starts that wait for a slow job. A quick job is not blamed for those that an outage piles up."""
    waits = [
        run
        for run in case.recent
        if (overlap_wait(run, case.now) >= LATE_SECONDS or _stopped_its_blocker(case, run))
        and _is_behind_the_job(case, run)
        and _blocking_time(case, run) >= _interval(run) * (0.5 if _stopped_its_blocker(case, run) else 1)
    ]
    if len(waits) >= _LONG_WAITS:
        worst = max(waits, key=lambda run: overlap_wait(run, case.now))
        waited = overlap_wait(worst, case.now)
        verb = (
            "had to stop"
            if _stopped_its_blocker(case, worst)
            else f"waited up to {format_duration(waited)} for"
        )
        detail = f"{counted(len(waits), 'start')} {verb} the run before{_comparison(case, worst)}"
        yield Symptom("job_outlasts_interval", case.severity_of_past(waits), detail, worst)


def _stopped_its_blocker(case: Case, run: Run) -> bool:
    blocker = case.blocker_of(run)
    is_replacing = run.policy in ("cancel_other", "terminate_other") and not run.manual
    return is_replacing and blocker is not None and blocker.state in ("cancelled", "terminated")


def _is_behind_the_job(case: Case, run: Run) -> bool:
    """Says whether a worker really was at work, in the ordinary way, on the run that held the slot."""
    blocker = case.blocker_of(run)
    if blocker is None:
        return run.policy == "allow_all" and case.longest_taken is not None
    if blocker.from_backfill or may_have_finished(case, blocker) or open_too_long(case, blocker):
        return False
    if blocker.state == "queued":
        return is_with_a_worker(case, blocker)
    if not (was_taken(blocker) or blocker.earlier_tries):
        return False
    first_began = blocker.earlier_tries[0].start_time if blocker.earlier_tries else began(blocker)
    return run.attempt >= 1 or (first_began or 0) <= (run.close_time or case.now)


def _blocking_time(case: Case, run: Run) -> float:
    if blocker := case.blocker_of(run):
        return duration(blocker, case.now)
    return (case.longest_taken or 0.0) / (case.definition.max_running or 1)


def _interval(run: Run) -> float:
    return run.nominal_time - (run.previous_nominal_time or 0)


def _comparison(case: Case, run: Run) -> str:
    blocker = case.blocker_of(run)
    if blocker is None or run.previous_nominal_time is None:
        return ""
    verb = "has taken" if blocker.is_open else "took"
    took = format_duration(duration(blocker, case.now))
    return f"; a run {verb} {took}, and the interval is {format_duration(_interval(run))}"
