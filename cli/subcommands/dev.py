"""`dueline dev`: runs a node, a broker, a store and a worker in one command."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from ...node.dev.address import DEFAULT_STATE
from ...node.dev.main import run_dev
from ...node.settings import DEFAULT_HTTP
from ..failures import reported_failures
from ..logs import configure_logging
from ..options import option, switch


def dev(
    file: Annotated[Path | None, typer.Argument(help="Schedules to put, and tasks to run.")] = None,
    http: Annotated[
        str | None,
        option(
            "--http",
            "HOST:PORT",
            "Serves the dashboard, the API and metrics.",
            show_default=f"{DEFAULT_HTTP}, if free",
        ),
    ] = None,
    token: Annotated[
        str | None,
        option(
            "--token",
            "TOKEN",
            "What HTTP asks for before a change.",
            show_default="one kept in the state folder",
        ),
    ] = None,
    state: Annotated[
        Path, option("--state", "FOLDER", "Holds the store and the broker's data.")
    ] = DEFAULT_STATE,
    in_process: Annotated[bool, switch("--in-process", "Do without RabbitMQ.")] = False,
) -> None:
    """Run a node, a broker, a store and a worker for the file's tasks, all private to this folder."""
    configure_logging(logging.WARNING)
    with reported_failures():
        run_dev(file, state, http, token, in_process)
