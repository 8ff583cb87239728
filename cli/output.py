"""Prints tables for people, and JSON and CSV for programs. In all of them, what users wrote stays text."""

import json
import sys
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime
from itertools import chain, zip_longest

import msgspec
from rich.console import Console
from rich.table import Table
from rich.text import Text

from ..messages.csv_text import csv_text
from ..messages.scalars import printable

# Nothing is folded in a pipe, where one line is expected to be one row.
_PIPE_COLUMNS = 100_000
# Rich's layout is too slow for the listing of a large installation.
_MAX_STYLED_ROWS = 500
_VALUE_CHARACTERS = 2_000


def console(*, stderr: bool = False) -> Console:
    """Returns a console that finds no markup, emoji codes or things to highlight in a string."""
    made = Console(stderr=stderr, highlight=False, markup=False, emoji=False)
    if not made.is_terminal:
        made.width = _PIPE_COLUMNS
    return made


def text(value: object, style: str = "") -> Text:
    """Returns a value as printable text. A `Text` is trusted, and passes as it is."""
    if isinstance(value, Text):
        return value
    if isinstance(value, datetime):
        value = local_time(value)
    elif isinstance(value, int) and not isinstance(value, bool):
        value = f"{value:,}"
    return Text(printable("" if value is None else str(value)), style)


def print_table(
    columns: Sequence[str], rows: Iterable[Sequence[object]], *, right: Collection[str] = ()
) -> None:
    """Prints a table. `right` names the columns to align as numbers."""
    cells = [[text(value) for value in row] for row in rows]
    if len(cells) > _MAX_STYLED_ROWS:
        _print_plainly([[text(column) for column in columns], *cells], [each in right for each in columns])
        return
    table = Table(box=None, pad_edge=False)
    for column in columns:
        table.add_column(text(column), justify="right" if column in right else "left", overflow="fold")
    for row in cells:
        table.add_row(*row)
    console().print(table)


def print_json(value: object) -> None:
    """Prints one line of ASCII. It takes the SDK's records, and writes times as RFC 3339."""
    print(json.dumps(msgspec.json.decode(msgspec.json.encode(value))))


def print_csv(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    sys.stdout.write(csv_text(chain([columns], rows)))


def as_written(value: object) -> str:
    """Returns a value of a definition on one line, cut short if it is long."""
    written = msgspec.json.format(msgspec.json.encode(value), indent=0).decode()
    return written if len(written) <= _VALUE_CHARACTERS else f"{written[:_VALUE_CHARACTERS]}…"


def local_time(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M:%S %Z}"


def _print_plainly(rows: Sequence[Sequence[Text]], is_right: Sequence[bool]) -> None:
    widths = [max(cell.cell_len for cell in column) for column in zip_longest(*rows, fillvalue=Text())]
    for row in rows:
        parts = []
        for cell, width, to_right in zip(row, widths, is_right, strict=False):
            gap = " " * (width - cell.cell_len)
            parts.append(gap + cell.plain if to_right else cell.plain + gap)
        print("  ".join(parts).rstrip())
