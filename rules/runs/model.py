"""Defines the state that rules read and stores keep. Only append to an `array_like` struct."""

from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple

from msgspec import Struct, field
from msgspec.structs import asdict, astuple, replace

from ...messages.definition import NO_DEFINITION, Definition, Overlap
from ...messages.states import (
    FAILED_STATES,
    OPEN_STATES,
    WAITING_STATES,
    BackfillScope,
    Cause,
    ObstacleKind,
    Reason,
    State,
    StopKind,
)
from ..incidents import OpenIncident
from ..upstreams.model import UpstreamWait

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
    """When a step first started, succeeded and failed, over all tries."""

    start_time: float | None = None
    success_time: float | None = None
    failure_time: float | None = None


class Obstacle(Struct, frozen=True, array_like=True):
    """A window, an upstream or a pool that holds a start at the gate."""

    kind: ObstacleKind
    name: str


class Requesters(Struct, frozen=True, array_like=True):
    """Who triggered, backfilled or reran a run, and who cancelled or skipped it."""

    requested_by: str | None = None
    stopped_by: str | None = None


class Dependant(Struct, frozen=True, array_like=True):
    """The due times of one schedule that are to follow a rerun, and the number for their reruns' ids."""

    key: str
    times: tuple[int, ...]
    number: int


class Repair(Struct, frozen=True, array_like=True):
    """What `rerun` and `skip` have to do with a run."""

    rerun_of: str | None = None
    skip_time: float | None = None
    skip_note: str | None = None
    # Of a rerun with `downstream`: the levels of dependants that have yet to follow, and when to look again.
    cascade: tuple[tuple[Dependant, ...], ...] = ()
    look_time: float = 0.0
    look_seconds: float = 0.0
    follows: tuple[str, ...] = ()  # the upstreams' reruns that this run answers


class GraphState(Struct, frozen=True, array_like=True):
    """What a step, or a run that has steps, needs to know of the others."""

    step: str | None = None  # None for the run
    position: int = 0
    step_count: int = 0  # of a run that has begun
    open_count: int = 0  # a run's open steps, or a step's open predecessors
    settled_as: str | None = None  # the end of a step that has been passed on
    reuses: str | None = None  # the earlier run that a rerun takes results from, or a step's origin there
    repeats: tuple[str, ...] = ()  # until a rerun begins, the steps that it was asked to run again


class _GraphWithSteps(GraphState, frozen=True, array_like=True):
    """The state of a run with its steps' rows, which `with_steps` gives readers. It is never stored."""

    step_runs: dict[str, "Run"] = {}


class PoolRequest(Struct, frozen=True, array_like=True, gc=False):
    """A try's request for a slot of a pool. A run keeps its latest, also once that has ended."""

    pool: str
    number: int  # counts the run's requests, so that a grant serves one only
    try_number: int
    since: float
    priority: int
    workers_own_queue: bool
    # Set on a run's first try, which passes the gate again if the schedule changes while it waits.
    revision: int | None
    state: Literal["waiting", "holding", "ended"] = "waiting"
    granted_time: float | None = None
    is_paced: bool = False  # the pool has yet to hear that a worker has the start


class PoolWaiters(Struct, frozen=True, array_like=True):
    """Counts the tries of a schedule that wait for pools."""

    total: int
    first_tries: int  # of runs, which take up room in the buffer
    revision: int  # the latest that has been applied to all of them


class Try(Struct, gc=False):
    """One try of a run, from its start's way to the broker until its completion. A retry is a new one."""

    number: int = 1
    expires_at: float | None = None
    resend_time: float | None = None  # when to publish again, in whichever way the run's state calls for
    publish_error: str | None = None
    backing_off: bool = False
    sent_time: float | None = None
    worker: str | None = None
    announced: bool = False  # a `started` has arrived
    claim: str | None = None
    grant_time: float | None = None
    claim_time: float | None = None  # when the claim was sent; set only if its answer was late
    start_time: float | None = None
    heard_time: float | None = None
    heartbeat_time: float | None = None  # when the latest one was sent, by the worker's clock
    progress: bytes | None = None
    progress_time: float | None = None
    completion_time: float | None = None  # when the completion was applied, not when the worker finished
    result: bytes | None = None
    error: str | None = None
    handed_back: tuple[str, ...] = ()  # the latest claims that were given up, and are never granted again

    def has_expired(self, now: float) -> bool:
        return self.expires_at is not None and self.expires_at <= now


