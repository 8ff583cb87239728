"""What workers send to `dueline.events`."""

from typing import Annotated, Literal, final

from msgspec import Meta, Struct

from .field_types import Id, Time, Value
from .names import DEFAULT_NAMESPACE
from .states import Status

# The `error` of a try that its own worker's shutdown stopped begins with this.
WORKER_STOPPED = "the worker was stopped"


class RunEvent(Struct, frozen=True, kw_only=True, omit_defaults=True, tag_field="type"):
    run_id: Id | None = None
    # For a `watch` schedule, these two stand in for `run_id`.
    namespace: str = DEFAULT_NAMESPACE
    schedule: str | None = None
    time: Time | None = None
    try_number: Annotated[int, Meta(ge=1, le=2**31)] = 1
    worker: Id | None = None


class Started(RunEvent, frozen=True, kw_only=True, tag="started"):
    """The worker has the start. With `claim`, it asks to be the only one that runs this try."""

    claim: Id | None = None
    # The job will begin only when the worker has room, so this is not its start time.
    ahead: bool = False
    # Gives the claim up. Its job has not begun, and never will on this claim.
    hand_back: bool = False


class Heartbeat(RunEvent, frozen=True, kw_only=True, tag="heartbeat"):
    """The worker is still running the try."""

    progress: Value | None = None


@final
class Step(RunEvent, frozen=True, kw_only=True, tag="step"):
    """A named part of the run has begun or ended."""

    step: str
    status: Literal["started", "succeeded", "failed"]


class Completed(RunEvent, frozen=True, kw_only=True, tag="completed"):
    """The try is over. This is the only event that a worker must send."""

    status: Status
    result: Value | None = None
    error: str | None = None
    retryable: bool = True
    start_time: Time | None = None
    # The next try, if there is one, waits at least so many seconds.
    retry_after: float | None = None


Event = Started | Heartbeat | Step | Completed
