"""`dueline ping` and `step`. The job comes first: nothing heavy is imported, and a bad setting only warns."""

import json
import os
import time
from contextlib import suppress
from typing import Annotated, NoReturn

import typer

from ...messages.errors import Refusal, quoted
from ...messages.names import DEFAULT_NAMESPACE
from ...node.dev.address import state_folder
from ...runners.wrapper.job import Job
from ...runners.wrapper.reporter import Reporter, say
from ..connection import BrokerOption, NamespaceOption, ServerOption, Target, TokenOption
from ..options import option, seconds_of

_WAIT_SECONDS = 3.0
_HEARTBEAT_SECONDS = 10.0
_SHORTEST_HEARTBEAT_SECONDS = 0.1

WaitOption = Annotated[
    str,
    option("--wait", "DURATION", "Longest wait for the report to get through, once the command has ended."),
]
# Typer would refuse to go on over a bad DUELINE_JSON, so `_is_set` reads the variables of switches.
JsonFlag = Annotated[
    bool, typer.Option("--json", help="Print what became of the report, after the command's own output.")
]
NoLogsFlag = Annotated[
    bool, typer.Option("--no-logs", help="Leave the command's output alone, and do not send it to Dueline.")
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
        option(
            "--heartbeat",
            "DURATION",
            "Time between heartbeats: a third of the schedule's heartbeat_timeout, or less.",
        ),
    ] = f"{_HEARTBEAT_SECONDS:g}s",
    wait: WaitOption = f"{_WAIT_SECONDS:g}s",
    no_logs: NoLogsFlag = False,
    only_if_watched: Annotated[
        bool, typer.Option("--only-if-watched", help="Ask first, and do nothing once Dueline starts the job.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Run a job that cron or another system starts, and record it as a run of a watch schedule."""
    beat_seconds = max(_seconds(heartbeat, "--heartbeat", _HEARTBEAT_SECONDS), _SHORTEST_HEARTBEAT_SECONDS)
    target = Target(broker, namespace, server=server, token=token)
    reporter = Reporter(target.transport, _seconds(wait, "--wait", _WAIT_SECONDS))
    variables = _connection_variables(target)
    sends_logs = not (no_logs or _is_set("DUELINE_NO_LOGS"))
    namespace, run_id = namespace or DEFAULT_NAMESPACE, None
    if only_if_watched or _is_set("DUELINE_ONLY_IF_WATCHED"):
        run_id = _exit_unless_watched(reporter, namespace, name, as_json)
    job = reporter.ping(namespace, name, command, variables, beat_seconds, sends_logs, run_id)
    _conclude(job, f"the run of {quoted(name)}", as_json)


def _exit_unless_watched(reporter: Reporter, namespace: str, name: str, as_json: bool) -> str | None:
    """Exits with 0 if Dueline starts the job. Otherwise returns the watched run's id, if a node gave one."""
    start_time = time.time()
    from ...runners.wrapper.cut_over import ask_who_starts  # slow to import

    answer = ask_who_starts(reporter.transport, namespace, name, start_time, reporter.wait_seconds)
    warning = None
    if answer.is_remembered:
        action = "is left to Dueline, as last time" if answer.is_started_by_dueline else "is run here"
        warning = f"no node said who starts {quoted(name)}, so it {action}"
        say(f"warning: {warning}")
    if not answer.is_started_by_dueline:
        return answer.run_id
    if as_json or _is_set("DUELINE_JSON"):
        with suppress(OSError):
            summary = {"exit_code": 0, "reported": False, "run_id": None, "warning": warning}
            print(json.dumps(summary | {"started_by_dueline": True}), flush=True)
    os._exit(0)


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
    target = Target(broker, server=server, token=token)
    job = Reporter(target.transport, _seconds(wait, "--wait", _WAIT_SECONDS)).step(name, command)
    _conclude(job, f"the step {quoted(name)}", as_json)


def _conclude(job: Job, subject: str, as_json: bool) -> NoReturn:
    """Prints what became of the report, and exits with the command's status."""
    is_queued, problem = job.is_queued and not job.is_refused, job.problem
    if problem:
        say(f"warning: {subject} {'is queued, but' if is_queued else 'was not reported:'} {problem}")
    # Cron would mail a standing refusal after every run, to people who never asked for logs.
    elif (problem := job.output_problem) and (os.isatty(2) or not job.is_output_refused):
        say(f"warning: {problem}")
    status = job.ended.result().status
    if job.start_time is None and not is_queued:
        # With no command, reporting was the whole job.
        status = 2 if job.is_refused else 1
    if as_json or _is_set("DUELINE_JSON"):
        with suppress(OSError):
            summary = {"exit_code": status, "reported": is_queued, "run_id": job.run_id, "warning": problem}
            print(json.dumps(summary), flush=True)
    # An ordinary exit would wait for the reporter's helpers, such as a name lookup that hangs.
    os._exit(status)


def _connection_variables(target: Target) -> dict[str, str | None]:
    """Returns the variables that lead `dueline step` to the same node. None removes a variable."""
    if target.broker:
        return {"DUELINE_BROKER": target.broker}
    variables: dict[str, str | None] = {}
    if target.server:
        variables = {
            "DUELINE_BROKER": None,
            "DUELINE_SERVER": target.server,
            "DUELINE_TOKEN": target.token or "",
        }
    with suppress(OSError):
        variables["DUELINE_STATE"] = str(state_folder().absolute())  # the script may change folder
    return variables


def _is_set(variable: str) -> bool:
    return os.environ.get(variable, "").lower() in ("1", "true", "yes", "on")


def _seconds(text: str, flag: str, default: float) -> float:
    try:
        return seconds_of(text, flag)
    except Refusal as refusal:
        say(f"warning: {refusal}; using {default:g} s")
        return default
