"""Checks each verdict, as it is committed, against what the workers had really published by then.

Only a report that an injected fault lost or put out of order inside a queue may be overlooked.
"""

from dueline.rules.runs.model import Run
from tests.simulator.ledger import SENT_STATES, Ledger
from tests.simulator.stage import BrokenPromise, Stage
from tests.simulator.workers import Job, Report

_OUTCOMES = ("succeeded", "failed", "cancelled", "terminated")
# A grant that is less late than this is not made up for.
_LATE_GRANT_SECONDS = 0.26


class Verdicts:
    def __init__(self, stage: Stage, jobs: list[Job], ledger: Ledger) -> None:
        self._stage = stage
        self._jobs = jobs
        self._ledger = ledger
        # When each run's worker was last heard, by the steady clock.
        self._heard: dict[str, float] = {}
        # Each try that timed out, with its limit and the steady time.
        self._time_outs: list[tuple[Run, float, float]] = []

    def check_try(self, before: Run, run: Run) -> None:
        """Checks a time-out, a loss or a miss, if the change from `before` to `run` is one."""
        if before.state in SENT_STATES:
            state, start_time = run.state, run.current_try.start_time
            if run.current_try.number > before.current_try.number:
                state, start_time = run.earlier_tries[-1].state, run.earlier_tries[-1].start_time
            if state == "timed_out":
                self._check_time_out(before, start_time)
            elif state == "lost" and before.current_try.heard_time is not None:
                self._check_loss(before)
            elif run.reason == "not_picked_up":
                self._check_miss(before)
        if run.current_try.heard_time != before.current_try.heard_time:
            self._heard[run.run_id] = self._stage.steady_time

    def check_skip(self, run: Run, holder: Run) -> None:
        """Checks a skip for overlap. A failure frees the slot only if no retry follows it."""
        due_time = run.buffered_time if run.manual else max(run.actual_time, run.last_nominal_time or 0)
        if not self._ledger.has_steps(holder):
            self._refute("skip", run, self._last_words(holder), due_time)
        elif steps := [step for step in self._ledger.steps[holder.run_id].values() if step.is_open]:
            # The run had ended only if each of its open steps had.
            ends = [min(self._last_words(step), key=_latest_time, default=None) for step in steps]
            self._refute("skip", run, [max(ends, key=_latest_time)] if all(ends) else [], due_time)

    def check_upstream_time_out(self, run: Run, gaps: list[list[Run]], limit: float) -> None:
        """Checks a wait's end, given the runs of each due time that it lacked."""
        successes = [
            self._success_of(runs[0]) if len(runs) == 1 and runs[0].is_open else None for runs in gaps
        ]
        self._refute("wait", run, [max(successes, key=_latest_time)] if all(successes) else [], limit)

    def _success_of(self, run: Run) -> Report | None:
        """Returns the report that makes an open run a success, once it and those before it are applied."""
        rows = self._ledger.steps[run.run_id].values() if self._ledger.has_steps(run) else [run]
        words = [self._last_words(row) for row in rows if row.state != "succeeded"]
        is_sure = all([report.what for report in each] == ["succeeded"] for each in words)
        return max((each[0] for each in words), key=_latest_time) if is_sure else None

    def _last_words(self, run: Run) -> list[Report]:
        """Returns the reports that end a run or a step, with no retry to follow."""
        outcomes = {r.what for job in self._jobs_of(run) for r in job.reports if r.what in _OUTCOMES}
        tries = self._ledger.job_of(run).get("retry", {"tries": 1})["tries"]
        is_last = outcomes == {"succeeded"} or run.current_try.number >= tries
        return self._reports(run, *_OUTCOMES) if is_last else []

    def check_time_limits(self) -> None:
        """Checks, at the end, that each job whose claim was granted had its whole limit by its own watch."""
        if self._stage.has_sound_queues and self._stage.has_sound_clocks:
            for run, limit, time in self._time_outs:
                ran = [job for job in self._jobs_of(run) if job.has_run]
                if len(ran) == 1 and ran[0].claim and time < ran[0].began_time + limit - _LATE_GRANT_SECONDS:
                    detail = f"{run.run_id} timed out {time - ran[0].began_time:g} s after it began"
                    raise BrokenPromise("a try gets its whole time limit", detail)

    def _check_time_out(self, run: Run, start_time: float | None) -> None:
        limit = self._ledger.job_of(run).get("timeout")
        began = (
            run.current_try.grant_time
            or run.current_try.start_time
            or start_time
            or run.current_try.sent_time
            or run.dispatch_time
        )
        if limit is None:
            raise BrokenPromise("a time-out needs a time limit", run.run_id)
        self._time_outs.append((run, limit, self._stage.steady_time))
        if run.current_try.start_time is None and start_time is None:
            # A try whose worker says that it has begun gets its whole limit from then.
            self._refute("time-out", run, self._rightful_starts(run), began + limit)
        self._refute("time-out", run, self._reports(run, *_OUTCOMES), began + limit)

    def _rightful_starts(self, run: Run) -> list[Report]:
        """Leaves out a claim that has been refused already, or that another worker's has beaten."""
        holder = run.current_try.claim
        beaten = [
            report
            for job in self._jobs_of(run)
            if job.claim and not job.has_run and job.claim != holder and (job.is_over or holder)
            for report in job.reports
        ]
        # A worker that does not claim is told not to go on while another has the try claimed ahead.
        ahead = [job for job in self._jobs_of(run) if job.is_claimed_ahead and job.reports]
        is_held = any(job.claim == holder for job in ahead)
        for report in (each for job in self._jobs_of(run) if not job.claim for each in job.reports):
            if is_held or any(job.reports[0].steady_time <= report.steady_time for job in ahead):
                beaten.append(report)
        return [report for report in self._reports(run, "started") if report not in beaten]

    def _check_loss(self, run: Run) -> None:
        heard = self._heard.get(run.run_id, self._stage.steady_time)
        heartbeats = [report for report in self._reports(run, "heartbeat") if report.steady_time > heard]
        limit = run.current_try.heard_time + self._ledger.job_of(run)["heartbeat_timeout"]
        self._refute("loss", run, heartbeats + self._reports(run, *_OUTCOMES), limit)

    def _check_miss(self, run: Run) -> None:
        # Of two workers with one start, the later one's claim may be the first to arrive.
        if len(self._jobs_of(run)) == 1:
            reports = self._reports(run, "started", "heartbeat", *_OUTCOMES)
            self._refute("miss", run, reports, run.current_try.expires_at)

    def _refute(self, verdict: str, run: Run, reports: list[Report], limit: float) -> None:
        self._stage.reached["verdict checked"] += 1
        for report in reports:
            if report.latest_time < limit:
                detail = f"{run.run_id}, though {report.name} had said {report.what} in time"
                raise BrokenPromise(f"no {verdict} overlooks a report", detail)

    def _jobs_of(self, run: Run) -> list[Job]:
        """Leaves out a watched job, whose reports name no run."""
        return [
            j for j in self._jobs if j.address == {"run_id": run.run_id, "try_number": run.current_try.number}
        ]

    def _reports(self, run: Run, *kinds: str) -> list[Report]:
        reports = (report for job in self._jobs_of(run) for report in job.reports)
        return [r for r in reports if r.what in kinds and r.name not in self._stage.harmed_reports]


def _latest_time(report: Report) -> float:
    return report.latest_time
