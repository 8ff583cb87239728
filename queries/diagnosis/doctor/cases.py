"""Holds what `doctor` knows about one schedule, and the symptoms that it can find there."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from msgspec import Struct

from ....broker.transport import QueueDepth
from ....messages.definition import Definition
from ....messages.diagnoses import Fault, FindingCode, Severity
from ....messages.states import Cause
from ....rules.runs.model import Revision, Run, ScheduleRecord
from ....rules.sla.model import StoredViolation
from ..run_times import duration, was_taken

# A start that waits this long in any one place is late.
LATE_SECONDS = 5.0
SKIPS_IN_A_ROW = 5
# Trouble is over once this many due times have followed without it.
RECOVERY_RUNS = 10


class WorkQueue(NamedTuple):
    name: str  # as the broker knows it
    depth: QueueDepth | None  # None when there is no such queue
    has_running_runs: bool  # of any schedule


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
    revisions: list[Revision] = []  # the newest few, oldest first; read only if a start was generated late
    violations: list[StoredViolation] = []
    shard: int = 0
    shard_is_owned: bool = True
    # By the id of a run that was sent and is not known to have been taken. Absent if it was not looked at.
    queues: dict[str, WorkQueue] = {}
    invoker_backlog: int = 0
    callback_backlog: int = 0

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

    def is_recent(self, run: Run) -> bool:
        return (
            run.close_time is None or max(run.close_time, run.current_try.completion_time or 0) >= self.since
        )

    def blocker_of(self, run: Run) -> Run | None:
        return self.known.get(run.blocked_by or "")

    def severity_of_past(self, troubled: Sequence[Run]) -> Severity:
        """Rates trouble that lost no due time for good, or that the policy allows: "info" once it is over."""
        last = max(run.nominal_time for run in troubled)
        followers = sum(run.nominal_time > last and not run.manual for run in self.runs)
        return "info" if followers >= RECOVERY_RUNS else "warning"


class Symptom(NamedTuple):
    """One thing that is wrong with one schedule.

    `weight` orders schedules with the same symptom. `fault` is set where it is not the code's usual one.
    """

    code: FindingCode
    severity: Severity
    detail: str
    run: Run | None = None
    weight: float = 0.0
    evidence: str | None = None
    fault: Fault | None = None


def due_times(runs: Sequence[Run]) -> int:
    return sum(run.count for run in runs)


def fault_of(cause: Cause | None) -> Fault:
    if cause in ("scheduler_delay", "late_callback", "broker"):
        return "system"
    return "workers" if cause == "no_worker" else "schedule"
