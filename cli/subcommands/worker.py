"""`dueline worker`: runs a file's commands, or a Python app's tasks."""

import functools
import importlib
import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

import msgspec
import typer

from ...broker.amqp.session import AmqpTransport
from ...broker.transport import Transport
from ...definitions.schedule_file import ScheduleFile, load_schedule_file
from ...messages.errors import Refusal, quoted
from ...messages.names import check_queue
from ...runners.command_tasks.open_files import fit_concurrency
from ...runners.command_tasks.process_tree import Guard
from ...runners.command_tasks.task import run_command
from ...sdk import Worker
from ..failures import reported_failures
from ..logs import configure_logging
from ..options import seconds_of

# With the cancelling that follows, it fits inside the 10 s that a container is given to stop.
COMMAND_DRAIN_SECONDS = 5.0
GRACE_SECONDS = 10.0

_APP = re.compile(r"([^\W\d][\w.]*):([^\W\d]\w*)")


def worker(
    target: Annotated[
        str,
        typer.Argument(
            metavar="FILE|MODULE:APP", help="A schedule file with tasks, or a dueline.sdk.Worker in a module."
        ),
    ],
    broker: Annotated[
        str | None, typer.Option(envvar="DUELINE_BROKER", metavar="URL", help="RabbitMQ's AMQP URL.")
    ] = None,
    queue: Annotated[
        list[str] | None,
        typer.Option(
            envvar="DUELINE_QUEUE",
            metavar="NAME",
            help="Take starts from this queue, in place of the tasks' own.",
        ),
    ] = None,
    concurrency: Annotated[
        int | None,
        typer.Option(
            envvar="DUELINE_CONCURRENCY", metavar="N", min=1, help="Most runs at once.", show_default="10"
        ),
    ] = None,
    drain: Annotated[
        str | None,
        typer.Option(
            envvar="DUELINE_DRAIN",
            metavar="DURATION",
            help="How long runs may go on after SIGTERM.",
            show_default="5s for a file, 25s for an app",
        ),
    ] = None,
    grace: Annotated[
        str,
        typer.Option(
            envvar="DUELINE_GRACE",
            metavar="DURATION",
            help="How long a cancelled command has between SIGTERM and SIGKILL.",
        ),
    ] = f"{GRACE_SECONDS:g}s",
) -> None:
    """Run tasks. SIGTERM lets runs finish first; Ctrl-C cancels them."""
    configure_logging()
    with reported_failures():
        if (app := _APP.fullmatch(target)) and not os.path.exists(target):
            chosen = _imported_worker(app[1], app[2])
        else:
            file = load_schedule_file(Path(target))
            variables = {"DUELINE_BROKER": broker or ""}
            chosen = command_worker(file, broker, variables, grace_seconds=seconds_of(grace, "--grace"))
        given = broker or chosen.broker
        if not given:
            raise Refusal("--broker: is required, unless DUELINE_BROKER is set")
        chosen.broker = AmqpTransport(given) if isinstance(given, str) else given
        chosen.queues = [check_queue(name) for name in queue or chosen.queues]
        chosen.concurrency = concurrency or chosen.concurrency
        if drain is not None:
            chosen.drain_seconds = seconds_of(drain, "--drain")
        if not chosen.tasks:
            raise Refusal(f"{target}: has no tasks, so a worker would have nothing to run")
        chosen.run()


def command_worker(
    file: ScheduleFile,
    broker: str | Transport | None,
    variables: Mapping[str, str] | None = None,
    *,
    grace_seconds: float = GRACE_SECONDS,
) -> Worker:
    """A worker for the file's `[tasks]`. It can serve only if there is at least one.

    Every command gets `variables`, so that `dueline step` inside it finds the same broker.
    """
    tasks = {
        name: msgspec.structs.replace(task, env={**(variables or {}), **task.env})
        for name, task in file.tasks.items()
    }
    return _CommandWorker(msgspec.structs.replace(file, tasks=tasks), broker, grace_seconds)


class _CommandWorker(Worker):
    def __init__(self, file: ScheduleFile, broker: str | Transport | None, grace_seconds: float) -> None:
        super().__init__(broker, queues=_queues_of(file), drain_seconds=COMMAND_DRAIN_SECONDS)
        self._guard = Guard()
        for name, task in file.tasks.items():
            self.tasks[name] = functools.partial(run_command, task, self._guard, grace_seconds)

    async def serve(self, *, share_loop: bool = False) -> None:
        self.concurrency = fit_concurrency(self.concurrency)
        with self._guard:
            await super().serve(share_loop=share_loop)


def _queues_of(file: ScheduleFile) -> list[str]:
    named_by: dict[str, set[str]] = {}
    for schedule, definition in file.definitions.items():
        named_by.setdefault(definition.task or schedule, set()).add(definition.queue)
    queues: set[str] = set()
    for name, task in file.tasks.items():
        queues |= {task.queue} if task.queue else named_by.get(name, {"default"})
    return sorted(queues)


def _imported_worker(module_name: str, attribute: str) -> Worker:
    sys.path.insert(0, os.getcwd())
    try:
        module = importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        # When the app is there and one of its own imports is not, its author needs the traceback.
        if not f"{module_name}.".startswith(f"{error.name}."):
            raise
        hint = '; leave out ".py"' if module_name.endswith(".py") else ""
        raise Refusal(f"there is no module {quoted(module_name)} here or on the path{hint}") from None
    app = getattr(module, attribute, None)
    if isinstance(app, Worker):
        return app
    others = [f"{module_name}:{name}" for name, value in vars(module).items() if isinstance(value, Worker)]
    hint = f"; did you mean {others[0]}?" if others else ""
    raise Refusal(f"{module_name}:{attribute}: is not a dueline.sdk.Worker{hint}")
