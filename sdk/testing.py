"""Runs a task as a worker would, with no broker and no node."""

import asyncio
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

import msgspec

from ..messages.names import DEFAULT_NAMESPACE, format_run_id, schedule_key
from ..messages.starts import Start
from ..messages.states import Status
from ..messages.values import pack_value, unpack_value
from .context import StepStatus, WorkerLink
from .loops import post
from .worker.execution import Outcome, Task, launch

__all__ = ["TaskOutcome", "run_task", "run_task_async"]


@dataclass(frozen=True)
class TaskOutcome:
    """What the worker would have reported. `progress`, `steps` and `logs` hold all that the task gave."""

    status: Status
    result: Any
    error: str | None
    retryable: bool
    progress: list[Any]
    steps: list[tuple[str, StepStatus]] = field(default_factory=list)
    logs: str = ""
    retry_after: float | None = None


def run_task(task: Task, /, *, cancel_after_seconds: float | None = None, **fields: Any) -> TaskOutcome:
    """Runs a plain or async task. `fields` set those of its context: `input`, `nominal_time` and so on."""
    return asyncio.run(run_task_async(task, cancel_after_seconds=cancel_after_seconds, **fields))


async def run_task_async(
    task: Task, /, *, cancel_after_seconds: float | None = None, **fields: Any
) -> TaskOutcome:
    """Does as `run_task` in an async test. An async task runs on the test's own loop."""
    loop = asyncio.get_running_loop()
    progress: list[Any] = []
    steps: list[tuple[str, StepStatus]] = []
    logs: list[str] = []
    link = WorkerLink(
        lambda packed: progress.append(unpack_value(packed)), lambda *step: steps.append(step), logs.append
    )
    if cancel_after_seconds == 0:
        link.request_stop("cancel")
    elif cancel_after_seconds is not None:
        loop.call_later(cancel_after_seconds, link.request_stop, "cancel")
    ended: asyncio.Future[Outcome] = loop.create_future()
    launch(task, _start(task, fields), link, loop, lambda outcome: post(loop, ended.set_result, outcome))
    status, result, error, retryable, retry_after = msgspec.structs.astuple(await ended)
    return TaskOutcome(
        status, unpack_value(result), error, retryable, progress, steps, "".join(logs), retry_after
    )


def _start(task: Task, fields: dict[str, Any]) -> Start:
    name = getattr(task, "__name__", "task")
    now = datetime.now(UTC).replace(microsecond=0)
    fields = {"namespace": DEFAULT_NAMESPACE, "schedule": name, "task": name, "nominal_time": now, **fields}
    fields.setdefault("actual_time", fields["nominal_time"])
    fields.setdefault("desired_time", fields["actual_time"])
    key = schedule_key(fields["namespace"], fields["schedule"])
    fields.setdefault("run_id", format_run_id(key, int(fields["nominal_time"].timestamp())))
    # As they would come off the wire: a tuple as a list, a date as text.
    for value in ("input", "last_result"):
        fields[value] = unpack_value(pack_value(fields.get(value), value))
    results = fields.get("results", {}).items()
    fields["results"] = {step: unpack_value(pack_value(result, "results")) for step, result in results}
    return Start(**fields)
