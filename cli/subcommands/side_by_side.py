"""Spreads pure work over the machine's cores."""

import multiprocessing
import os
import signal
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def map_in_processes(function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """The results come in order. Only this process heeds Ctrl-C, and it ends the others as it leaves."""
    size = min(len(items), os.cpu_count() or 1)
    if size < 2:
        yield from map(function, items)
        return
    # A fork would copy the locks that a progress bar's thread holds.
    context = multiprocessing.get_context("spawn")
    with context.Pool(size, signal.signal, (signal.SIGINT, signal.SIG_IGN)) as pool:
        yield from pool.imap(function, items)
