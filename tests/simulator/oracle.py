"""What should have become of one schedule, from what its owner sent and what its workers did.

Under faults only the store knows at which second a command took effect, so the revisions' bounds are read
from it, and checked against the clock. Due times and deadlines are worked out here.
"""

import math
from collections import Counter
from collections.abc import Iterator

from dueline.messages.names import format_run_id
from dueline.rules.runs.model import Revision, Run
from dueline.rules.sla.model import StoredViolation
from tests.simulator.producers import Plan
from tests.simulator.stage import BrokenPromise, Stage
from tests.simulator.workers import Job, Report
from tests.support.world_clock import ORIGIN

_PAUSED = ("paused", "paused_on_failure")
_START, _END = "START_TIME_BREACH", "END_TIME_BREACH"
# A watched job's event may move the cursor this far ahead of the clock.
_WATCH_LEAD_SECONDS = 3
_SURELY_LATE_SECONDS = 5


class Oracle:
    def __init__(self, plan: Plan, revisions: list[tuple[Revision, dict, float]], runs: list[Run]) -> None:
        """Each revision comes with the definition as it was sent, and the clock's latest reading by then."""
        self._plan = plan
        self._revisions = revisions
        self._ends = [revision.after for revision, *_ in revisions[1:]] + [math.inf]
        self._runs = runs

    def check_due_times(self) -> None:
        plan, due, paused_since, caught_up = self._plan, [], None, set()
        for (revision, definition, latest), until in zip(self._revisions, self._ends, strict=True):
            if (
                not math.floor(revision.time)
                <= revision.after
                <= latest + _WATCH_LEAD_SECONDS * (plan.protocol == "watch")
            ):
                raise BrokenPromise("a command takes effect when it is applied", f"{plan.name}: {revision}")
            if revision.status == "active":
                after = paused_since if plan.catches_up and paused_since else revision.after
                due += [(time, definition) for time in plan.times(definition, after, until)]
                # Jitter may hold the last one back until it is on time.
                caught_up.update(plan.times(definition, after, revision.time - definition.get("jitter", 0)))
            paused_since = (paused_since or revision.after) if revision.status in _PAUSED else None

        recorded = []
        for run in self._runs:
            if not run.manual:
                last = run.last_nominal_time or run.nominal_time
                covered = [time for time, _ in due if run.nominal_time <= time <= last]
                if len(covered) != run.count:
                    raise BrokenPromise("each due time has one outcome", f"{run.run_id} stands for {covered}")
                recorded += covered
        if sorted(recorded) != (times := sorted({time for time, _ in due})):
            detail = f"{plan.name}: due {_short(times)}, recorded {_short(sorted(recorded))}"
            raise BrokenPromise("each due time has one outcome", detail)
        self._check_catching_up(dict(due), caught_up)

    def _check_catching_up(self, due: dict[int, dict], caught_up: set[int]) -> None:
        for run in self._runs:
            if not run.manual and run.reason in ("overlap", "replaced"):
                is_late = run.buffered_time - run.actual_time > _SURELY_LATE_SECONDS
                # A time that a full buffer held back is late through the catch-up, and may meet `overlap`.
                is_each = due[run.nominal_time].get("catchup") == "each" and not self._plan.has_tiny_buffer
                if run.nominal_time in caught_up or (is_late and is_each):
                    raise BrokenPromise("a catch-up skips no late time", f"{run.run_id}: {run.reason}")

    def check_manual_runs(self) -> None:
        plan = self._plan
        triggered = sorted(run.run_id for run in self._runs if run.suffix.startswith("t"))
        # A refusal is not remembered, so a copy of a refused command may find its schedule put again.
        is_exact = len(plan.triggered) == plan.triggers_sent
        if (
            len(triggered) > plan.triggers_sent
            or not set(plan.triggered) <= set(triggered)
            or (is_exact and triggered != sorted(plan.triggered))
        ):
            raise BrokenPromise("each trigger is one run", f"{triggered}, but answered {plan.triggered}")
        for suffix, (first, last, left_out) in plan.backfills.items():
            made = sorted(run.nominal_time for run in self._runs if run.suffix == suffix)
            wanted = [plan.times(each, ORIGIN + first - 1, ORIGIN + last) for each in plan.definitions]
            # What the reply says was left out, and no more, is missing from the end.
            wanted = [times[: len(times) - left_out] for times in wanted]
            if not any(made == (times[: len(made)] if plan.was_deleted else times) for times in wanted):
                raise BrokenPromise("a backfill covers its range", f"{plan.name} {suffix}: {_short(made)}")
            if made and plan.backfills_answered[suffix] < made[-1]:
                raise BrokenPromise("a backfill runs no future time", f"{plan.name} {suffix}: {_short(made)}")

    def check_deadlines(self, violations: list[StoredViolation], jobs: list[Job], stage: Stage) -> None:
        promise = "each breached deadline has one violation"
        name, lagging_times = self._plan.name, stage.lagging_times
        found = {(each.nominal_time, each.step, each.violation_type): each for each in violations}
        for time, step, kind, limit in self._deadlines():
            violation = found.pop((time, step, kind), None)
            if self._is_in_doubt(time):
                continue
            runs = self._runs_of(time)
            its_jobs = [job for job in jobs if job.run_id in runs]
            what = f"{name} at {time - ORIGIN:g}, {step or 'the run'}, {kind}"
            drifted = self._drifted_to(time, limit, jobs, lagging_times)
            if excuse := self._sure_excuse(time, limit, its_jobs, drifted, lagging_times):
                stage.reached[f"deadline excused: {excuse}"] += 1
                # One that was retracted has still woken somebody.
                if violation is not None:
                    raise BrokenPromise("an excused deadline has no violation", f"{what}: {excuse}")
            elif violation is not None and violation.retracted_time is None:
                # A due time's first completion stands, whichever job it came from.
                is_overruled = kind == _END and "failed" in drifted
                is_met = any(report.time <= limit for report in _proofs(its_jobs, runs, step, kind))
                if is_met and not is_overruled:
                    raise BrokenPromise("a deadline that was met has no violation", what)
            elif not (
                _may_have_met(its_jobs, step, kind, limit, lagging_times)
                or any(_proves(each, step, kind) for each in drifted)
                or _is_excused(self._runs, time, limit)
                or self._was_deleted_unbegun(runs, limit, _is_any_harmed(its_jobs, stage))
            ):
                raise BrokenPromise(promise, f"{what}: none stands")
        if strays := [key for key in found if not self._is_in_doubt(key[0])]:
            raise BrokenPromise(promise, f"{name}: {strays} had no deadline")

    def check_hasty_alarms(self, alarms: dict[tuple, float], jobs: list[Job], stage: Stage) -> None:
        """An alarm that was raised before the monitor could give up must be right, retraction or no."""
        for time, step, kind, limit in self._deadlines():
            raised = alarms.get((time, self._plan.key, kind, step))
            if raised is None or self._is_in_doubt(time):
                continue
            runs = self._runs_of(time)
            its_jobs = [job for job in jobs if job.run_id in runs]
            for report in _proofs(its_jobs, runs, step, kind):
                # A node that is behind may take a watched job's event for that of an earlier time.
                may_drift = self._plan.protocol == "watch" and any(
                    each < time for each in stage.lagging_times[report.epoch :]
                )
                is_excused = may_drift or report.name in stage.harmed_reports
                if report.latest_time < limit and report.steady_time < raised and not is_excused:
                    what = f"{self._plan.name} at {time - ORIGIN:g}, {step or 'the run'}, {kind}"
                    raise BrokenPromise("no alarm overlooks a report", f"{what}, despite {report.name}")

    def _runs_of(self, time: int) -> dict[str, Run]:
        return {r.run_id: r for r in self._runs if r.nominal_time == time and not r.suffix.startswith("t")}

    def _sure_excuse(
        self, time: int, limit: int, jobs: list[Job], drifted: list[str], lagging_times: list[float]
    ) -> str | None:
        """Returns what withdrew the deadline before it passed, if that is beyond doubt."""
        # Where the clock had passed the deadline before a command was stored, the alarm may have come first.
        if any(revision.time <= limit <= latest for revision, _, latest in self._revisions):
            return None
        if _is_excused(self._runs, time, limit):
            return "its run was withdrawn"
        deletions = (r.time for r, *_ in self._revisions if r.status == "deleted" and time <= r.after)
        deleted_time = next(deletions, math.inf)
        was_open = any(not r.manual and deleted_time < r.close_time for r in self._runs_of(time).values())
        may_have_begun = drifted or _may_have_met(jobs, "", _START, deleted_time, lagging_times)
        if deleted_time <= limit and was_open and not may_have_begun:
            return "deleted before its run began"
        return None

    def _was_deleted_unbegun(self, runs: dict[str, Run], limit: int, is_word_lost: bool) -> bool:
        """Whether the schedule was deleted by the deadline, with the run open and not known to have begun."""
        return any(
            revision.status == "deleted"
            and run.nominal_time <= revision.after
            and revision.time <= limit
            and (is_word_lost or revision.time < min(run.close_time, run.alive_time or math.inf))
            for revision, *_ in self._revisions
            for run in runs.values()
            if not run.manual
        )

    def _drifted_to(self, time: int, limit: int, jobs: list[Job], lagging_times: list[float]) -> list[str]:
        """What a watched job reported for later due times, if a node then went by an earlier time.

        A time in the future is taken as now, and such an event belongs to the due time before it.
        """
        if self._plan.protocol != "watch":
            return []
        return [
            report.what
            for job in jobs
            if job.run_id.startswith(f"{self._plan.key}@")
            and job.run_id > format_run_id(self._plan.key, time)
            if any(each <= limit and each < r.time for r in job.reports for each in lagging_times[r.epoch :])
            for report in job.reports
        ]

    def _deadlines(self) -> Iterator[tuple[int, str, str, int]]:
        for (revision, definition, _), until in zip(self._revisions, self._ends, strict=True):
            sla = definition.get("sla")
            if sla and revision.status in ("active", "paused_on_failure") and not revision.is_used_up:
                checks = [("", _START, sla["expected_start_time"]), ("", _END, sla["expected_end_time"])]
                checks += [
                    (step, _END, each["expected_end_time"]) for step, each in sla.get("steps", {}).items()
                ]
                for time in self._plan.times(definition, revision.after, until):
                    yield from ((time, step, kind, time + int(text[1:-1])) for step, kind, text in checks)

    def _is_in_doubt(self, time: int) -> bool:
        """The clock passed this time twice, in two revisions. Either's deadlines may apply."""
        return any(revision.after < time <= latest for revision, _, latest in self._revisions)


