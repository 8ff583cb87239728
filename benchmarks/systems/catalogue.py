"""The systems by name."""

import importlib
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import NamedTuple

from suite.lab import Lab

from .base import Running

Start = Callable[[Lab], AbstractContextManager[Running]]


class System(NamedTuple):
    start: Start
    # First guesses, for the lead before a first due time and for the search. Neither is a result.
    puts_per_second: float
    every_second_hint: int
    set_up: str


def _start(module: str, **options: object) -> Start:
    """Imported on use, so that no process carries another system's libraries."""
    return lambda lab: importlib.import_module(f"systems.{module}").start(lab, **options)


SYSTEMS = {
    "dueline": System(
        _start("node"),
        3_000,
        3_000,
        "One node on its defaults: SQLite with fsync, quorum queues, confirms, the ledger and metrics. The "
        "consumer completes runs in lists of up to 500, held for at most 20 ms",
    ),
    "dueline-singly": System(
        _start("node", worker="singly"), 3_000, 2_000, "As dueline, with a message for each completion"
    ),
    "dueline-postgres": System(
        _start("node", postgres=True), 2_000, 2_000, "As dueline, on a PostgreSQL with its default settings"
    ),
    "dueline-sdk": System(
        _start("node", worker="sdk"),
        3_000,
        1_000,
        "As dueline, with one SDK worker of concurrency 500. A run arrives once its claim is granted",
    ),
    "baseline": System(
        _start("baseline"),
        20_000,
        0,
        "aio-pika's `exchange.publish` on uvloop, confirms gathered by 500, into a quorum queue. The starts "
        "are built beforehand, nothing is stored, and the consumer sends no completions",
    ),
    "apscheduler": System(
        _start("aps"),
        800,
        1_100,
        "BackgroundScheduler, its default thread pool, and SQLAlchemyJobStore on SQLite (WAL, fsync). "
        "No misfire limit. No broker: a run arrives when its function is called, in the same process. It "
        "keeps no record of runs, and a crash loses those that it has begun",
    ),
    "redbeat": System(
        _start("celery_beat"),
        1_500,
        300,
        "`celery beat` with rrule entries, on Redis's defaults (snapshots, no fsync of a write). Celery's "
        "default classic queue, without confirms, and the same consumer, which sends no completions",
    ),
    "temporal": System(
        _start("temporal"),
        50,
        20,
        "The development server on SQLite (WAL), which is not a production cluster: v2 scheduler, rate "
        "limits lifted. A run arrives when its workflow begins in one Python worker, without the sandbox",
    ),
}
