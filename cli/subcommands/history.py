"""`dueline history`: lists who changed what, and when."""

import sys
from collections.abc import Iterator
from datetime import datetime
from itertools import islice
from typing import Annotated

import typer

from ...messages.limits import MAX_PAGE_ITEMS
from ...messages.names import ALL_NAMESPACES, schedule_key
from ...messages.scalars import printable
from ...sdk import HistoryEntry
from ..completion import schedule_names
from ..connection import Target, online
from ..options import JsonOption, option
from ..output import as_written, local_time, print_json
from ..periods import DuringOption, SinceOption, UntilOption, period_of
from ..progress import read_all


@online
def history(
    target: Target,
    name: Annotated[
        str | None,
        typer.Argument(
            metavar="[NAME]", help="A schedule, a pool or a window.", autocompletion=schedule_names
        ),
    ] = None,
    by: Annotated[
        str | None, option("--by", "WHO", "Such as token:ci or user:alice.", envvar="DUELINE_HISTORY_BY")
    ] = None,
    kind: Annotated[
        str | None, option("--kind", "KIND", "schedule, pool, window, or access for roles.")
    ] = None,
    since: SinceOption = None,
    until: UntilOption = None,
    during: DuringOption = None,
    limit: Annotated[int, option("--limit", "N", "Most changes; 0 is all.", min=0)] = 50,
    as_json: JsonOption = False,
) -> None:
    """List changes, newest first: who made each, when, with what note, and the difference."""
    period = period_of(since, until, during, datetime.now().astimezone())
    first, last = (moment and max(0.0, moment.timestamp()) for moment in period)
    size = min(limit + 1, MAX_PAGE_ITEMS) if limit else MAX_PAGE_ITEMS
    with target.client() as client:
        found = client.iter_history(schedule=name, by=by, kind=kind, since=first, until=last, limit=size)
        entries = read_all("Reading", islice(found, limit or None))
        if limit and next(found, None) is not None:
            print(f"There are more than {limit:,}; --limit 0 shows all.", file=sys.stderr)
    if as_json:
        print_json(entries)
        return
    for line in (line for entry in entries for line in _lines(entry, target)):
        print(printable(line))
    if not entries:
        print("No changes.")


def _lines(entry: HistoryEntry, target: Target) -> Iterator[str]:
    name = entry.name
    if entry.namespace and target.namespace == ALL_NAMESPACES:
        name = schedule_key(entry.namespace, name)
    who, note = entry.by or "(unnamed)", f": {entry.note}" if entry.note else ""
    yield f"{local_time(entry.time)}  {who}  {entry.action} {name}{note}"
    for each in entry.differences:
        old, new = ("(not set)" if value is None else as_written(value) for value in (each.old, each.new))
        yield f"    {each.key}: {new}" if each.old is None else f"    {each.key}: {old} -> {new}"
    for key, value in entry.details.items():
        if key != "conflict_token" and value is not None:
            yield f"    {key}: {as_written(value)}"
