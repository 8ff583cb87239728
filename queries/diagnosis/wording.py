"""Words the times, quotations, commands and advice that both `why` and `doctor` print."""

import json
import shlex
from datetime import datetime

import msgspec

from ...messages.instants import format_instant
from ...messages.names import DEFAULT_NAMESPACE, split_key
from ...messages.scalars import printable
from ...messages.zones import load_zone
from ...rules.shell_commands import about_run, next_command

RECOVER_ADVICE = (
    "Correct the nodes' clocks, stop the nodes, "
    "and run `dueline recover --cursors-only` with their `--store`."
)
LATE_CALLBACK_ADVICE = (
    "See why completions arrive late: a backlog in dueline.callback, a worker that reports late, "
    "or a worker's clock that is behind."
)

_MAX_EXCERPT_CHARACTERS = 300


def local(time: float, timezone: str, *, beside: float | None = None) -> str:
    """Formats a time in a zone. The date is left out if `beside`, which the reader was just told, has it."""
    zone = load_zone(timezone)
    moment = datetime.fromtimestamp(time, zone)
    if beside is not None:
        other = datetime.fromtimestamp(beside, zone)
        if (other.date(), other.utcoffset()) == (moment.date(), moment.utcoffset()):
            return f"{moment:%H:%M:%S}"
    return f"{moment:%a %Y-%m-%d %H:%M:%S %Z}"


def excerpt(text: str) -> str:
    """Quotes a note or an error on one line. A long one keeps its end, where a traceback says most."""
    line = " ".join(text.split())
    if len(line) > _MAX_EXCERPT_CHARACTERS:
        line = "…" + line[-_MAX_EXCERPT_CHARACTERS:]
    return f'"{printable(line)}"'


def as_json(value: object) -> str:
    """Returns a user's value as JSON on one line. Characters that could steer a terminal are escaped."""
    text = msgspec.json.format(msgspec.json.encode(value), indent=0).decode()
    return "".join(each if each.isprintable() else json.dumps(each)[1:-1] for each in text)


def shortened(text: str) -> str:
    return text if len(text) <= _MAX_EXCERPT_CHARACTERS else f"{text[:_MAX_EXCERPT_CHARACTERS]}…"


def command(verb: str, key: str, *options: str) -> str:
    """Returns a command about a schedule that is safe to paste into a shell."""
    namespace, name = split_key(key)
    words = [*options, *([] if namespace == DEFAULT_NAMESPACE else [f"--namespace={namespace}"])]
    words = [*words, "--", name] if name.startswith("-") else [name, *words]
    return f"`{shlex.join(['dueline', *verb.split(), *words])}`"


def backfill_command(key: str, first: int, last: int, *options: str) -> str:
    return command("backfill", key, "--from", format_instant(first), "--to", format_instant(last), *options)


def why_command(key: str, nominal_time: int) -> str:
    return f"`{next_command(key, nominal_time)}`"


def run_command(verb: str, run_id: str, *options: str) -> str:
    return f"`{about_run(verb, run_id, *options)}`"
