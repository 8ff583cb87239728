"""Shows steps and upstreams as one graph of jobs, as the store has them at one moment.

A due time without steps is one job. One with steps is a job for its beginning, one for each step, and one
for its end. Only what is asked for is read, and only once, so many dependants share their ancestors' cost.
"""

import statistics
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple, Protocol

from msgspec import Struct

from ...messages.definition import Definition
from ...messages.names import format_run_id
from ..runs.due_time_status import deciding_run, status_of
from ..runs.model import Run, Schedule
from ..runs.pickup import began
from .latest_starts import Job

# Stands in `Job.step` for the end of a run with steps. No step has a blank name.
END = " "
ANY_TIME = 0
MIN_SAMPLES = 3

Status = Literal["done", "failed", "open"]


class Usual(NamedTuple):
    """How a job's recent successes went."""

    seconds: float
    reports_starts: bool


class Upstreams(NamedTuple):
    """What a due time waits for."""

    # Of each upstream, the due times that can decide when the wait ends.
    times: Sequence[Job] = ()
    # When it starts without them, under `on_upstream_timeout = "run"`.
    give_up_time: float | None = None


class PipelineSource(Protocol):
    """Reads one snapshot of the store."""

    def schedule(self, key: str) -> Schedule | None:
        """Returns a schedule without its runs, or None if it was never put."""

    def definition(self, key: str, revision: int) -> Definition | None: ...

    def runs(self, key: str, nominal_time: int) -> Sequence[Run]:
        """Returns the rows that count for a due time, or else the row of a range that includes it."""

    def with_steps(self, run: Run) -> Run: ...

    def upstreams(self, key: str, nominal_time: int, run: Run | None) -> Upstreams: ...

    def usual(self, key: str) -> Mapping[str, Usual]:
        """Returns the usual durations by step. That of a run without steps is under the empty name."""

    def fingerprint(self, key: str, nominal_time: int) -> int:
        """Returns a number that changes when that due time's outcome may have, or the schedule is edited.

        For `ANY_TIME`, it changes with any setback of the schedule, and not with a success.
        """


class Ancestor(Struct, frozen=True):
    """A job and how it stands. It has no `definition` if its schedule does not exist."""

    job: Job
    status: Status
    definition: Definition | None
    run: Run | None = None  # the row that decides
    first_run: Run | None = None  # the one that the schedule made, which a rerun may have followed
    end_time: float | None = None
    is_paused: bool = False
    is_join: bool = False  # the beginning or the end of a run with steps, which takes no time

    @property
    def run_id(self) -> str:
        """Returns the id of its row, or else the one that its due time will have."""
        return self.run.run_id if self.run else format_run_id(self.job.key, self.job.nominal_time)

    @property
    def due_time(self) -> float:
        """Returns when it could first have started, if nothing held it."""
        run = self.first_run
        is_jittered = run is not None and not run.manual and not self.job.step and run.count == 1
        return run.actual_time if run and is_jittered else self.job.nominal_time

    @property
    def has_begun(self) -> bool:
        return self.run is not None and self.run.attempt >= 1


