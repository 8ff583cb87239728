"""The systems by name."""

import importlib
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

from suite.lab import Lab

from .base import Engine, Running


class System(NamedTuple):
    start: Callable[[Lab], AbstractContextManager[Running]]
    # First guesses, for the lead before a first due time and for the search. Neither is a result.
    puts_per_second: float
    every_second_hint: int
    set_up: str


class GraphSystem(NamedTuple):
    start: Callable[[Lab], AbstractContextManager[Engine]]
    set_up: str


def _start(module: str, **options: object) -> Callable[[Lab], Any]:
    """Imported on use, so that no process carries another system's libraries."""
    return lambda lab: importlib.import_module(f"systems.{module}").start(lab, **options)


SYSTEMS = {
    "dueline-sdk": System(
        _start("node", worker="sdk"),
        4_000,
        1_000,
        "One node and one SDK worker, each on its defaults: SQLite with fsync, quorum queues, confirms, "
        "claims, the ledger, logs and metrics. The task is a plain function, in ten slots",
    ),
    "dueline-sdk-postgres": System(
        _start("node", worker="sdk", postgres=True),
        3_000,
        1_000,
        "As dueline-sdk, on a PostgreSQL with its default settings",
    ),
    "dueline-sdk-async": System(
        _start("node", worker="async"), 4_000, 1_500, "As dueline-sdk, with a coroutine in 500 slots"
    ),
    "dueline": System(
        _start("node"),
        4_000,
        3_000,
        "One node on its defaults, and a consumer that neither claims nor calls a function. It completes "
        "runs in lists of up to 500, held for at most 20 ms",
    ),
    "dueline-singly": System(
        _start("node", worker="singly"), 3_000, 2_000, "As dueline, with a message for each completion"
    ),
    "dueline-postgres": System(
        _start("node", postgres=True), 2_000, 2_000, "As dueline, on a PostgreSQL with its default settings"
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
    "redbeat-worker": System(
        _start("celery_beat", has_worker=True),
        1_500,
        300,
        "As redbeat, with a Celery worker in place of the consumer: its default pool of a process for each "
        "core, no result backend, and a prefetch multiplier of 64, as its manual advises for short tasks",
    ),
    "redbeat": System(
        _start("celery_beat", has_worker=False),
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

GRAPH_SYSTEMS = {
    "dueline-sdk": GraphSystem(_start("node_steps"), SYSTEMS["dueline-sdk"].set_up),
    "dueline-sdk-postgres": GraphSystem(
        _start("node_steps", postgres=True), SYSTEMS["dueline-sdk-postgres"].set_up
    ),
    "celery": GraphSystem(
        _start("celery_canvas"),
        "`chain` and `chord` on the worker of redbeat-worker, with results in Redis. Neither Redis nor the "
        "classic queue syncs a write before it answers",
    ),
    "dbos": GraphSystem(
        _start("dbos_queues"),
        "One process on a PostgreSQL with its default settings. A workflow enqueues each step, and both the "
        "queue and the results are polled every 10 ms in place of every second",
    ),
    "prefect": GraphSystem(
        _start("prefect_server"),
        "`prefect server start` on SQLite, logging only warnings. The flow is called directly, without a "
        "deployment. Its tasks run in its own process, the fan-out's on the default thread pool, and their "
        "states reach the server afterwards",
    ),
    "temporal-activities": GraphSystem(
        _start("temporal_activities"),
        "The server and worker of temporal, with an async activity for each step, and eager execution on",
    ),
}

SET_UPS = {
    **{name: system.set_up for name, system in SYSTEMS.items()},
    **{name: system.set_up for name, system in GRAPH_SYSTEMS.items()},
    "dueline-worker": "One node on its defaults, and `dueline worker` with its ten commands at once",
    "xargs": "`xargs -P 10 -n 1 true`. It stores nothing",
}
