"""Missed deadlines, and the reports on them."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from .states import Cause

ViolationType = Literal["START_TIME_BREACH", "END_TIME_BREACH"]


class Violation(Struct, frozen=True, kw_only=True):
    id: str
    namespace: str
    schedule: str
    step: str | None = None
    run_id: str | None = None
    nominal_time: datetime
    violation_type: ViolationType
    expected_time: datetime
    actual_time: datetime  # when it was detected
    creation_time: datetime
    cause: Cause
    retracted_time: datetime | None = None
    count: int = 1
    last_nominal_time: datetime | None = None
    # When the start or the success came, if it has.
    happened_time: datetime | None = None
    # Its `at` was put too late for the deadline. `cause` is then "job_slow", the schedule's own.
    put_late: bool = False
    # In a pipeline, the id of the run or the step at the root, and what was wrong with that.
    blocked_by: str | None = None
    root_cause: Cause | None = None


class Margin(Struct, frozen=True):
    """How long before its deadline something happened. Negative when it came after."""

    seconds: float
    namespace: str
    schedule: str
    nominal_time: datetime


class DeadlineCompliance(Struct, frozen=True, kw_only=True):
    """One kind of deadline, such as the end of the step "load"."""

    step: str | None
    violation_type: ViolationType
    due: int
    met: int
    breached: int
    compliance: float  # percent
    causes: dict[Cause, int]
    worst_margin: Margin | None


class GroupCompliance(Struct, frozen=True, kw_only=True):
    """The counts are of deadlines: a run with a start and an end deadline counts twice."""

    group: str | None  # None for the schedules that lack the label
    due: int
    met: int
    breached: int
    compliance: float
    deadlines: list[DeadlineCompliance]


class ComplianceReport(Struct, frozen=True):
    by: str
    groups: list[GroupCompliance]