class Pipeline:
    def __init__(self, source: PipelineSource, now: float) -> None:
        self.source = source
        self.now = now
        self._ancestors: dict[Job, Ancestor] = {}
        self._ends: dict[Job, Ancestor] = {}
        self._after: dict[Job, Sequence[Job]] = {}

    def __getitem__(self, job: Job) -> Ancestor:
        if job not in self._ancestors:
            whole = self._whole(Job(job.key, job.nominal_time))
            self._ancestors[job] = self._part(whole, job) if _has_steps(whole) else whole
        return self._ancestors[job]

    def end_of(self, key: str, nominal_time: int) -> Job:
        """Returns the job whose success is that of a due time."""
        return Job(key, nominal_time, END if _has_steps(self._whole(Job(key, nominal_time))) else "")

    def job_of(self, key: str, nominal_time: int, step: str, *, is_start: bool) -> Job:
        """Returns the job that a deadline is about. A step that a job reports itself is a part of the run."""
        definition = self._whole(Job(key, nominal_time)).definition
        if definition is None or step in definition.steps:
            return Job(key, nominal_time, step if definition else "")
        if is_start and definition.steps:
            return Job(key, nominal_time, definition.graph.order[0])
        return self.end_of(key, nominal_time)

    def after(self, job: Job) -> Sequence[Job]:
        """Returns the jobs that come directly before one."""
        if job not in self._after:
            self._after[job] = self._find_after(job)
        return self._after[job]

    def needs_success(self, job: Job) -> bool:
        """Says whether a failure before the job keeps it from running."""
        definition = self._whole(Job(job.key, job.nominal_time)).definition
        step = definition.steps.get(job.step) if definition else None
        return step is None or step.when == "succeeded"

    def is_failure_handler(self, job: Job) -> bool:
        definition = self._whole(Job(job.key, job.nominal_time)).definition
        return (
            definition is not None
            and job.step in definition.steps
            and definition.steps[job.step].when == "failed"
        )

    def give_up_time(self, job: Job) -> float | None:
        return (
            None if job.step else self.source.upstreams(job.key, job.nominal_time, self[job].run).give_up_time
        )

    def usual(self, job: Job) -> Usual | None:
        return Usual(0.0, True) if self[job].is_join else self.source.usual(job.key).get(job.step)

    def running_since(self, job: Job) -> float | None:
        """Returns when its present try began. Where workers report only completions, that is its sending."""
        run, usual = self[job].run, self.usual(job)
        if run is None or self[job].is_join:
            return None
        is_silent = run.state == "queued" and usual is not None and not usual.reports_starts
        return (began(run) or run.dispatch_time) if run.state == "running" or is_silent else None

    def _find_after(self, job: Job) -> Sequence[Job]:
        key, time, step = job
        whole = self._whole(Job(key, time))
        if whole.definition is None:
            return ()
        if not step:
            return [self.end_of(*each[:2]) for each in self.source.upstreams(key, time, whole.run).times]
        # The last steps come first, so that of equals, a chain takes the one that waits for the others.
        graph, steps = whole.definition.graph, whole.definition.steps
        names = graph.order[::-1] if step == END else steps[step].after or ("",)
        return [Job(key, time, name) for name in names]

    def _whole(self, job: Job) -> Ancestor:
        if job not in self._ends:
            self._ends[job] = self._read_whole(job)
        return self._ends[job]

    def _read_whole(self, job: Job) -> Ancestor:
        """Returns a due time as one job, whether or not it has steps."""
        key, time, _ = job
        schedule, runs = self.source.schedule(key), self.source.runs(key, time)
        exists = schedule is not None and schedule.record.status != "deleted"
        definition = schedule.definition if schedule and (exists or runs) else None
        if (run := deciding_run(runs)) is None:
            is_paused = schedule is not None and schedule.record.paused
            is_dropped = (
                time <= self.now if is_paused or not exists else schedule and time <= schedule.record.cursor
            )
            return Ancestor(job, "failed" if is_dropped else "open", definition, is_paused=is_paused)
        if run.definition_revision:
            definition = self.source.definition(key, run.definition_revision) or definition
        status = _STATUSES[status_of(runs)]
        first = min(runs, key=lambda each: (each.manual, each.buffered_time))
        return Ancestor(job, status, definition, run, first, run.close_time)

    def _part(self, whole: Ancestor, job: Job) -> Ancestor:
        """Returns the beginning, a step or the end of a due time that has steps."""
        run, first, definition = whole.run, whole.first_run, whole.definition
        assert definition is not None
        if job.step == END or not (job.step or whole.has_begun):
            return Ancestor(job, whole.status, definition, run, first, whole.end_time, whole.is_paused, True)
        if not job.step:
            assert run is not None
            return Ancestor(job, "done", definition, run, first, run.dispatch_time, is_join=True)
        own = definition.graph.definition_of(job.step)
        step = self.source.with_steps(run).step_runs.get(job.step) if run and whole.has_begun else None
        if step is None:
            return Ancestor(job, "done" if whole.status == "done" else "open", own)
        is_done = step.state == "succeeded" or step.reason == "not_needed"
        return Ancestor(
            job, "done" if is_done else "open" if step.is_open else "failed", own, step, step, step.close_time
        )


_STATUSES: dict[str, Status] = {
    "succeeded": "done",
    "skipped": "done",
    "open": "open",
    "unsuccessful": "failed",
}


def is_pipeline(definition: Definition) -> bool:
    return bool(definition.steps or definition.after)


def usual_of(successes: Sequence[Run]) -> Usual | None:
    """Returns how these runs or steps usually go, newest first, once there are enough to tell."""
    if len(successes) < MIN_SAMPLES:
        return None
    ends = [(run.close_time or 0.0, began(run)) for run in successes]
    seconds = statistics.median(max(0.0, end - (start or end)) for end, start in ends)
    return Usual(seconds, successes[0].current_try.announced or successes[0].attempt < 1)


def _has_steps(whole: Ancestor) -> bool:
    return whole.definition is not None and bool(whole.definition.steps)
