"""What workers receive: starts on their work queue, and requests on `dueline.control`."""

from datetime import datetime
from typing import Any, Literal

from msgspec import Struct, field


class MissingUpstream(Struct, frozen=True):
    """A due time that a run needed, and goes without. It has no time if the upstream had none to match."""

    namespace: str
    schedule: str
    nominal_time: datetime | None


class PlainStart(Struct, frozen=True, kw_only=True, tag_field="type", tag="start"):
    """What every start has, and all that is sent for a run without steps."""

    run_id: str
    try_number: int = 1
    namespace: str
    schedule: str
    task: str
    input: Any = None
    nominal_time: datetime
    previous_nominal_time: datetime | None = None
    timezone: str = "UTC"
    actual_time: datetime
    desired_time: datetime
    attempt: int = 1
    manual: bool = False
    expires_at: datetime | None = None
    timeout: float | None = None
    heartbeat_timeout: float = 60.0
    last_result: Any = None
    last_failure: str | None = None
    # A worker may claim it before it has room, since the node takes it back.
    claim_ahead: bool = False


class Start(PlainStart, frozen=True, kw_only=True, tag="start"):
    """One try of one run, or of one step."""

    # Only a step's start has these. `results` has those of its predecessors, but for the omitted ones.
    step_name: str | None = field(default=None, name="step")  # a task's context has a method `step`
    parent_run_id: str | None = None
    results: dict[str, Any] = {}
    omitted_results: list[str] = []
    # Only under `on_upstream_timeout = "run"`, once the wait has timed out.
    missing_upstream: list[MissingUpstream] = []


class Control(Struct, frozen=True):
    """Asks whoever runs a try to stop it, or to say that it is alive."""

    type: Literal["cancel", "terminate", "probe"]
    run_id: str
    try_number: int
