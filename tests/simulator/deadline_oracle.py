"""Which of one schedule's deadlines must have a violation and which must not, from what its workers did."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from dueline.messages.names import format_run_id
from dueline.rules.runs.model import Revision, Run
from dueline.rules.sla.model import StoredViolation
from tests.simulator.ledger import is_trigger
from tests.simulator.producers import Plan
from tests.simulator.stage import BrokenPromise, Stage
from tests.simulator.window_checks import Term
from tests.simulator.workers import REPORTED_STEP, Job, Report
from tests.support.world_clock import ORIGIN

_START, _END = "START_TIME_BREACH", "END_TIME_BREACH"
_KINDS = {"expected_start_time": _START, "expected_end_time": _END}


class Way(NamedTuple):
    """One way to meet a deadline: each of these groups of jobs has to report it."""

    groups: list[list[Job]]
    step: str  # set if the report is that of a step inside a job


class DeadlineOracle:
    def __init__(
        self,
        plan: Plan,
        revisions: list[tuple[Revision, dict, float]],
        runs: list[Run],
        steps: Mapping[str, Mapping[str, Run]],
        terms: Sequence[Term] = (),
        holds: Mapping[str, set[str]] = {},
        skip_readings: Mapping[str, float] = {},
    ) -> None:
        """The revisions are as for `Oracle`. `steps` are by run, and `holds` name each row's windows."""
        self._plan = plan
        self._revisions = revisions
        self._ends = [revision.after for revision, *_ in revisions[1:]] + [math.inf]
        self._runs = runs
        self._steps = steps
        self._holds = holds
        self._skip_readings = skip_readings
        self._waivers = [term for term in terms if term.definition.get("waive_deadlines")]

    def check_deadlines(self, violations: list[StoredViolation], jobs: list[Job], stage: Stage) -> None:
        promise = "each breached deadline has one violation"
        name, lagging_times = self._plan.name, stage.lagging_times
        found = {(each.nominal_time, each.step, each.violation_type): each for each in violations}
        for time, step, kind, limit, labels in self._deadlines():
            violation = found.pop((time, step, kind), None)
            if self._is_in_doubt(time):
                continue
            runs, rows = self._runs_of(time), self._rows_of(time)
            its_jobs = [job for job in jobs if job.run_id in rows]
            ways = self._ways(rows, its_jobs, step, kind)
            what = f"{name} at {time - ORIGIN:g}, {step or 'the run'}, {kind}"
            drifted = self._drifted_to(time, limit, jobs, lagging_times)
            excuse = self._sure_excuse(time, limit, its_jobs, drifted, lagging_times)
            if excuse := excuse or self._sure_waiver(time, limit, labels):
                stage.reached[f"deadline excused: {excuse}"] += 1
                # One that was retracted has still woken somebody.
                if violation is not None:
                    raise BrokenPromise("an excused deadline has no violation", f"{what}: {excuse}")
            elif violation is not None and violation.retracted_time is None:
                # A due time's first completion stands, whichever job it came from.
                is_overruled = kind == _END and "failed" in drifted
                is_met = any(
                    all(
                        any(r.time <= limit for r in _proofs(group, rows, way.step, kind))
                        for group in way.groups
                    )
                    for way in ways
                )
                if is_met and not is_overruled:
                    raise BrokenPromise("a deadline that was met has no violation", what)
            elif not (
                any(
                    all(_may_have_met(g, way.step, kind, limit, lagging_times) for g in way.groups)
                    for way in ways
                )
                or any(row.step == step and row.reason == "not_needed" for row in rows.values())
                or self._may_be_waived(time, limit, labels, rows)
                or any(_proves(each, step, kind) for each in drifted)
                or _is_excused(self._runs, time, limit)
                or self._was_deleted_unbegun(runs, limit, its_jobs, stage)
            ):
                raise BrokenPromise(promise, f"{what}: none stands")
        if strays := [key for key in found if not self._is_in_doubt(key[0])]:
            raise BrokenPromise(promise, f"{name}: {strays} had no deadline")

    def check_hasty_alarms(self, alarms: dict[tuple, float], jobs: list[Job], stage: Stage) -> None:
        """An alarm that was raised before the monitor could give up must be right, retraction or no."""
        for time, step, kind, limit, _ in self._deadlines():
            raised = alarms.get((time, self._plan.key, kind, step))
            if raised is None or self._is_in_doubt(time):
                continue
            rows = self._rows_of(time)
            for way in self._ways(rows, [job for job in jobs if job.run_id in rows], step, kind):
                seen = [
                    [
                        r.name
                        for r in _proofs(group, rows, way.step, kind)
                        if self._was_due(r, time, limit, raised, stage)
                    ]
                    for group in way.groups
                ]
                if all(seen):
                    what = f"{self._plan.name} at {time - ORIGIN:g}, {step or 'the run'}, {kind}"
                    raise BrokenPromise("no alarm overlooks a report", f"{what}, despite {seen}")

    def _was_due(self, report: Report, time: int, limit: int, raised: float, stage: Stage) -> bool:
        """Says whether the monitor should have known of a report when it raised an alarm."""
        # A node that is behind may take a watched job's event for that of an earlier time.
        may_drift = self._plan.protocol == "watch" and any(
            each < time for each in stage.lagging_times[report.epoch :]
        )
        is_excused = may_drift or report.name in stage.harmed_reports
        return report.latest_time < limit and report.steady_time < raised and not is_excused

    def _runs_of(self, time: int) -> dict[str, Run]:
        return {run.run_id: run for run in self._runs if run.nominal_time == time and not is_trigger(run)}

    def _rows_of(self, time: int) -> dict[str, Run]:
        """Returns a time's runs and their steps."""
        runs = self._runs_of(time)
        return runs | {step.run_id: step for run_id in runs for step in self._steps.get(run_id, {}).values()}

    def _ways(self, rows: dict[str, Run], jobs: list[Job], step: str, kind: str) -> list[Way]:
        if step == REPORTED_STEP or (kind == _START and not step):
            return [Way([jobs], step)]
        ways = [Way([[job for job in jobs if (rows[job.run_id].step or "") == step]], "")]
        for run in () if step else rows.values():
            if run.state == "succeeded" and (steps := self._steps.get(run.run_id)):
                worked = [
                    each for each in steps.values() if each.state == "succeeded" and not each.graph.reuses
                ]
                groups = [[job for job in jobs if job.run_id == each.run_id] for each in worked]
                ways += [Way(groups, "")] if groups else []  # a rerun may have kept every step
        return ways

    def _sure_waiver(self, time: int, limit: int, labels: dict) -> str | None:
        for term in self._waivers:
            if term.covers(self._plan.namespace, labels) and term.holds(time) and term.stored_time < limit:
                return "a window waived it"
        return None

    def _may_be_waived(self, time: int, limit: int, labels: dict, rows: dict[str, Run]) -> bool:
        """Says whether the time fell in a window that waives, or such a window held its run by `limit`."""
        held_by = {name for run_id in rows for name in self._holds.get(run_id, ())}
        for term in self._waivers:
            end = max(term.until, term.replaced_time)
            if term.covers(self._plan.namespace, labels) and time < end and term.end_of_span_at(time):
                return True
            # Another window skipped the run at a moment when this one would have held it.
            skip_times = [row.close_time for row in rows.values() if row.reason == "window"]
            if term.covers(self._plan.namespace, labels) and any(
                each <= limit and each < end and term.end_of_span_at(each) for each in skip_times
            ):
                return True
            is_holder = term.window.namespace == self._plan.namespace and term.window.name in held_by
            moments = (term.since, *range(time, limit + 1))
            if is_holder and any(
                time <= each <= limit and each < end and term.end_of_span_at(each) for each in moments
            ):
                return True
        return False

    def _sure_excuse(
        self, time: int, limit: int, jobs: list[Job], drifted: list[str], lagging_times: list[float]
    ) -> str | None:
        """Returns what withdrew the deadline before it passed, if that is beyond doubt."""
        # Where the clock had passed the deadline before a command was stored, the alarm may have come first.
        if any(revision.time <= limit <= latest for revision, _, latest in self._revisions):
            return None
        skipped = [run for run in self._runs_of(time).values() if run.run_id in self._skip_readings]
        if any(run.skip_time <= limit <= self._skip_readings[run.run_id] for run in skipped if run.skip_time):
            return None
        if any(run.close_time == limit and run.reason == "deleted" for run in self._runs_of(time).values()):
            return None  # its last step ended at that very instant
        if _is_excused(self._runs, time, limit):
            return "its run was withdrawn"
        deletions = (r.time for r, *_ in self._revisions if r.status == "deleted" and time <= r.after)
        deleted_time = next(deletions, math.inf)
        was_open = any(not r.manual and deleted_time < r.close_time for r in self._runs_of(time).values())
        may_have_begun = drifted or _may_have_met(jobs, "", _START, deleted_time, lagging_times)
        if deleted_time <= limit and was_open and not may_have_begun:
            return "deleted before its run began"
        return None

    def _was_deleted_unbegun(self, runs: dict[str, Run], limit: int, jobs: list[Job], stage: Stage) -> bool:
        """Whether the schedule was deleted by the deadline, with the run open and not known to have begun."""
        sent = [report for job in jobs for report in job.reports if report.name]
        # A report that a fault has delayed may since have put the run's beginning or end before the delete.
        is_harmed = any(report.name in stage.harmed_reports for report in sent)
        is_silent = bool(sent) and all(report.time >= limit for report in sent)
        return any(
            revision.status == "deleted"
            and run.nominal_time <= revision.after
            and revision.time <= limit
            and (is_harmed or revision.time <= run.close_time)
            and (is_harmed or is_silent or revision.time < (run.alive_time or math.inf))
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

    def _deadlines(self) -> Iterator[tuple[int, str, str, int, dict]]:
        """Yields each deadline's due time, step, kind and limit, with its schedule's labels."""
        for (revision, definition, _), until in zip(self._revisions, self._ends, strict=True):
            if revision.status not in ("active", "paused_on_failure") or revision.is_used_up:
                continue
            sla = definition.get("sla", {})
            tables = {"": sla, **sla.get("steps", {})}
            tables |= {name: step.get("sla", {}) for name, step in definition.get("steps", {}).items()}
            checks = [
                (step, kind, each[key])
                for step, each in tables.items()
                for key, kind in _KINDS.items()
                if key in each
            ]
            for time in self._plan.times(definition, revision.after, until):
                for step, kind, text in checks:
                    yield time, step, kind, time + int(text[1:-1]), definition.get("labels", {})

    def _is_in_doubt(self, time: int) -> bool:
        """The clock passed this time twice, in two revisions. Either's deadlines may apply."""
        return any(revision.after < time <= latest for revision, _, latest in self._revisions)


def _proves(what: str, step: str, kind: str) -> bool:
    if what in ("ahead", "hand_back"):
        return False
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


def _is_excused(runs: list[Run], time: int, limit: int) -> bool:
    """A person, or the schedule's own limit, withdrew the run before its deadline."""
    return any(
        not run.manual
        and run.nominal_time <= time <= (run.last_nominal_time or run.nominal_time)
        and (
            (run.reason in ("paused", "deleted", "exhausted") and not run.cause and run.close_time <= limit)
            or (run.skip_time or math.inf) <= limit
        )
        for run in runs
    )
