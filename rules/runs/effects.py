"""Defines what goes into one transition of a schedule, and what comes out."""

from collections.abc import Callable, Collection, Mapping
from typing import Any, Literal

from msgspec import Struct

from ...messages.definition import Definition
from ...messages.internal import (
    BackfillTimes,
    BackfillWanted,
    ControlOrder,
    Due,
    FollowRerun,
    PoolGranted,
    Published,
    Requested,
    Retire,
    StartOrder,
)
from ...messages.notices import Notice
from ...messages.states import State
from ..history import HistoryRecord
from ..pools.model import PoolChange
from ..upstreams.model import Question, UpstreamEvidence
from ..windows import Windows
from .model import Revision, Run, Schedule, ScheduleRecord
from .named_times import RepairSource

Reply = dict[str, Any]

Quantity = Literal[
    "generate_latency",
    "action_delay",
    "action_e2e_delay",
    "callback_latency",
    "pickup_latency",
    "missed_catchup_window",
    "overlap_skipped",
    "skipped_for_backfill",
    "buffer_overruns",
    "action_success",
    "action_errors",
    "callback_ignored",
    "handed_back",
    "runs",
    "sla_violations",
    "sla_blocked_violations",
    "sla_warnings",
    "incidents",
    "steps",
    "step_delay",
    "upstream_wait",
    "upstream_timeouts",
    "reruns",
]
# A quantity, its amount, and its labels after namespace and backend.
Measure = tuple[Quantity, float, tuple[str, ...]]


class Wake(Struct, frozen=True):
    """Says that a timer is due: a run's, or without `run_id` the schedule's own."""

    key: str
    run_id: str | None = None


class Resend(Struct, frozen=True):
    """Says that a run's start may have been lost with a node, or with an in-process broker."""

    key: str
    run_id: str


class Rewind(Struct, frozen=True):
    """Says that the clock has jumped back, so a run's timers may count from a time still to come."""

    key: str
    run_id: str


Input = (
    Requested | Due | BackfillTimes | Published | Retire | Wake | Resend | Rewind | PoolGranted | FollowRerun
)


class TransitionContext(Struct, frozen=True):
    """The time of a transition, and how far the shard's knowledge of events reaches."""

    now: float
    # Since when this node has served the shard without a break.
    listening_since: float
    # Every event sent before this time has been applied. None until the first proof of that.
    watermark: float | None
    windows: Windows | None = None  # None if none was ever put


class Prefetched(Struct, frozen=True):
    """The rows that were read for a transition, beyond its schedule. `lookups.py` says which."""

    runs: dict[str, Run] = {}
    blocked: dict[str, list[Run]] = {}  # by the id of the run that they were dropped behind
    definitions: dict[tuple[str, int], Definition] = {}
    replies: dict[tuple[str, str], Reply] = {}  # by schedule and request id
    # Finds other rows as they were before the transition. Which steps an event reaches is not known ahead.
    read_runs: Callable[[Collection[str]], Mapping[str, Run]] | None = None
    pool_waiters: dict[str, list[str]] = {}  # the ids of all of them, by schedule
    upstreams: UpstreamEvidence = UpstreamEvidence()
    repairs: RepairSource | None = None
    unslotted: dict[str, list[str]] = {}  # the ids of the open runs that are not active, by schedule


class Transition(Struct, gc=False):
    """A schedule's next state, and what is to be done once that is durable."""

    schedule: Schedule
    # As it is stored.
    earlier_record: ScheduleRecord
    runs: dict[str, Run] = {}
    revisions: list[Revision] = []
    forgets_revisions: bool = False  # those before this transition's
    remembered: dict[str, Reply] = {}
    history: tuple[HistoryRecord, ...] = ()
    notices: list[Notice] = []
    replies: list[tuple[Requested, Reply]] = []
    orders: list[StartOrder | ControlOrder] = []
    backfills_wanted: list[BackfillWanted] = []
    generator_is_stale: bool = False
    # What the SLA monitor must look at again: nominal times, and None for a new revision.
    dirty_times: set[int | None] = set()
    measures: list[Measure] = []
    # Each change of a run's state, from and to. A new run comes from None.
    moves: list[tuple[State | None, State]] = []
    pool_changes: list[PoolChange] | None = None
    upstream_keys: tuple[str, ...] | None = None  # set when they may have changed
    upstream_questions: list[Question] | None = None  # see `upstream_gate.py`
    proofs_wanted: tuple[str, ...] = ()  # the upstreams whose events a time-out waits for
    follows: tuple[FollowRerun, ...] = ()
