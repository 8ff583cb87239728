"""Asking before schedules that nobody named are deleted."""

import sys
from typing import Annotated

import typer

from ..messages.errors import Refusal

YesOption = Annotated[bool, typer.Option("--yes", "-y", envvar="DUELINE_YES", help="Delete without asking.")]


def confirm_deletion(what: str) -> None:
    """Returns only if a person says yes."""
    if not sys.stdin.isatty():
        raise Refusal(f"--yes: is required to delete {what}, since there is no terminal to ask at")
    print(f"Delete {what}? [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        print("Nothing was changed.", file=sys.stderr)
        raise typer.Exit(1)