def _proves(what: str, step: str, kind: str) -> bool:
    return what == "step" if step else kind == _START or what == "succeeded"


def _may_have_met(jobs: list[Job], step: str, kind: str, limit: int, lagging_times: list[float]) -> bool:
    """A time in the future is taken as now, so a node that is behind can make an event earlier."""
    return any(
        _proves(report.what, step, kind) and min([report.time, *lagging_times[report.epoch :]]) <= limit
        for job in jobs
        for report in job.reports
    )


def _proofs(jobs: list[Job], runs: dict[str, Run], step: str, kind: str) -> Iterator[Report]:
    """Yields the reports that surely meet a deadline, if they are in time."""
    workers_of_try = Counter((job.run_id, job.try_number) for job in jobs if job.has_run)
    for job in jobs:
        # A backfill's run that a jump back put before its own time meets no deadline in advance.
        run = runs[job.run_id]
        if run.manual and run.buffered_time < run.nominal_time:
            continue
        # Of two workers on one try the first stands, and a success does not overturn every verdict.
        is_alone = workers_of_try[job.run_id, job.try_number] == 1
        is_overruled = run.state in ("timed_out", "cancelled", "terminated", "skipped")
        counts = job.has_run and (step or (is_alone and not (kind == _END and is_overruled)))
        if counts:
            yield from (r for r in job.reports if r.is_answered and _proves(r.what, step, kind))


def _is_any_harmed(jobs: list[Job], stage: Stage) -> bool:
    return any(report.name in stage.harmed_reports for job in jobs for report in job.reports)


def _is_excused(runs: list[Run], time: int, limit: int) -> bool:
    """A person, or the schedule's own limit, withdrew the run before its deadline."""
    return any(
        not run.manual
        and run.nominal_time <= time <= (run.last_nominal_time or run.nominal_time)
        and run.reason in ("paused", "deleted", "exhausted")
        and not run.cause
        and run.close_time <= limit
        for run in runs
    )


def _short(times: list[int]) -> list[int]:
    return [int(time - ORIGIN) for time in times]
