"""Builds the worker that runs a schedule file's commands."""

import functools
import os
import resource
from collections.abc import Mapping
from contextlib import suppress

import msgspec

from ...broker.transport import Transport
from ...definitions.schedule_file import ScheduleFile
from ...sdk import Worker
from ...sdk.connection import log
from .process_tree import Guard
from .task import run_command

# With the cancelling that follows, it fits inside the 10 s that a container is given to stop.
_DRAIN_SECONDS = 5.0
GRACE_SECONDS = 10.0
# For the broker's connections, the event loops, and the commands that are just starting.
_SPARE_DESCRIPTORS = 64


def command_worker(
    file: ScheduleFile,
    broker: str | Transport | None,
    variables: Mapping[str, str] | None = None,
    *,
    grace_seconds: float = GRACE_SECONDS,
) -> Worker:
    """Returns a worker for the file's `[tasks]`. It can serve only if there is at least one.

    Every command gets `variables`, so that `dueline step` inside it finds the same broker.
    """
    tasks = {
        name: msgspec.structs.replace(task, env={**(variables or {}), **task.env})
        for name, task in file.tasks.items()
    }
    return _CommandWorker(msgspec.structs.replace(file, tasks=tasks), broker, grace_seconds)


class _CommandWorker(Worker):
    def __init__(self, file: ScheduleFile, broker: str | Transport | None, grace_seconds: float) -> None:
        super().__init__(broker, queues=_queues_of(file), drain_seconds=_DRAIN_SECONDS)
        self._guard = Guard()
        for name, task in file.tasks.items():
            self.tasks[name] = functools.partial(run_command, task, self._guard, grace_seconds)

    async def serve(self, *, share_loop: bool = False) -> None:
        self.concurrency = _fit_concurrency(self.concurrency)
        with self._guard:
            await super().serve(share_loop=share_loop)


def _queues_of(file: ScheduleFile) -> list[str]:
    """Returns the work queues of the tasks: each one's own, or else those of the schedules that run it."""
    named_by: dict[str, set[str]] = {}
    for schedule, definition in file.definitions.items():
        named_by.setdefault(definition.task or schedule, set()).add(definition.queue)
    queues: set[str] = set()
    for name, task in file.tasks.items():
        queues |= {task.queue} if task.queue else named_by.get(name, {"default"})
    return sorted(queues)


def _fit_concurrency(wanted: int) -> int:
    """Returns how many commands fit the limit on open files, which it first raises as far as needed."""
    reserved = len(os.listdir("/dev/fd")) + _SPARE_DESCRIPTORS
    needed = reserved + wanted
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft == resource.RLIM_INFINITY or soft >= needed:
        return wanted
    # macOS has a ceiling of its own, below a hard limit that says "unlimited".
    with suppress(ValueError, OSError):
        raised = needed if hard == resource.RLIM_INFINITY else min(needed, hard)
        resource.setrlimit(resource.RLIMIT_NOFILE, (raised, hard))
        soft = raised
    fitting = max(1, soft - reserved)
    if fitting < wanted:
        text = "running at most %d commands at once, not %d: `ulimit -n` is %d, and would have to be %d"
        log.warning(text, fitting, wanted, soft, needed)
    return fitting
