"""Draws progress bars for long work. They go to standard error, and only if that is a terminal."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from .output import console

Item = TypeVar("Item")


@contextmanager
def progress_bar(title: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """Shows a bar, and yields a function that takes how much is done so far."""
    # Rich would also draw into a log file when FORCE_COLOR is set.
    if not sys.stderr.isatty():
        yield lambda done: None
        return
    columns = (TextColumn(title, markup=False), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    with Progress(*columns, console=console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(title, total=total)
        yield lambda done: bar.update(task, completed=done)


def read_all(title: str, items: Iterable[Item]) -> list[Item]:
    """Reads a listing of unknown length to its end."""
    found: list[Item] = []
    with progress_bar(title, None) as show:
        for item in items:
            found.append(item)
            show(len(found))
    return found