class Run(Struct, gc=False):
    """A row of the ledger: a due time or a manual start, and what became of it.

    Only a Draft's own copy is ever changed. `store/records.py` gives each field its place in the stored row.
    """

    run_id: str
    nominal_time: int
    suffix: str  # empty when automatic, "t…" for a trigger, "b…" for a backfill, "r…" for a rerun
    actual_time: float
    desired_time: float
    previous_nominal_time: int | None
    buffered_time: float
    policy: Overlap
    state: State = "buffered"
    input: bytes | None = None  # a trigger's own
    backfill_position: int = 0  # orders the starts of backfills
    generated_time: float | None = None  # set when the invoker got the start long after the generator made it
    was_held_back: bool = False  # it got its row late because a catch-up had filled the buffer
    was_deferred: bool = False
    # A row for dropped times may stand for many.
    count: int = 1
    last_nominal_time: int | None = None

    # Below 1 until the run is admitted. From then on it numbers the orders of the try that was last sent.
    attempt: int = 0
    definition_revision: int | None = None  # the definition that was frozen at admission
    dispatch_time: float | None = None
    first_dispatch_time: float | None = None  # set once a later attempt has replaced `dispatch_time`
    counted: bool = False
    wake_time: float | None = None
    alive_time: float | None = (
        None  # the earliest event of any try, which proves a start no later than itself
    )
    steps: dict[str, StepTimes] = {}  # replaced, never changed: copies of a run share it
    stop: StopKind | None = None
    stop_time: float | None = None
    stop_sent_time: float | None = None
    probe_time: float | None = None

    close_time: float | None = None
    reason: Reason | None = None
    cause: Cause | None = None
    blocked_by: str | None = None
    # The earliest nominal time of the starts dropped behind this run, and when the latest was dropped.
    blocked_from: int | None = None
    blocked_until: float | None = None

    waiting_for: tuple[Obstacle, ...] = ()  # a wait for the slot is not listed
    waited_for: Obstacle | None = None  # the latest window or upstream, or else a pool; it stays afterwards

    by: Requesters | None = None
    graph: GraphState | None = None
    pool_request: PoolRequest | None = None
    upstream_wait: UpstreamWait | None = None
    repair: Repair | None = None

    earlier_tries: tuple[ClosedTry, ...] = ()
    # The claims that held earlier tries, where they were made ahead and no job was known to have begun.
    claims_ahead: tuple[str, ...] = ()
    current_try: Try = field(default_factory=Try)

    @property
    def manual(self) -> bool:
        return self.suffix != ""

    @property
    def from_backfill(self) -> bool:
        return self.suffix[:1] == "b"

    @property
    def from_rerun(self) -> bool:
        return self.suffix[:1] == "r"

    @property
    def is_trigger(self) -> bool:
        """Says whether it belongs to no due time, and so counts for no deadline and no dependant."""
        return self.suffix[:1] == "t"

    @property
    def rerun_of(self) -> str | None:
        return self.repair.rerun_of if self.repair else None

    @property
    def skip_time(self) -> float | None:
        return self.repair.skip_time if self.repair else None

    @property
    def step(self) -> str | None:
        """Returns a step's name. A step has its run's `nominal_time` and `suffix`, and an id of its own."""
        return None if self.graph is None else self.graph.step

    @property
    def parent_id(self) -> str:
        """Returns the id of a step's run. For a run, that is its own."""
        return (
            self.run_id.rpartition("~")[0] + (self.suffix and f"~{self.suffix}") if self.step else self.run_id
        )

    @property
    def step_count(self) -> int:
        return 0 if self.graph is None else self.graph.step_count

    @property
    def open_steps(self) -> int:
        return self.graph.open_count if self.graph and self.graph.step is None else 0

    @property
    def open_predecessors(self) -> int:
        return self.graph.open_count if self.graph and self.graph.step else 0

    @property
    def step_runs(self) -> dict[str, "Run"]:
        return self.graph.step_runs if isinstance(self.graph, _GraphWithSteps) else {}

    @property
    def is_open(self) -> bool:
        return self.state in OPEN_STATES

    @property
    def waits_for_pool(self) -> bool:
        return self.pool_request is not None and self.pool_request.state == "waiting" and self.is_open

    @property
    def is_active(self) -> bool:
        """Says whether overlap depends on this run. A schedule loads these; the others stay stored."""
        if self.policy == "allow_all":
            if self.graph is not None and self.graph.step:
                return False
            return self.state == "dispatching" or (self.state in WAITING_STATES and not self.waits_for_pool)
        return self.state in OPEN_STATES


def without_result(run: Run) -> Run:
    """Returns a run without its result, so that a thousand can be held at once."""
    if run.current_try.result is None:
        return run
    return replace(run, current_try=replace(run.current_try, result=None))


def with_steps(run: Run, steps: Iterable[Run]) -> Run:
    """Returns a copy of a run that shows these steps, and those that their jobs have reported."""
    step_runs = {step.step or "": without_result(step) for step in steps}
    times = {name: _step_times(step) for name, step in step_runs.items()}
    for step in step_runs.values():
        for name in (name for name in step.steps if name not in step_runs):
            times[name] = _earliest_times(step.steps[name], times.get(name, StepTimes()))
    graph = replace(_GraphWithSteps(**asdict(run.graph or GraphState())), step_runs=step_runs)
    return replace(run, steps=times, graph=graph)


