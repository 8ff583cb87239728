"""The states of a run, and the reasons and causes that the ledger records."""

from typing import Literal, get_args

OpenState = Literal["buffered", "deferred", "dispatching", "queued", "running", "retrying"]
Status = Literal["succeeded", "failed", "cancelled", "terminated"]
State = Literal[OpenState, Status, "timed_out", "lost", "sent", "skipped", "missed"]

SkipReason = Literal[
    "overlap",
    "replaced",
    "coalesced",
    "paused",
    "exhausted",
    "deleted",
    "recovered",
    "window",
    "by_request",
    "upstream_failed",
    "not_needed",
    "withdrawn",
]
MissReason = Literal["not_buffered", "buffer_expired", "buffer_overrun", "not_picked_up", "upstream_timeout"]
Reason = Literal[SkipReason, MissReason]

Cause = Literal[
    "previous_run",
    "late_callback",
    "scheduler_delay",
    "no_worker",
    "broker",
    "job_slow",
    "job_failed",
    "window",
    "upstream",
    "pool",
]
# The gate's checks, in their order.
ObstacleKind = Literal["window", "upstream", "slot", "pool"]
# A step comes to the gate only after the steps before it.
WaitKind = Literal["step", ObstacleKind]

BackfillScope = Literal["all", "unsuccessful"]
StopKind = Literal["cancel", "terminate"]

STATES: tuple[str, ...] = get_args(State)
OPEN_STATES = frozenset(get_args(OpenState))
WAITING_STATES = frozenset({"buffered", "deferred"})
FAILED_STATES = frozenset({"failed", "timed_out", "lost"})
STOPPED_STATES = frozenset({"cancelled", "terminated"})
