"""Changing many schedules at once. Each change stands alone, so some may fail while the rest apply."""

import sys
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..messages.scalars import printable
from ..sdk import Client, DuelineError, Unavailable
from .failures import exit_status_of
from .progress import progress_bar

_COMMANDS_A_LIST = 1_000


class Outcome(NamedTuple):
    namespace: str
    schedule: str
    error: DuelineError | None = None

    def as_json(self) -> dict[str, object]:
        error = self.error and {"code": self.error.code, "message": str(self.error)}
        return {"namespace": self.namespace, "schedule": self.schedule, "ok": not error, "error": error}


def send_in_lists(client: Client, title: str, commands: Sequence[Mapping[str, object]]) -> list[Outcome]:
    results: list[object] = []
    with progress_bar(title, len(commands)) as show:
        for first in range(0, len(commands), _COMMANDS_A_LIST):
            part = commands[first : first + _COMMANDS_A_LIST]
            try:
                results += client.send_changes(part)
            except Unavailable as error:
                results += [error] * len(part)
            show(len(results))
            # Each further list would wait out the same silence.
            if all(isinstance(result, Unavailable) for result in results[first:]):
                break
    results += [Unavailable("not sent, since no node answers")] * (len(commands) - len(results))
    return [
        Outcome(str(each["namespace"]), str(each["schedule"]), got if isinstance(got, DuelineError) else None)
        for each, got in zip(commands, results, strict=True)
    ]


def report_failures(outcomes: Sequence[Outcome]) -> int:
    """Returns the exit status, which blames the input only if every failure does."""
    errors = [(outcome.schedule, outcome.error) for outcome in outcomes if outcome.error]
    for name, error in errors:
        print(printable(f"{name}: {error}"), file=sys.stderr)
    return min((exit_status_of(error) for _, error in errors), default=0)
