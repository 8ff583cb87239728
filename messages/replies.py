"""What a request with `reply_to` gets back."""

from datetime import datetime
from typing import Any, Generic, TypeVar

from msgspec import Struct

from .definition import Overlap
from .errors import ErrorCode
from .starts import MissingUpstream
from .states import BackfillScope, Cause, Reason, State, WaitKind
from .windows import WindowStatus

Item = TypeVar("Item")


def success(result: object = None) -> dict[str, Any]:
    return {"ok": True, "result": {} if result is None else result}


def failure(code: ErrorCode, message: str) -> dict[str, Any]:
    return {"ok": False, "error": {"code": code, "message": message}}


class EarlierTry(Struct, frozen=True):
    try_number: int
    state: State
    close_time: datetime
    error: str | None = None
    worker: str | None = None


class WaitingFor(Struct, frozen=True):
    """What holds a start: a step, window, upstream or pool by its name, or the slot by its schedule's."""

    kind: WaitKind
    name: str


class StepRecord(Struct, frozen=True):
    """A step of a run. Its first three times are the earliest over all tries.

    A step that the job reported itself has only those.
    """

    start_time: datetime | None = None
    success_time: datetime | None = None
    failure_time: datetime | None = None
    run_id: str | None = None
    state: State | None = None
    reason: Reason | None = None
    blocked_by: str | None = None
    waiting_for: list[WaitingFor] = []
    try_number: int | None = None
    error: str | None = None
    worker: str | None = None
    desired_time: datetime | None = None
    sent_time: datetime | None = None
    close_time: datetime | None = None
    # In a rerun, the step of an earlier run whose outcome this one keeps.
    reused_from: str | None = None


class RunRecord(Struct, frozen=True, kw_only=True):
    """A row of the ledger."""

    run_id: str
    namespace: str
    schedule: str
    nominal_time: datetime
    actual_time: datetime
    desired_time: datetime
    attempt: int
    try_number: int
    manual: bool
    state: State
    reason: Reason | None = None
    cause: Cause | None = None
    blocked_by: str | None = None
    sent_time: datetime | None = None
    start_time: datetime | None = None
    close_time: datetime | None = None
    count: int = 1
    last_nominal_time: datetime | None = None
    backfill_id: str | None = None
    worker: str | None = None
    progress: Any = None
    result: Any = None
    error: str | None = None
    earlier_tries: list[EarlierTry] = []
    steps: dict[str, StepRecord] = {}
    waiting_for: list[WaitingFor] = []
    missing_upstream: list[MissingUpstream] = []
    # Who triggered, backfilled or reran it, and who cancelled or skipped it.
    requested_by: str | None = None
    stopped_by: str | None = None
    rerun_of: str | None = None
    # When the `skip` command left out its due time. A run that had closed by then keeps its state.
    skip_time: datetime | None = None
    skip_note: str | None = None


class Counts(Struct, frozen=True):
    action_count: int = 0
    overlap_skipped: int = 0
    missed_catchup_window: int = 0
    buffer_dropped: int = 0


class BackfillResult(Struct, frozen=True, kw_only=True):
    """Of `backfill`. `left_out` counts the due times of its span that had not come, and so do not run."""

    backfill_id: str
    left_out: int = 0


class BackfillProgress(Struct, frozen=True, kw_only=True):
    """A backfill that still has times to buffer. `cursor` is the last one that it has passed."""

    backfill_id: str
    from_time: datetime
    to_time: datetime
    cursor: datetime | None
    overlap: Overlap
    only: BackfillScope
    buffered: int
    requested_by: str | None = None


class ScheduleSummary(Struct, frozen=True, kw_only=True):
    namespace: str
    schedule: str
    definition: dict[str, Any]
    state: str  # active, paused, exhausted, or idle when it has no time ahead
    paused: bool
    paused_until: datetime | None = None
    note: str | None = None
    # The notes that later pauses have replaced, oldest first.
    earlier_notes: list[str] = []
    conflict_token: int
    remaining_actions: int | None = None
    next_times: list[datetime]
    info: Counts


class RelatedSchedule(Struct, frozen=True):
    """An upstream or a dependant. An upstream may have been deleted, or never put."""

    namespace: str
    schedule: str
    exists: bool = True


class Description(ScheduleSummary, frozen=True, kw_only=True):
    buffer: list[RunRecord]
    running: list[RunRecord]
    backfills: list[BackfillProgress] = []
    paused_by: str | None = None
    defined_by: str | None = None
    # The maintenance windows that cover it, and are in force or to come.
    windows: list[WindowStatus] = []
    upstreams: list[RelatedSchedule] = []
    dependants: list[RelatedSchedule] = []


class ShardStatus(Struct, frozen=True, kw_only=True):
    """The backlog is written when it has changed, so with a live owner an old figure is still a true one."""

    shard: int
    owner: str | None
    range_id: int
    backlog: int | None
    open_runs: dict[str, int]
    backlog_age_seconds: float | None
    oldest_queued_time: datetime | None


class NodeStatus(Struct, frozen=True):
    name: str
    level: int


class Cluster(Struct, frozen=True, kw_only=True):
    """The shards, and the live nodes' feature levels. A node of level 1 answers with the shards alone."""

    items: list[ShardStatus]
    next_page: str | None = None
    nodes: list[NodeStatus] = []
    # The lowest level that a node must have, and the feature whose use raised it.
    required_level: int | None = None
    required_by: str | None = None


class Page(Struct, Generic[Item], frozen=True):
    items: list[Item]
    next_page: str | None = None
