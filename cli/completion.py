"""Completes the names of schedules in a shell."""

import logging
import re
from typing import Annotated

import typer

from ..messages.limits import MAX_PAGE_ITEMS
from ..messages.names import DEFAULT_NAMESPACE, schedule_key
from .connection import Target

_TIMEOUT_SECONDS = 2.0
# A shell pastes a completion into the command line unquoted, where other characters could act.
_NEEDS_NO_QUOTES = re.compile(r"\w[\w.+@/-]*")


def schedule_names(ctx: typer.Context, incomplete: str) -> list[str]:
    """Returns the names with this beginning. It hides errors, which would land in the line being typed."""
    logging.disable(logging.CRITICAL)
    try:
        given = {name: value for name in Target._fields if (value := ctx.params.get(name))}
        target = Target(**given)._replace(timeout_seconds=_TIMEOUT_SECONDS)
        # A page begins after the key that it names, so this skips all that sort before the prefix.
        page = schedule_key(target.namespace or DEFAULT_NAMESPACE, incomplete)
        with target.client() as client:
            found = client.list_schedules(page=page, limit=MAX_PAGE_ITEMS).items
            if incomplete:
                found = client.list_schedules(schedule=incomplete).items + found
    except Exception:
        return []
    finally:
        logging.disable(logging.NOTSET)
    names = (summary.schedule for summary in found)
    return [name for name in names if name.startswith(incomplete) and _NEEDS_NO_QUOTES.fullmatch(name)]


NameArgument = Annotated[
    str, typer.Argument(metavar="NAME", help="A schedule.", autocompletion=schedule_names)
]
NameOrRunArgument = Annotated[
    str, typer.Argument(metavar="NAME", help="A schedule, or a run's id.", autocompletion=schedule_names)
]
NamesArgument = Annotated[
    list[str] | None, typer.Argument(metavar="[NAME]...", help="Schedules.", autocompletion=schedule_names)
]
