"""Holds the SLA monitor's records. They are stored by position, so fields are only ever appended."""

from collections.abc import Iterable
from typing import NamedTuple

from msgspec import Struct

from ...messages.definition import Definition
from ...messages.notices import Notice
from ...messages.states import Cause
from ...messages.violations import ViolationType
from ..incidents import OpenIncident
from ..runs.model import Run
from ..windows import Windows
from .latest_starts import Job
from .roots import Roots


class Withdrawal(Struct, frozen=True, array_like=True):
    """The end of a catch-up that held times back. Those share a row, so no row of their own excuses them."""

    after: int  # the nominal time past which they were held back
    time: float


class DeadlineRange(Struct, frozen=True, array_like=True):
    """The due times of one revision that still have a deadline to be judged."""

    definition_revision: int
    # For each of the definition's checks, the nominal time up to which it has been judged.
    cursors: tuple[int, ...]
    risk_cursor: int
    until: int | None = None  # None while the revision lasts
    paused_on_failure: bool = False
    deleted_time: float | None = None  # when the schedule was first deleted after this revision
    withdrawal: Withdrawal | None = None


class Unmet(Struct, frozen=True, array_like=True):
    """The latest due time for which one of a schedule's deadlines was breached, or is at risk."""

    step: str
    violation_type: str
    nominal_time: int
    is_warning: bool = False
    is_deleted: bool = False  # its schedule has been deleted since


class Forecast(Struct, frozen=True, array_like=True):
    """What the monitor keeps of its last look at a schedule's pipeline."""

    look_time: float | None = None
    suspected_time: float | None = None  # when a delay was first seen that has yet to be confirmed
    # Each nominal time that has been warned of, with the `Job` that is its root.
    roots: tuple[tuple[int, tuple[str, int, str]], ...] = ()
    cleared_until: int = 0  # the latest nominal time whose warning was taken back
    lacks_history: bool = False
    own_fingerprint: int = 0
    digest: int = 0  # of the ancestry that the store has


class AncestorMark(NamedTuple):
    """How another schedule, or one due time of it, stood at the last look."""

    ancestor: str
    nominal_time: int
    fingerprint: int


class Ancestry(NamedTuple):
    """What the store holds of a schedule's ancestors: marks to poll, and latest starts for their pools."""

    marks: list[AncestorMark]
    latest_starts: dict[Job, float]


class Blame(NamedTuple):
    """Why a deadline was missed or is at risk. In a pipeline, `blocked_by` is the id of the root."""

    cause: Cause
    why: str  # the same in words, for a notice
    put_late: bool = False
    blocked_by: str | None = None
    root_cause: Cause | None = None


class DeadlineRecord(Struct, frozen=True, array_like=True):
    """All that the monitor keeps about one schedule."""

    key: str
    revision: int = 0  # the last revision taken in
    ranges: tuple[DeadlineRange, ...] = ()
    wake_time: float | None = None
    recent_seconds: tuple[float, ...] = ()  # how long its latest successes took
    last_sampled: int = 0
    warned: tuple[int, ...] = ()  # nominal times whose deadlines are at risk and still ahead
    reports_starts: bool = True  # whether the latest success had sent `started`
    definition_revision: int = 0  # that of the last revision taken in
    incident: OpenIncident | None = None  # set while anything is unmet
    unmet: tuple[Unmet, ...] = ()
    notice_sequence: int = 0  # that of the latest notice
    # The latest violation's nominal time and cause, which the starts in a backlog behind it inherit.
    last_violation: tuple[int, str] | None = None
    forecast: Forecast | None = None  # only with steps, upstreams or a pool


class StoredViolation(Struct, frozen=True, array_like=True):
    """A violation as its row holds it. `alarms.violation_of` makes the wire's `Violation` of it."""

    nominal_time: int
    step: str
    violation_type: ViolationType
    run_id: str | None
    expected_time: float
    limit: float
    detected_time: float
    cause: Cause
    timezone: str
    day: str
    happened_time: float | None = None
    retracted_time: float | None = None
    count: int = 1
    last_nominal_time: int | None = None
    put_late: bool = False
    blocked_by: str | None = None
    root_cause: Cause | None = None

    @property
    def margin_seconds(self) -> float | None:
        return None if self.happened_time is None else self.limit - self.happened_time


class Tally(NamedTuple):
    """An addition to one day's totals. `outcome` is "met", or a violation's cause."""

    day: str
    step: str
    violation_type: ViolationType
    outcome: str
    amount: int
    first_nominal_time: int
    last_nominal_time: int
    margin_seconds: float | None = None
    margin_nominal_time: int | None = None  # where it is not the first


class NominalSpan(NamedTuple):
    """The nominal times after one, up to and including another."""

    after: int
    last: int


class Evidence(Struct, frozen=True):
    """What the store holds about the nominal times that a judgement concerns."""

    definitions: dict[int, Definition]
    # All runs but triggers, by nominal time.
    runs: dict[int, list[Run]] = {}
    # Set where a span held more rows than were read: nothing past it may be judged yet.
    complete_until: int | None = None
    dirty_times: list[int] = []  # those whose runs have changed since the last judgement
    violations: list[StoredViolation] = []  # those of the dirty times
    blockers: dict[str, Run] = {}  # by id, the runs that any of `runs` waited for
    # The monitor gave up waiting for workers' events, so the runs may have got further than they show.
    lacks_events: bool = False
    windows: Windows | None = None
    roots: Roots | None = None  # only for a schedule with steps, upstreams or a pool
    is_forecast_stale: bool = False  # an ancestor has changed since the last look

    @property
    def newest_definition(self) -> Definition | None:
        return self.definitions[max(self.definitions)] if self.definitions else None


class Judgement(Struct):
    """A schedule's new record, and what is to be committed with it."""

    record: DeadlineRecord
    new_violations: list[StoredViolation] = []
    changed_violations: list[StoredViolation] = []
    tallies: list[Tally] = []
    notices: list[Notice] = []
    labels: dict[str, str] = {}  # the schedule's, for its notices
    incident_changes: list[str] = []  # "opened" or "closed", for the metrics
    windows: Windows | None = None  # which may waive a warning
    warning_causes: list[Cause] = []  # for the metrics
    ancestry: Ancestry | None = None  # set if the stored one is to be replaced


def merged(tallies: Iterable[Tally]) -> list[Tally]:
    """Adds up the tallies for each row of the totals, since a statement can add to a row only once."""
    rows: dict[tuple[str, ...], Tally] = {}
    for tally in tallies:
        if other := rows.get(tally[:4]):
            worst = min(other, tally, key=lambda each: each.margin_seconds or 0.0)
            tally = worst._replace(
                amount=other.amount + tally.amount,
                first_nominal_time=min(other.first_nominal_time, tally.first_nominal_time),
                last_nominal_time=max(other.last_nominal_time, tally.last_nominal_time),
                margin_nominal_time=worst.margin_nominal_time or worst.first_nominal_time,
            )
        rows[tally[:4]] = tally
    return list(rows.values())
