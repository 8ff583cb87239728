"""Builds the worker that runs a schedule file's tasks."""

import asyncio
import functools
import os
import resource
import signal
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

import msgspec

from ...broker.transport import Transport
from ...definitions.schedule_file import ScheduleFile
from ...definitions.tables import key_label
from ...definitions.task_reader import HttpTask
from ...messages.amounts import counted
from ...messages.errors import Refusal, collecting
from ...sdk import Worker
from ...sdk.connection import log
from ...sdk.worker.execution import Task
from ..http_tasks import Endpoint, prepare_calls
from .guard import Guard
from .spawn import Program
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
    queues: Sequence[str] = (),
    read_again: Callable[[], ScheduleFile] | None = None,
) -> Worker:
    """Returns a worker for the file's `[tasks]`. It can serve only if there is at least one.

    Every command gets `variables`, so that `dueline step` inside it finds the same broker. `queues` stand
    in for the tasks' own. On SIGHUP, the tasks become those that `read_again` returns.
    """
    return _CommandWorker(file, broker, variables or {}, grace_seconds, queues, read_again)


class _CommandWorker(Worker):
    def __init__(
        self,
        file: ScheduleFile,
        broker: str | Transport | None,
        variables: Mapping[str, str],
        grace_seconds: float,
        queues: Sequence[str],
        read_again: Callable[[], ScheduleFile] | None,
    ) -> None:
        super().__init__(broker, queues=queues or _queues_of(file), drain_seconds=_DRAIN_SECONDS)
        self._guard = Guard()
        self._variables, self._grace_seconds = variables, grace_seconds
        self._given_queues, self._read_again = list(queues), read_again
        self._makes_calls = any(isinstance(task, HttpTask) for task in file.tasks.values())
        self.tasks.update(self._tasks_of(file))

    def _tasks_of(self, file: ScheduleFile) -> dict[str, Task]:
        tasks: dict[str, Task] = {}
        problems: list[str] = []
        for name, task in file.tasks.items():
            if isinstance(task, HttpTask):
                with collecting(problems, f"task {key_label(name)}"):
                    tasks[name] = Endpoint(task, os.environ).call
            else:
                program = Program(msgspec.structs.replace(task, env={**self._variables, **task.env}))
                tasks[name] = functools.partial(run_command, program, self._guard, self._grace_seconds)
        if problems:
            raise Refusal(*problems)
        return tasks

    async def serve_until_signalled(self) -> None:
        requested = asyncio.Event()
        with suppress(RuntimeError, ValueError):  # only the main thread gets signals
            if self._read_again:
                asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, requested.set)
        reloading = asyncio.create_task(self._reload_when(requested))
        try:
            await super().serve_until_signalled()
        finally:
            reloading.cancel()

    async def _reload_when(self, requested: asyncio.Event) -> None:
        while await requested.wait():
            requested.clear()
            try:
                # On a thread, so that a large file does not hold up the heartbeats.
                tasks, queues = await asyncio.to_thread(self._read_tasks)
            except Exception as error:
                log.error("kept the tasks as they were, since reloading failed: %s", error)
            else:
                self._replace_tasks(tasks, queues)
                log.info("reloaded %s, for the queues %s", counted(len(tasks), "task"), ", ".join(queues))

    def _read_tasks(self) -> tuple[dict[str, Task], list[str]]:
        assert self._read_again is not None
        file = self._read_again()
        if not file.tasks:
            raise Refusal("there would be no tasks left")
        return self._tasks_of(file), self._given_queues or _queues_of(file)

    async def serve(self, *, share_loop: bool = False) -> None:
        self.concurrency = _fit_concurrency(self.concurrency)
        if self._makes_calls:
            await prepare_calls()
        with self._guard:
            await super().serve(share_loop=share_loop)


def _queues_of(file: ScheduleFile) -> list[str]:
    """Returns the tasks' work queues: each one's own, or else those of the jobs that run it."""
    named_by: dict[str, set[str]] = {}
    for schedule, definition in file.definitions.items():
        for job in definition.jobs():
            if not (definition.steps and job.capabilities.workers_own_queue):
                named_by.setdefault(job.task or schedule, set()).add(job.queue)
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
