"""Finds starts that waited, or were dropped, because another run held the slot."""

from collections.abc import Iterator
from itertools import groupby

from ....messages.amounts import counted, format_duration
from ....messages.plain_words import cause_words
from ....rules.runs.model import MAX_WAITING_STARTS, Run
from ....rules.runs.pickup import began, was_taken
from ..run_times import duration, overlap_wait
from .cases import LATE_SECONDS, SKIPS_IN_A_ROW, Case, Period, Symptom, due_times, fault_of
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
    yield from _overruns(case)


def _overruns(case: Case) -> Iterator[Symptom]:
    is_full = case.record.active_count >= MAX_WAITING_STARTS
    dropped = [run for run in case.runs if run.reason == "buffer_overrun"]
    overruns, period = case.review(dropped, _close_time, (lambda _: True) if is_full else None, occasions=1)
    if overruns:
        count, last = due_times(overruns), overruns[-1]
        cause = case.root_cause(last.cause, last)
        detail = f"{counted(count, 'due time')} dropped at a full buffer"
        detail += f"; the cause was {cause_words(cause)}" if cause else ""
        yield Symptom("buffer_overruns", "warning", detail, period, last, count, None, fault_of(cause), cause)


def _close_time(run: Run) -> float | None:
    return run.close_time


def _has_run(run: Run) -> bool:
    return not run.is_open and was_taken(run)


def _behind_backfills(case: Case) -> Iterator[Symptom]:
    behind = [
        run
        for run in case.runs
        if not run.manual and (blocker := case.blocker_of(run)) is not None and blocker.from_backfill
    ]
    is_going = bool(case.record.backfills) or any(run.from_backfill for run in case.open_runs)
    dropped, period = case.review(
        [
            r
            for r in behind
            if r.state in ("skipped", "missed") and r.cause not in ("late_callback", "no_worker")
        ],
        _close_time,
        _has_run if is_going else None,
        occasions=1,
    )
    if dropped:
        detail = f"{counted(due_times(dropped), 'regular start')} dropped behind a backfill's run"
        yield Symptom("backfill_holds_slot", "warning", detail, period, dropped[-1], len(dropped))
    if waiting := [r for r in behind if r.state == "deferred" and overlap_wait(r, case.now) >= LATE_SECONDS]:
        wait = format_duration(overlap_wait(waiting[0], case.now))
        detail = f"a regular start has waited {wait} for a backfill's run"
        yield Symptom("backfill_holds_slot", "info", detail, Period(waiting[0].actual_time), waiting[0])


def _dropped_behind_the_job(case: Case) -> Iterator[Symptom]:
    automatic = [run for run in case.runs if not run.manual]
    dropped = [
        run
        for run in automatic
        if run.cause in ("previous_run", "no_worker")
        and run.reason != "buffer_overrun"
        and _is_behind_the_job(case, run)
    ]
    recent = [run for run in dropped if case.is_recent(run)]
    # The job has become quick enough once a run has ended with no start dropped behind it.
    blockers = {run.blocked_by for run in dropped}
    streak, period = case.review(dropped, _close_time, lambda r: _has_run(r) and r.run_id not in blockers, 1)
    recent = streak if len(streak) > len(recent) else recent
    if not recent:
        return
    ids = {run.run_id for run in dropped}
    groups = [list(group) for is_in, group in groupby(automatic, lambda run: run.run_id in ids) if is_in]
    in_a_row = max(len(group) for group in groups if group[-1].nominal_time >= recent[0].nominal_time)
    # A rare schedule has too few due times since `since` to show a share.
    counted_runs = recent if len(recent) >= SKIPS_IN_A_ROW else dropped
    among = sum(run.nominal_time >= counted_runs[0].nominal_time for run in automatic)
    is_frequent = len(counted_runs) >= max(SKIPS_IN_A_ROW, _SHARE_OF_SKIPS * among)
    is_missed = any(run.state == "missed" for run in recent)
    if in_a_row >= SKIPS_IN_A_ROW or is_frequent or is_missed:
        detail = f"{len(counted_runs):,} of its last {among:,} due times dropped, up to {in_a_row:,} in a row"
        detail += _comparison(case, recent[-1])
        yield Symptom("job_outlasts_interval", "warning", detail, period, recent[-1], len(recent))


def _waiting_behind_the_job(case: Case) -> Iterator[Symptom]:
    """Finds starts that wait for a slow job. A quick job is not blamed for those that an outage piles up."""
    late = [
        run
        for run in case.runs
        if (overlap_wait(run, case.now) >= LATE_SECONDS or _stopped_its_blocker(case, run))
        and _is_behind_the_job(case, run)
        and _blocking_time(case, run) >= _interval(run) * (0.5 if _stopped_its_blocker(case, run) else 1)
    ]
    waits, period = case.review(late, lambda run: run.dispatch_time or run.close_time, _has_run, occasions=1)
    if waits and len(late) >= _LONG_WAITS:
        worst = max(waits, key=lambda run: overlap_wait(run, case.now))
        waited = overlap_wait(worst, case.now)
        verb = (
            "had to stop"
            if _stopped_its_blocker(case, worst)
            else f"waited up to {format_duration(waited)} for"
        )
        detail = f"{counted(len(waits), 'start')} {verb} the run before{_comparison(case, worst)}"
        yield Symptom("job_outlasts_interval", "warning", detail, period, worst)


def _stopped_its_blocker(case: Case, run: Run) -> bool:
    blocker = case.blocker_of(run)
    is_replacing = run.policy in ("cancel_other", "terminate_other") and not run.manual
    return is_replacing and blocker is not None and blocker.state in ("cancelled", "terminated")


def _is_behind_the_job(case: Case, run: Run) -> bool:
    """Says whether a worker really was at work, in the ordinary way, on the run that held the slot."""
    blocker = case.blocker_of(run)
    if blocker is None:
        return run.policy == "allow_all" and run.cause != "no_worker" and case.longest_taken is not None
    if blocker.from_backfill or may_have_finished(case, blocker) or open_too_long(case, blocker):
        return False
    if blocker.state == "queued":
        return is_with_a_worker(case, blocker)
    if not was_taken(blocker):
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
