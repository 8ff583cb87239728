"""`dueline worker`: runs a file's tasks, or a Python app's tasks."""

import asyncio
import os
import re
from pathlib import Path
from typing import Annotated

import typer

from ...broker.amqp.session import AmqpTransport
from ...definitions.file_sets import load_file_set
from ...definitions.schedule_file import ScheduleFile
from ...messages.errors import Refusal
from ...messages.names import check_queue
from ...runners.command_tasks.worker import GRACE_SECONDS, command_worker
from ...runners.python_app import import_worker
from ...sdk import Worker
from ...sdk.worker.slots import MAX_AHEAD
from ..failures import reported_failures
from ..logs import configure_logging
from ..options import option, seconds_of, switch

_APP = re.compile(r"([^\W\d][\w.]*):([^\W\d]\w*)")


def worker(
    targets: Annotated[
        list[str],
        typer.Argument(
            metavar="FILE...|MODULE:APP",
            help="Schedule files with tasks or folders of them, or a dueline.sdk.Worker in a module.",
        ),
    ],
    broker: Annotated[str | None, option("--broker", "URL", "RabbitMQ's AMQP URL.")] = None,
    queue: Annotated[
        list[str] | None,
        option("--queue", "NAME", "Take starts from this queue, in place of the tasks' own."),
    ] = None,
    concurrency: Annotated[
        int | None, option("--concurrency", "N", "Most runs at once.", min=1, show_default="10")
    ] = None,
    claim_ahead: Annotated[
        int | None,
        option(
            "--claim-ahead",
            "N",
            "Most starts of short tasks that it claims before it has room.",
            min=0,
            show_default=str(MAX_AHEAD),
        ),
    ] = None,
    drain: Annotated[
        str | None,
        option(
            "--drain",
            "DURATION",
            "How long runs may go on after SIGTERM.",
            show_default="5s for a file, 25s for an app",
        ),
    ] = None,
    grace: Annotated[
        str, option("--grace", "DURATION", "How long a cancelled command has between SIGTERM and SIGKILL.")
    ] = f"{GRACE_SECONDS:g}s",
    no_logs: Annotated[bool, switch("--no-logs", "Do not send the tasks' output to Dueline.")] = False,
    http: Annotated[
        str | None, option("--http", "HOST:PORT", "Serves health and metrics.", envvar="DUELINE_WORKER_HTTP")
    ] = None,
) -> None:
    """Run tasks. SIGTERM lets runs finish first; Ctrl-C cancels them. SIGHUP reads the files again."""
    configure_logging()
    with reported_failures():
        target, queues = ", ".join(targets), [check_queue(name) for name in queue or ()]
        if (app := _APP.fullmatch(target)) and not os.path.exists(target):
            chosen = import_worker(app[1], app[2])
        else:

            def read() -> ScheduleFile:
                # Whether the times may be put is for `apply` to say.
                return load_file_set(list(map(Path, targets)), may_be_stored=True).for_worker()

            variables = {"DUELINE_BROKER": broker or ""}
            grace_seconds = seconds_of(grace, "--grace")
            chosen = command_worker(
                read(), broker, variables, grace_seconds=grace_seconds, queues=queues, read_again=read
            )
        given = broker or chosen.broker
        if not given:
            raise Refusal("--broker: is required, unless DUELINE_BROKER is set")
        chosen.broker = AmqpTransport(given) if isinstance(given, str) else given
        chosen.queues = [check_queue(name) for name in queue or chosen.queues]
        chosen.concurrency = concurrency or chosen.concurrency
        chosen.claim_ahead = chosen.claim_ahead if claim_ahead is None else claim_ahead
        chosen.send_logs &= not no_logs
        if drain is not None:
            chosen.drain_seconds = seconds_of(drain, "--drain")
        if not chosen.tasks:
            raise Refusal(f"{target}: has no tasks, so a worker would have nothing to run")
        if http:
            _run_with_health_port(chosen, http)
        else:
            chosen.run()


def _run_with_health_port(chosen: Worker, http: str) -> None:
    # Slow to import, and most workers serve no port.
    from ...runners.worker_metrics import WorkerMetrics
    from ...web.health import with_health_port

    def why_not_ready() -> str | None:
        return chosen.status().why_not_ready

    asyncio.run(with_health_port(http, WorkerMetrics(chosen), why_not_ready, chosen.serve_until_signalled))
