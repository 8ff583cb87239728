"""Holds what is known about the time that `why` was asked about."""

from typing import NamedTuple

from msgspec import Struct

from ....broker.transport import QueueDepth
from ....messages.definition import Definition, TimeSpec
from ....messages.pools import PoolRecord
from ....rules.runs.model import Revision, Run, Schedule
from ....rules.sla.model import StoredViolation
from ....rules.times import timetable
from ....rules.upstreams.readiness import Known
from ....rules.windows import Windows
from ..wording import backfill_command, local


class Revisions(NamedTuple):
    """The revisions before and after a time, each list nearest first. The first of `earlier` was in force."""

    earlier: list[Revision]
    later: list[Revision]

    @property
    def in_force(self) -> Revision | None:
        return self.earlier[0] if self.earlier else None

    @property
    def end_of_pause(self) -> Revision | None:
        if self.in_force is None or not self.in_force.paused:
            return None
        return next((revision for revision in self.later if not revision.paused), None)

    @property
    def generated(self) -> bool:
        """Says whether the due times of the revision in force got rows, then or when a resume caught up."""
        end = self.end_of_pause
        is_active = self.in_force is not None and self.in_force.status == "active"
        return is_active or bool(end and end.catches_up)


class Gap(NamedTuple):
    """The first due time of an upstream that a start lacks, if there is one, and what has become of it."""

    key: str
    time: int | None
    upstream: Known | None
    run: Run | None  # the row that decides that time, which dropped times may share


class Facts(Struct, frozen=True, kw_only=True):
    """Everything that an explanation is made from."""

    time: int
    now: float
    schedule: Schedule
    revisions: Revisions
    # The one in force at the time, and the one that the run was sent under. An edit may lie between.
    definition: Definition
    run_definition: Definition
    run: Run | None = None
    steps: dict[str, Run] = {}  # those of the run, or of the run that it is a step of
    was_put_late: bool = False  # an `at` that had passed when it was put
    blocker: Run | None = None
    blocker_step: Run | None = None  # the one that tells most, if the blocker has steps
    stopper: Run | None = None  # the newer start that had the run stopped
    manual_runs: list[Run] = []
    violations: list[StoredViolation] = []
    root_steps: dict[str, str] = {}  # by id, the names of the steps that those blame
    shard: int = 0
    shard_is_owned: bool = True
    depth: QueueDepth | None = None  # of the run's queue, while the run or its blocker is queued
    # How many messages wait in the queue that brings the next word of an open run.
    backlog: int = 0
    windows: Windows | None = None
    # The pool that the run waits for, and how many come before it unless it has been granted a slot.
    pool: PoolRecord | None = None
    waiters_ahead: int | None = None
    gaps: list[Gap] = []
    has_dependants: bool = False

    @property
    def key(self) -> str:
        return self.schedule.record.key

    @property
    def timezone(self) -> str:
        return self.definition.times.timezone

    @property
    def backfill_command(self) -> str:
        first = last = self.time
        if self.run and self.run.last_nominal_time:
            first, last = self.run.nominal_time, self.run.last_nominal_time
        return backfill_command(self.key, first, last)

    def at(self, time: float) -> str:
        """Formats a time for a sentence that follows the asked time."""
        return local(time, self.timezone, beside=self.time)


class Account(Struct, frozen=True):
    """A part of an explanation: sentences on what happened, and on what to do about it."""

    sentences: list[str]
    advice: list[str] = []


def is_due(spec: TimeSpec, time: int) -> bool:
    return timetable(spec).next_after(time - 1) == time


def revision_that_put(run: Run, revisions: list[Revision]) -> Revision | None:
    """Returns the put that made the run's row, if one did, as happens for an `at` that has passed."""
    puts = (revision for revision in revisions if revision.definition_revision == revision.number)
    return next((revision for revision in puts if revision.time == run.buffered_time), None)
