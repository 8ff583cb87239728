"""`dueline ping` and `dueline step`: they run a command, and tell Dueline how it went.

The job comes first. It starts before anything heavy is imported, the reporting is done on a thread that may
be abandoned, and even a bad setting is only a warning.
"""

import json
import os
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated, NoReturn

import typer

from ...messages.errors import Refusal, quoted
from ...messages.names import DEFAULT_NAMESPACE
from ...messages.scalars import printable
from ...node.dev.address import state_folder
from ...runners.wrapper.job import RUN_ID_FILE_VARIABLE, RUN_VARIABLE_PREFIX, Job
from ...runners.wrapper.wrapped_command import Ending, WrappedCommand
from ..connection import BrokerOption, NamespaceOption, ServerOption, Target, TokenOption
from ..options import seconds_of

_WAIT_SECONDS = 3.0
_HEARTBEAT_SECONDS = 10.0
_SHORTEST_HEARTBEAT_SECONDS = 0.1

WaitOption = Annotated[
    str,
    typer.Option(
        envvar="DUELINE_WAIT",
        metavar="DURATION",
        help="Longest wait for the report to get through, once the command has ended.",
    ),
]
# Typer would refuse to go on over a bad DUELINE_JSON, so `_wants_json` reads it.
JsonFlag = Annotated[
    bool, typer.Option("--json", help="Print what became of the report, after the command's own output.")
]


def ping(
    name: Annotated[str, typer.Argument(metavar="NAME", help='A schedule with protocol = "watch".')],
    command: Annotated[
        list[str] | None,
        typer.Argument(metavar="[-- COMMAND…]", help="The job. Without one, a success is reported."),
    ] = None,
    broker: BrokerOption = None,
    server: ServerOption = None,
    token: TokenOption = None,
    namespace: NamespaceOption = None,
    heartbeat: Annotated[
        str,
        typer.Option(
            envvar="DUELINE_HEARTBEAT",
            metavar="DURATION",
            help="Time between heartbeats: a third of the schedule's heartbeat_timeout, or less.",
        ),
    ] = f"{_HEARTBEAT_SECONDS:g}s",
    wait: WaitOption = f"{_WAIT_SECONDS:g}s",
    as_json: JsonFlag = False,
) -> None:
    """Run a job that cron or another system starts, and record it as a run of a watch schedule."""
    beat_seconds = max(_seconds(heartbeat, "--heartbeat", _HEARTBEAT_SECONDS), _SHORTEST_HEARTBEAT_SECONDS)
    target = Target(broker, namespace, server=server, token=token)
    with _run_id_file() as id_file:

        def report(job: Job) -> None:
            from ...runners.wrapper.job_reports import report_run

            report_run(
                job, target.transport, target.namespace or DEFAULT_NAMESPACE, name, beat_seconds, id_file
            )

        environment = _job_environment(target, name, id_file)
        job = _run(WrappedCommand(command, environment) if command else None, report, wait)
    _conclude(job, f"the run of {quoted(name)}", as_json)


def step(
    name: Annotated[str, typer.Argument(metavar="NAME", help="As in the schedule's sla.steps.")],
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND…", help="The step's work.")],
    broker: BrokerOption = None,
    server: ServerOption = None,
    token: TokenOption = None,
    wait: WaitOption = f"{_WAIT_SECONDS:g}s",
    as_json: JsonFlag = False,
) -> None:
    """Run a command as a named step, inside a script that `dueline worker` or `dueline ping` runs."""

    def report(job: Job) -> None:
        from ...runners.wrapper.job_reports import report_step

        report_step(job, Target(broker, server=server, token=token).transport, name)

    _conclude(_run(WrappedCommand(command, os.environ), report, wait), f"the step {quoted(name)}", as_json)


def _run(command: WrappedCommand | None, report: Callable[[Job], None], wait: str) -> Job:
    job = Job(command.start_time if command else None)
    if command and command.failure:
        _say(command.failure.error or "")

    def report_whatever_happens() -> None:
        try:
            report(job)
        except Exception as error:
            job.problem = f"the reporter failed with {type(error).__name__}"  # its text may hold the URL

    reporter = threading.Thread(target=report_whatever_happens, daemon=True)
    try:
        reporter.start()
    except RuntimeError as error:
        job.problem = str(error)
    job.ended.set_running_or_notify_cancel()  # a reporter that gives up must not cancel it
    job.ended.set_result(command.wait() if command else Ending(0, None, time.time()))
    if reporter.is_alive():
        reporter.join(_seconds(wait, "--wait", _WAIT_SECONDS))
    return job


def _conclude(job: Job, subject: str, as_json: bool) -> NoReturn:
    is_queued, problem = job.is_queued and not job.is_refused, job.problem
    if problem:
        _say(f"warning: {subject} {'is queued, but' if is_queued else 'was not reported:'} {problem}")
    status = job.ended.result().status
    if job.start_time is None and not is_queued:
        # With no command, reporting was the whole job.
        status = 2 if job.is_refused else 1
    if as_json or os.environ.get("DUELINE_JSON", "").lower() in ("1", "true", "yes", "on"):
        with suppress(OSError):
            summary = {"exit_code": status, "reported": is_queued, "run_id": job.run_id, "warning": problem}
            print(json.dumps(summary), flush=True)
    # An ordinary exit would wait for the reporter's helpers, such as a name lookup that hangs.
    os._exit(status)


def _job_environment(target: Target, name: str, id_file: Path | None) -> dict[str, str]:
    """What `dueline step` needs. The job may itself be inside some run, whose variables are not its own."""
    environment = {key: value for key, value in os.environ.items() if not key.startswith(RUN_VARIABLE_PREFIX)}
    environment |= {
        "DUELINE_RUN_NAMESPACE": target.namespace or DEFAULT_NAMESPACE,
        "DUELINE_RUN_SCHEDULE": name,
    }
    if id_file:
        environment[RUN_ID_FILE_VARIABLE] = str(id_file)
    if target.broker:
        environment["DUELINE_BROKER"] = target.broker
    else:
        if target.server:
            environment.pop("DUELINE_BROKER", None)
            environment |= {"DUELINE_SERVER": target.server, "DUELINE_TOKEN": target.token or ""}
        with suppress(OSError):
            environment["DUELINE_STATE"] = str(state_folder().absolute())  # the script may change folder
    return environment


@contextmanager
def _run_id_file() -> Iterator[Path | None]:
    try:
        descriptor, path = tempfile.mkstemp(prefix="dueline-run-id-")
    except OSError:
        yield None
        return
    os.close(descriptor)
    try:
        yield Path(path)
    finally:
        with suppress(OSError):
            os.unlink(path)


def _seconds(text: str, flag: str, default: float) -> float:
    try:
        return seconds_of(text, flag)
    except Refusal as refusal:
        _say(f"warning: {refusal}; using {default:g} s")
        return default


def _say(text: str) -> None:
    if sys.stderr:
        with suppress(OSError, ValueError):
            print(f"dueline: {printable(text)}", file=sys.stderr, flush=True)
