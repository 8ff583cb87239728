"""Holds what `doctor` knows about one schedule, and the symptoms that it can find there."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

from msgspec import Struct

from ....broker.transport import QueueDepth
from ....messages.definition import Definition
from ....messages.diagnoses import Fault, FindingCode, Severity
from ....messages.pools import PoolRecord
from ....messages.states import Cause
from ....rules.runs.model import Revision, Run, ScheduleRecord
from ....rules.runs.pickup import was_taken
from ....rules.sla.model import StoredViolation
from ....rules.troubles import Trouble
from ....rules.windows import Cover
from ..run_times import duration

# A start that waits this long in any one place is late.
LATE_SECONDS = 5.0
SKIPS_IN_A_ROW = 5


class WorkQueue(NamedTuple):
    name: str  # as the broker knows it
    depth: QueueDepth | None  # None when there is no such queue
    has_running_runs: bool  # of any schedule


class UpstreamFaults(NamedTuple):
    unusable: tuple[tuple[str, str], ...] = ()  # each upstream that cannot succeed, with words on why
    cycle: tuple[str, ...] = ()
    may_name_cycle: bool = True


class Period(NamedTuple):
    since: float | None
    until: float | None = None  # None while it goes on


class Case(Struct, frozen=True, kw_only=True, dict=True):
    """One schedule with its recent history, and the state of its queues and its shard."""

    now: float
    since: float
    record: ScheduleRecord
    definition: Definition
    # Oldest first. They reach back past `since`, so that a rare schedule has a history too.
    runs: list[Run]
    # Those runs, its open ones, and those that blocked any of them.
    known: dict[str, Run]
    revisions: list[Revision] = []  # the newest few, oldest first
    violations: list[StoredViolation] = []  # newest first
    standing: list[Trouble] = []
    shard: int = 0
    shard_is_owned: bool = True
    # The open steps that have waited longest for a worker or a queue, each with its definition.
    waiting_steps: list[tuple[Run, Definition]] = []
    # By the id of a run or a step that was sent and is not known to have been taken, if it was looked at.
    queues: dict[str, WorkQueue] = {}
    # The definition's queue, if a run that has ended may have left its start there.
    own_queue: WorkQueue | None = None
    invoker_backlog: int = 0
    callback_backlog: int = 0
    cover: Cover | None = None
    upstream_faults: UpstreamFaults = UpstreamFaults()
    # By name, the pools that it names or waits for. One that was never put may be None.
    pools: dict[str, PoolRecord | None] = {}
    # By pool, how many of its tries wait, and since when.
    pool_waits: dict[str, tuple[int, float | None]] = {}

    @cached_property
    def recent(self) -> list[Run]:
        """Returns the runs that are open, or that anything has happened to from `since` on."""
        return [run for run in self.runs if self.is_recent(run)]

    @cached_property
    def open_runs(self) -> list[Run]:
        return sorted((run for run in self.known.values() if run.is_open), key=lambda run: run.buffered_time)

    @cached_property
    def longest_success(self) -> float | None:
        successes = (run for run in self.known.values() if run.state == "succeeded")
        return max((duration(run, self.now) for run in successes), default=None)

    @cached_property
    def longest_taken(self) -> float | None:
        """Returns the longest duration of the runs that a worker is known to have had, open ones too."""
        return max((duration(run, self.now) for run in self.known.values() if was_taken(run)), default=None)

    @cached_property
    def workers_announce(self) -> bool:
        """Says whether workers report a start as soon as they take it. Celery's hold several first."""
        if self.definition.capabilities.holds_starts_silently:
            return False
        taken = sorted(filter(was_taken, self.known.values()), key=lambda run: run.buffered_time)
        return self.definition.claims or (
            bool(taken) and all(run.current_try.announced for run in taken[-3:])
        )

    @cached_property
    def _success_times(self) -> list[float]:
        return sorted(
            run.close_time or 0.0 for run in self.known.values() if run.state in ("succeeded", "sent")
        )

    def mended_time(self, time: float) -> float:
        """Returns when a run first succeeded from `time` on, or `time` itself if none is known to have."""
        index = bisect_left(self._success_times, time)
        return self._success_times[index] if index < len(self._success_times) else time

    def is_recent(self, run: Run) -> bool:
        return (
            run.close_time is None or max(run.close_time, run.current_try.completion_time or 0) >= self.since
        )

    def blocker_of(self, run: Run) -> Run | None:
        return self.known.get(run.blocked_by or "")

    def review(
        self,
        troubled: Sequence[Run],
        end_of: Callable[[Run], float | None],
        is_clean: Callable[[Run], bool] | None = None,
        occasions: int = 2,
        *,
        by_blocker: bool = False,
    ) -> tuple[list[Run], Period]:
        """Returns the troubled runs that are worth telling of, and their period.

        Trouble goes on if it has come on that many separate occasions, and no clean run has followed. So an
        outage is over when the nodes are back. Without `is_clean`, it is always over. With `by_blocker`,
        each run that held others up is an occasion.
        """

        def end(run: Run) -> float:
            return end_of(run) or self.now

        if is_clean and self.record.status == "active":
            ids = {run.run_id for run in troubled}
            clean = (
                r.nominal_time for r in self.runs if r.run_id not in ids and not r.manual and is_clean(r)
            )
            last_clean = max(clean, default=0)
            streak = [run for run in troubled if run.nominal_time > last_clean]
            seen, ended = 0, 0.0
            for run in streak:
                seen, ended = seen + (run.actual_time >= ended), max(ended, end(run))
            if (len({run.blocked_by for run in streak}) if by_blocker else seen) >= occasions:
                return streak, Period(min(run.actual_time for run in streak))
        past = [run for run in troubled if end(run) >= self.since]
        return past, Period(
            min((run.actual_time for run in past), default=None), max(map(end, past), default=None)
        )

    def was_put_late(self, run: Run) -> bool:
        """Says whether the run is of an `at` that had passed when it was put."""
        is_at = run.nominal_time in self.definition.times.at and run.nominal_time < run.buffered_time
        return is_at and any(revision.time == run.buffered_time for revision in self.revisions)

    def root_cause(self, cause: Cause | None, run: Run | None) -> Cause | None:
        """Corrects a recorded cause by what is known now. It is None for an `at` that was put late."""
        if run is None:
            return cause
        if cause in ("scheduler_delay", "job_slow") and self.was_put_late(run):
            return None
        blocker = self.blocker_of(run)
        if cause == "previous_run" and blocker is not None and not was_taken(blocker):
            queue = self.queues.get(blocker.run_id)
            if not blocker.is_open or (queue and queue.depth and queue.depth.ready):
                return "no_worker"
        return cause


class Symptom(NamedTuple):
    """One thing that is wrong with one schedule.

    `weight` orders schedules with the same symptom. `fault` is set where it is not the code's usual one.
    `severity` counts only while it goes on.
    """

    code: FindingCode
    severity: Severity
    detail: str
    period: Period
    run: Run | None = None
    weight: float = 0.0
    evidence: str | None = None
    fault: Fault | None = None
    cause: Cause | None = None
    run_id: str | None = None  # for a run that may have been pruned
    dependants: tuple[str, ...] = ()  # the keys of the schedules that it holds up
    subject: str | None = None  # the pool or the window that it is about

    @property
    def is_ongoing(self) -> bool:
        return self.period.until is None


def due_times(runs: Sequence[Run]) -> int:
    return sum(run.count for run in runs)


def fault_of(cause: Cause | None) -> Fault:
    if cause in ("scheduler_delay", "late_callback", "broker"):
        return "system"
    return "workers" if cause == "no_worker" else "schedule"
