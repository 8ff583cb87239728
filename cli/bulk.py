"""Changes many schedules at once. Each change stands alone, so some may fail while the rest apply."""

import sys
from collections.abc import Mapping, Sequence
from typing import Annotated, NamedTuple

import typer

from ..messages.errors import Refusal
from ..messages.scalars import printable
from ..sdk import Client, DuelineError, Unavailable
from .failures import exit_status_of
from .options import switch
from .progress import progress_bar

_BATCH_SIZE = 1_000

YesOption = Annotated[bool, switch("--yes", "Delete without asking.", short="-y")]


class Outcome(NamedTuple):
    namespace: str
    schedule: str
    error: DuelineError | None = None
    warning: str | None = None

    def as_json(self) -> dict[str, object]:
        error = self.error and {"code": self.error.code, "message": str(self.error)}
        record = {"namespace": self.namespace, "schedule": self.schedule, "ok": not error, "error": error}
        return record | ({"warning": self.warning} if self.warning else {})


def send_in_batches(client: Client, title: str, commands: Sequence[Mapping[str, object]]) -> list[Outcome]:
    """Sends the commands, and returns an outcome for each. It gives up once no node answers."""
    results: list[object] = []
    with progress_bar(title, len(commands)) as show:
        for first in range(0, len(commands), _BATCH_SIZE):
            part = commands[first : first + _BATCH_SIZE]
            try:
                results += client.send_changes(part)
            except Unavailable as error:
                results += [error] * len(part)
            show(len(results))
            # Each further batch would wait out the same silence.
            if all(isinstance(result, Unavailable) for result in results[first:]):
                break
    results += [Unavailable("not sent, since no node answers")] * (len(commands) - len(results))
    return [_outcome(command, result) for command, result in zip(commands, results, strict=True)]


def _outcome(command: Mapping[str, object], result: object) -> Outcome:
    """Names a pool or a window with its kind, as in "pool warehouse"."""
    kind = next(kind for kind in ("schedule", "pool", "window") if kind in command)
    name = str(command[kind]) if kind == "schedule" else f"{kind} {command[kind]}"
    error = result if isinstance(result, DuelineError) else None
    warning = result.get("warning") if isinstance(result, dict) else None
    return Outcome(str(command["namespace"]), name, error, warning)


def report_failures(outcomes: Sequence[Outcome]) -> int:
    """Prints the failures, and returns an exit status that blames the input only if every one does."""
    errors = [(outcome.schedule, outcome.error) for outcome in outcomes if outcome.error]
    for name, error in errors:
        print(printable(f"{name}: {error}"), file=sys.stderr)
    return min((exit_status_of(error) for _, error in errors), default=0)


def confirm_deletion(what: str) -> None:
    """Asks at the terminal, and returns only if the answer is yes."""
    if not sys.stdin.isatty():
        raise Refusal(f"--yes: is required to delete {what}, since there is no terminal to ask at")
    confirm(f"Delete {what}?")


def confirm(question: str) -> None:
    """Asks a question on standard input, and returns only if the answer is yes."""
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        print("Nothing was changed.", file=sys.stderr)
        raise typer.Exit(1)
