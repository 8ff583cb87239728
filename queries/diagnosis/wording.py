"""Times, lengths and commands, as they stand in a sentence."""

import shlex
from datetime import datetime

from ...messages.names import DEFAULT_NAMESPACE, split_key
from ...messages.scalars import printable
from ...messages.zones import load_zone

RECOVER_ADVICE = "Correct the nodes' clocks, stop the nodes, and run `dueline recover --cursors-only`."
LATE_CALLBACK_ADVICE = (
    "See why completions arrive late: a backlog in dueline.callback, a worker that reports late, "
    "or a worker's clock that is behind."
)

_MAX_EXCERPT_CHARACTERS = 300


def local(time: float, timezone: str, *, beside: float | None = None) -> str:
    """The date is left out if it is that of `beside`, a time that the reader has just been told."""
    zone = load_zone(timezone)
    moment = datetime.fromtimestamp(time, zone)
    if beside is not None:
        other = datetime.fromtimestamp(beside, zone)
        if (other.date(), other.utcoffset()) == (moment.date(), moment.utcoffset()):
            return f"{moment:%H:%M:%S}"
    return f"{moment:%a %Y-%m-%d %H:%M:%S %Z}"


def excerpt(text: str) -> str:
    """A note or an error: one line, in quotes. Of a long one the end is kept, as a traceback's says most."""
    line = " ".join(text.split())
    if len(line) > _MAX_EXCERPT_CHARACTERS:
        line = "…" + line[-_MAX_EXCERPT_CHARACTERS:]
    return f'"{printable(line)}"'


def command(verb: str, key: str, *options: str) -> str:
    """A command about a schedule, safe to paste into a shell."""
    namespace, name = split_key(key)
    words = [*options, *([] if namespace == DEFAULT_NAMESPACE else [f"--namespace={namespace}"])]
    words = [*words, "--", name] if name.startswith("-") else [name, *words]
    return f"`{shlex.join(['dueline', verb, *words])}`"


def run_command(verb: str, run_id: str, *options: str) -> str:
    words = [*options, "--", run_id] if run_id.startswith("-") else [run_id, *options]
    return f"`{shlex.join(['dueline', verb, *words])}`"
