"""Declares flags, reads their values, and holds those that several commands take."""

import re
from pathlib import Path
from typing import Annotated, Any

import typer

from ..messages.durations import parse_duration
from ..messages.errors import Refusal, problems_of, quoted


def option(flag: str, metavar: str | None, text: str | None, short: str = "", **settings: Any) -> Any:
    """Declares a flag that takes a value. Unless `envvar` is given, DUELINE_A_B can stand for --a-b."""
    settings.setdefault("envvar", "DUELINE_" + flag.removeprefix("--").replace("-", "_").upper())
    return typer.Option(*filter(None, [flag, short]), metavar=metavar, help=text, **settings)


def switch(flag: str, text: str, **settings: Any) -> Any:
    """Declares a flag that takes no value."""
    return option(flag, None, text, **settings)


FileArgument = Annotated[Path, typer.Argument(metavar="FILE", help="A schedule file, in TOML or JSON.")]
DryRunOption = Annotated[bool, switch("--dry-run", "Show what would happen, and do nothing.")]
JsonOption = Annotated[bool, switch("--json", "Print JSON.")]
LabelOption = Annotated[
    list[str] | None,
    option(
        "--label", "NAME=VALUE", "Only schedules with this label. With several, all must match.", short="-l"
    ),
]
NoteOption = Annotated[str | None, option("--note", "TEXT", "Why, for whoever looks next.")]
OverlapOption = Annotated[str | None, option("--overlap", "POLICY", "What to do while another run goes on.")]
DEFAULT_STORE = "sqlite:///dueline.db"
StoreOption = Annotated[
    str, option("--store", "URL", "sqlite:///PATH for one node, or postgresql://… for several.")
]


def labels_of(pairs: list[str] | None) -> dict[str, str]:
    """Returns the labels that the --label flags ask for."""
    labels: dict[str, str] = {}
    for pair in pairs or ():
        name, equals, value = pair.partition("=")
        if not (name and equals):
            raise Refusal(f"--label: expected NAME=VALUE, got {quoted(pair)}")
        if labels.setdefault(name, value) != value:
            raise Refusal(f"--label: {quoted(name)} is given two values, and no schedule can have both")
    return labels


def seconds_of(text: str, flag: str) -> float:
    with problems_of(flag):
        return parse_duration(text)


def bytes_of(text: str, flag: str) -> int:
    """Reads a size such as "10MiB" or "1.5 GB". A bare number is in bytes, and "10M" means "10MiB"."""
    match = re.fullmatch(r"(\d{1,15}(?:\.\d{1,9})?) ?(?:([kmgt])(i?b?)|b)?", text.strip().lower(), re.ASCII)
    if match is None:
        raise Refusal(f'{flag}: expected a size such as "10MiB" or "2GB", got {quoted(text)}')
    base = 1_000 if match[3] == "b" else 1_024
    return int(float(match[1]) * base ** " kmgt".index(match[2] or " "))
