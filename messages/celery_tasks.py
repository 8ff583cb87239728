"""What Dueline sends to Celery's workers: tasks in Celery's protocol 2, and revocations."""

import re
from typing import Any, NamedTuple

import msgspec

from .errors import quoted, unknown
from .instants import LATEST_INSTANT, to_datetime
from .starts import Control

DEFAULT_CELERY_QUEUE = "celery"
TASK_ID_PREFIX = "dueline:"

_TASK_ID = re.compile(rf"{TASK_ID_PREFIX}([1-9][0-9]{{0,8}}):(.+)")
_INPUT_KEYS = ("args", "kwargs")
_NO_CANVAS = {"callbacks": None, "errbacks": None, "chain": None, "chord": None}
_MAX_SHOWN_CHARACTERS = 1_024
_START_A_WORKER = ": start a Celery worker with -Q "

Headers = dict[str, str | bool | int]


class CeleryTask(NamedTuple):
    headers: Headers
    body: bytes


def missing_queue_error(queue: str) -> str:
    return f"the broker has no queue {queue}{_START_A_WORKER}{queue} on this virtual host"


def is_queue_missing(publish_error: str | None) -> bool:
    """Says whether a Celery queue was missing. Its workers declare it, so that is not the broker's fault."""
    return _START_A_WORKER in (publish_error or "")


def format_task_id(run_id: str, try_number: int) -> str:
    """Returns a task's id, which names the run and the try because Celery reports nothing else."""
    return f"{TASK_ID_PREFIX}{try_number}:{run_id}"


def parse_task_id(task_id: object) -> tuple[str, int] | None:
    """Returns the run's id and the try, or None for someone else's task."""
    match = _TASK_ID.fullmatch(task_id) if isinstance(task_id, str) else None
    return (match[2], int(match[1])) if match else None


def input_problems(value: object) -> list[str]:
    if value is None:
        return []
    if not isinstance(value, dict):
        return [f"input: a Celery task takes a table of args and kwargs, got {quoted(value)}"]
    problems = [
        f"input: the key {unknown(key, _INPUT_KEYS)} (a Celery task's arguments go inside these two)"
        for key in value
        if key not in _INPUT_KEYS
    ]
    if not isinstance(value.get("args"), list | tuple | None):
        problems.append(f"input: args: expected a list, got {quoted(value['args'])}")
    if not isinstance(value.get("kwargs"), dict | None):
        problems.append(f"input: kwargs: expected a table, got {quoted(value['kwargs'])}")
    return problems


def definition_problems(values: dict[str, Any], table: dict[Any, Any]) -> list[str]:
    """Returns what Celery does not allow in a schedule's `table`. `values` is what could be read of it."""
    problems = input_problems(table.get("input"))
    if table.get("timeout") is None:
        problems.append(
            'timeout: is required with protocol = "celery", since word of a task\'s end can be lost'
        )
    if values.get("claims"):
        problems.append('claims: cannot apply with protocol = "celery", whose workers do not claim')
    if "heartbeat_timeout" in values:
        problems.append('heartbeat_timeout: cannot apply with protocol = "celery", whose tasks send none')
    if values.get("encoding", "json") != "json":
        problems.append('encoding: is always "json" with protocol = "celery"')
    # Tasks go through the default exchange, which reaches every queue.
    if values.get("queue", "").startswith(("dueline.", "amq.")):
        problems.append(
            f"queue: {quoted(values['queue'])} is Dueline's or RabbitMQ's own, not one of Celery's"
        )
    return problems


def celery_task(
    task_id: str,
    name: str,
    arguments: Any,
    begin_by: float,
    retry_by: float,
    extras: dict[str, Any] | None = None,
) -> CeleryTask:
    """Builds a task that workers discard after `begin_by`, and its `self.retry()` after `retry_by`.

    The task finds `extras`, such as its step, as `self.request.dueline`.
    """
    if input_problems(arguments):
        # A trigger that waited while its schedule changed to this protocol. Its input is not dropped.
        arguments = {"args": [arguments]}
    args, kwargs = (arguments or {}).get("args") or [], (arguments or {}).get("kwargs") or {}
    headers: Headers = {
        "lang": "py",
        "task": name,
        "id": task_id,
        "root_id": task_id,
        "retries": 0,
        "expires": _expiry(begin_by),
        "argsrepr": repr(tuple(args))[:_MAX_SHOWN_CHARACTERS],
        "kwargsrepr": repr(kwargs)[:_MAX_SHOWN_CHARACTERS],
        "origin": "dueline",
        # Overrules the task's own setting, which would keep the rpc backend silent.
        "ignore_result": False,
    }
    # The worker judges this message by the header. It then lays the body's third part over the task's
    # request, and a retry copies its `expires` from there.
    embedded: dict[str, Any] = {**_NO_CANVAS, "expires": _expiry(retry_by)}
    if extras:
        embedded["dueline"] = extras
    return CeleryTask(headers, msgspec.json.encode([args, kwargs, embedded]))


def _expiry(time: float) -> str:
    return to_datetime(min(time, LATEST_INSTANT)).isoformat()


def revocation(control: Control) -> bytes:
    """Returns the body of a revocation. Unless it terminates, a task that has begun is left to finish."""
    arguments = {
        "task_id": format_task_id(control.run_id, control.try_number),
        "terminate": control.type == "terminate",
        "signal": "SIGTERM",
    }
    return msgspec.json.encode({"method": "revoke", "arguments": arguments, "destination": None})
