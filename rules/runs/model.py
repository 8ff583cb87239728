"""The state that rules read and stores keep. It is stored by position, so fields are only ever appended."""

from typing import Literal, NamedTuple

from msgspec import Struct

from ...messages.definition import Definition, Overlap
from ...messages.states import OPEN_STATES, WAITING_STATES, BackfillScope, Cause, Reason, State, StopKind

MAX_WAITING_STARTS = 1_000
DEFERRED = -1

ScheduleStatus = Literal["active", "paused", "paused_on_failure", "exhausted", "deleted"]


class ClosedTry(Struct, frozen=True, array_like=True):
    """A try that was followed by another."""

    try_number: int
    state: State
    close_time: float
    sent_time: float | None
    start_time: float | None
    completed: bool
    error: str | None
    worker: str | None


class StepTimes(Struct, frozen=True, array_like=True):
    """The earliest of each, over all tries."""

    start_time: float | None = None
    success_time: float | None = None
    failure_time: float | None = None


class Run(Struct, array_like=True, omit_defaults=True, gc=False):
    """A row of the ledger. Only a Draft's own copy is ever changed."""

    run_id: str
    nominal_time: int
    suffix: str  # empty when automatic, "t…" for a trigger, "b…" for a backfill
    actual_time: float
    desired_time: float
    previous_nominal_time: int | None
    buffered_time: float
    policy: Overlap
    state: State = "buffered"
    attempt: int = 0
    try_number: int = 1
    # The definition frozen at attempt 1.
    definition_revision: int | None = None
    expires_at: float | None = None
    dispatch_time: float | None = None
    # When to publish again, in whichever way the state calls for.
    resend_time: float | None = None
    wake_time: float | None = None
    sent_time: float | None = None
    counted: bool = False
    start_time: float | None = None
    close_time: float | None = None
    # When the completion was applied, as opposed to when the worker finished.
    completion_time: float | None = None
    result: bytes | None = None
    error: str | None = None
    worker: str | None = None
    announced: bool = False  # a `started` has arrived
    claim: str | None = None
    grant_time: float | None = None
    heard_time: float | None = None
    reason: Reason | None = None
    cause: Cause | None = None
    blocked_by: str | None = None
    was_deferred: bool = False
    count: int = 1
    last_nominal_time: int | None = None
    # The earliest nominal time of the starts dropped behind this run, and when the latest was dropped.
    blocked_from: int | None = None
    blocked_until: float | None = None
    publish_error: str | None = None
    backing_off: bool = False
    progress: bytes | None = None
    progress_time: float | None = None
    stop: StopKind | None = None
    stop_time: float | None = None
    stop_sent_time: float | None = None
    probe_time: float | None = None
    turn: int = 0  # orders the starts of backfills
    input: bytes | None = None  # a trigger's own
    earlier_tries: tuple[ClosedTry, ...] = ()
    # The earliest event of any try. It proves a start no later than itself.
    alive_time: float | None = None
    steps: dict[str, StepTimes] = {}  # replaced, never changed: copies of a run share it
    first_dispatch_time: float | None = None  # set once a later attempt has replaced `dispatch_time`
    generated_time: float | None = None  # set when the invoker got the start long after the generator made it
    was_held_back: bool = False  # it got its row late because a catch-up had filled the buffer

    @property
    def manual(self) -> bool:
        return self.suffix != ""

    @property
    def from_backfill(self) -> bool:
        return self.suffix[:1] == "b"

    @property
    def is_open(self) -> bool:
        return self.state in OPEN_STATES

    @property
    def is_active(self) -> bool:
        """Whether overlap depends on this run. A schedule loads these; the others stay stored."""
        if self.policy == "allow_all":
            return self.state in WAITING_STATES or self.state == "dispatching"
        return self.state in OPEN_STATES


class BackfillRecord(Struct, array_like=True):
    suffix: str
    definition_revision: int
    from_time: int
    until: int
    cursor: int
    policy: Overlap
    only: BackfillScope
    turn: int
    buffered: int = 0
    # Its runs that no worker has yet, and whether workers have been seen to take any.
    ahead: int = 0
    picked_up: bool = False
    asked: int = 0
    asked_time: float = 0.0


class ScheduleRecord(Struct, array_like=True, omit_defaults=True, gc=False):
    """What changes about a schedule. Its size does not grow with its buffer or its history."""

    key: str
    # Rises with every era. It is the conflict token, and what a generator's batch is checked against.
    revision: int = 0
    definition_revision: int = 0
    status: ScheduleStatus = "deleted"
    cursor: int = 0
    next_time: float | None = None
    wake_time: float | None = None
    active_count: int = 0
    holder: str | None = None
    unslotted: int = 0  # open runs under allow_all
    last_holder: str | None = None
    freed_time: float = 0.0
    actions_used: int = 0
    action_count: int = 0
    last_result_time: float = 0.0
    last_result: bytes | None = None
    overlap_skipped: int = 0
    missed_catchup_window: int = 0
    buffer_dropped: int = 0
    manual_count: int = 0
    last_failure_time: float = 0.0
    last_failure: str | None = None
    last_failed_run: str | None = None
    note: str | None = None
    backfills: tuple[BackfillRecord, ...] = ()
    # Nominal times up to this one may have deadlines. None if none ever had.
    deadlines_until: float | None = None
    idle_since: float | None = None  # set while it is finished and has no work
    retired: bool = False  # deleted for being finished, rather than by a person
    catch_up_until: int | None = None  # set during a catch-up: nominal times up to this one are late
    catch_up_overflows: bool = False  # it has filled the buffer, and more due times wait past the cursor

    @property
    def paused(self) -> bool:
        return self.status in ("paused", "paused_on_failure")


class Revision(Struct, frozen=True, array_like=True, gc=False):
    """A span with one definition and one status. Its nominal times run from `after` to the next era's."""

    number: int
    after: int
    time: float
    status: ScheduleStatus
    definition_revision: int
    note: str | None = None
    # `at` times that had just passed when they were put. They lie before `after`, and belong here too.
    late_times: tuple[int, ...] = ()
    definition: Definition | None = None  # set where the era begins with a new one
    recovered: bool = False
    is_used_up: bool = False  # no actions remain, which a pause hides from `status`
    catches_up: bool = False  # it ends a pause, and the times of that pause are due
    # Set where it withdraws the times past this one, up to `after`, which a catch-up had held back.
    withdrawn_after: int | None = None


class Tail(NamedTuple):
    """The deferred automatic starts with this policy from this nominal time on, which are not in memory."""

    size: int
    since: int
    policy: Overlap


class Schedule(Struct, frozen=True, gc=False):
    record: ScheduleRecord
    definition: Definition
    active_runs: dict[str, Run]
    tail: Tail | None = None


def absent_schedule(key: str) -> Schedule:
    """A name that was never put behaves as one that was deleted."""
    return Schedule(ScheduleRecord(key), Definition(), {})