def _earliest_times(one: StepTimes, other: StepTimes) -> StepTimes:
    pairs = zip(astuple(one), astuple(other), strict=True)
    return StepTimes(*(min((time for time in pair if time is not None), default=None) for pair in pairs))


def _step_times(step: Run) -> StepTimes:
    ends = [(past.state, past.close_time) for past in step.earlier_tries] + [
        (step.state, step.close_time or 0)
    ]
    starts = step.current_try.start_time, step.alive_time, *(past.start_time for past in step.earlier_tries)
    return StepTimes(
        min((time for time in starts if time is not None), default=None),
        min((time for state, time in ends if state == "succeeded"), default=None),
        min((time for state, time in ends if state in FAILED_STATES), default=None),
    )


class BackfillRecord(Struct, array_like=True):
    """A backfill that still has times to put into the buffer."""

    suffix: str
    definition_revision: int
    from_time: int
    until: int
    cursor: int
    policy: Overlap
    only: BackfillScope
    position: int
    buffered: int = 0
    # Its runs that no worker has yet, and whether workers have been seen to take any.
    ahead: int = 0
    picked_up: bool = False
    asked: int = 0
    asked_time: float = 0.0
    by: str | None = None
    ignores_upstreams: bool = False


class PauseDetails(Struct, frozen=True, array_like=True):
    """When a pause ends by itself, and the notes that later pauses have replaced."""

    until: float | None = None
    earlier_notes: tuple[str, ...] = ()


class ScheduleRecord(Struct, array_like=True, omit_defaults=True, gc=False):
    """What changes about a schedule. Its size does not grow with its buffer or its history."""

    key: str
    # The current revision. It is the conflict token, and what a generator's batch is checked against.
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
    incident: OpenIncident | None = None  # set from a failed or missed run until the recovery
    notice_sequence: int = 0  # that of the latest notice about an incident
    completes_silently: bool = False  # its last worker reported nothing before the completion
    pool_waiters: PoolWaiters | None = None
    pause: PauseDetails | None = None
    skipped_times: tuple[int, ...] = ()  # skipped ahead of the cursor, so they have their rows already
    # Grows when a try or a step ends without success. Monitors poll it for the deadlines of dependants.
    setback_count: int = 0
    excused_until: float = 0.0  # a `skip` has settled the failures and misses up to this time

    @property
    def paused_until(self) -> float | None:
        return self.pause.until if self.pause else None

    @property
    def has_unreviewed_pool_waiters(self) -> bool:
        return self.pool_waiters is not None and self.pool_waiters.revision != self.revision

    @property
    def runs_waiting_for_pools(self) -> int:
        return self.pool_waiters.first_tries if self.pool_waiters else 0

    @property
    def paused(self) -> bool:
        return self.status in ("paused", "paused_on_failure")


class Revision(Struct, frozen=True, array_like=True, gc=False):
    """A span with one definition and one status. Its nominal times run from `after` to the next one's."""

    number: int
    after: int
    time: float
    status: ScheduleStatus
    definition_revision: int
    note: str | None = None
    # `at` times that had just passed when they were put. They lie before `after`, and belong here too.
    late_times: tuple[int, ...] = ()
    definition: Definition | None = None  # set where the revision begins with a new one
    recovered: bool = False
    is_used_up: bool = False  # no actions remain, which a pause hides from `status`
    catches_up: bool = False  # it ends a pause, and the times of that pause are due
    # Set where it withdraws the times past this one, up to `after`, which a catch-up had held back.
    withdrawn_after: int | None = None
    by: str | None = None  # the sender of the command that began it
    ends_timed_pause: bool = False

    @property
    def paused(self) -> bool:
        return self.status in ("paused", "paused_on_failure")


class Tail(NamedTuple):
    """The deferred automatic starts with this policy from this nominal time on, which are not in memory."""

    size: int
    since: int
    policy: Overlap
    # A window has held the starts ahead of them, so their rows may say that they wait for it.
    was_held: bool = False


class Schedule(Struct, frozen=True, gc=False):
    """A schedule as a transition needs it: its record, its definition and its active runs."""

    record: ScheduleRecord
    definition: Definition
    active_runs: dict[str, Run]
    tail: Tail | None = None


def absent_schedule(key: str) -> Schedule:
    """Returns the schedule for a name that was never put, which behaves as one that was deleted."""
    return Schedule(ScheduleRecord(key), NO_DEFINITION, {})


def is_head_used_up(active_runs: Mapping[str, Run], tail: Tail | None) -> bool:
    """Says whether the next start to go may be one that is not in memory."""
    return tail is not None and all(run.nominal_time >= tail.since for run in waiting_automatic(active_runs))


def waiting_automatic(active_runs: Mapping[str, Run]) -> list[Run]:
    return [run for run in active_runs.values() if run.attempt < 1 and not (run.manual or run.waits_for_pool)]
