"""The workloads by name."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from suite.lab import Lab
from suite.results import Figures

from .bursts import big_burst, burst
from .commands import commands
from .deferred import deferred
from .graphs import graphs
from .ledger import ledger
from .million import million
from .pipelines import chain, dependants, fan_out
from .pools import pool, pool_backlog, pool_rate
from .puts import varied_puts
from .steady import every_second, idle, soak


class Workload(NamedTuple):
    measure: Callable[[Lab, str], Iterator[Figures]]
    description: str
    # For each system, the seconds that are planned for it on two cores. A slow system gets fewer runs.
    seconds: dict[str, int]
    # Those that run only when --systems names them.
    on_request: tuple[str, ...] = ()
    # If not, it runs only when it is named.
    is_default: bool = True
    # The systems that take turns, with a run in each round.
    paired: tuple[str, ...] = ()


_VARIANTS = ("dueline-sdk-postgres", "dueline-sdk-async", "dueline-singly", "dueline-postgres")

WORKLOADS = {
    "burst": Workload(
        burst,
        "Daily schedules, all due at one instant: seconds until the last arrives, and the rate of puts.",
        {
            "dueline-sdk": 55,
            "baseline": 28,
            "dueline-sdk-postgres": 75,
            "apscheduler": 65,
            "redbeat-worker": 40,
            "dueline": 38,
            "dueline-postgres": 15,
            "dueline-singly": 12,
            "redbeat": 32,
            "dueline-sdk-async": 45,
            "temporal": 3_000,
        },
        ("dueline-sdk-async", "temporal"),
        paired=("dueline-sdk", "baseline", "dueline-sdk-postgres"),
    ),
    "graphs": Workload(
        graphs,
        "A chain of 40 functions, and a fan-out of 1,000 of which the last is the join: seconds from the "
        "request for a run until its last function begins. Each system has run a small one of each before.",
        {
            "dueline-sdk": 15,
            "celery": 20,
            "dbos": 30,
            "temporal-activities": 22,
            "prefect": 55,
            "dueline-sdk-postgres": 20,
        },
        ("dueline-sdk-postgres",),
    ),
    "commands": Workload(
        commands,
        "1,000 `true` commands, ten at a time. Dueline's time is from the instant at which 1,000 schedules "
        "are due until the last command has ended, by its `close_time` in the ledger.",
        {"dueline-worker": 42, "xargs": 5},
        paired=("dueline-worker", "xargs"),
    ),
    "idle": Workload(
        idle,
        "Lateness with ten schedules that fire every second: a run's arrival minus its due time. The runs "
        "are spells of 4 s, or of 15 s with --thorough.",
        dict.fromkeys(("dueline-sdk", "redbeat-worker"), 50)
        | dict.fromkeys(
            ("apscheduler", "temporal", "dueline", "redbeat", "dueline-postgres", "dueline-sdk-postgres"), 21
        ),
        ("dueline-sdk-postgres",),
        paired=("dueline-sdk", "redbeat-worker"),
    ),
    "every-second": Workload(
        every_second,
        "The most schedules that fire every second for 10 s with p99 lateness under 1 s. A lost or skipped "
        "run is infinitely late. The search ends within 6%, or when its time is up: *failed at* is the "
        "next count that it tried. With --thorough, the count is then lowered by tenths until most runs of "
        "60 s pass.",
        {
            "dueline-sdk": 75,
            "apscheduler": 60,
            "redbeat-worker": 50,
            "dueline": 60,
            "redbeat": 50,
            **dict.fromkeys(("temporal", *_VARIANTS), 70),
        },
        ("temporal", *_VARIANTS),
    ),
    "deferred": Workload(
        deferred,
        "From a worker's completion to the arrival of the start that was deferred behind it.",
        {"dueline": 17, "dueline-postgres": 12},
        paired=("dueline",),
    ),
    "chain": Workload(
        chain,
        "From a step's completion to the arrival of the next, in a chain of 200.",
        {"dueline": 17, "dueline-postgres": 15},
        ("dueline-postgres",),
        paired=("dueline",),
    ),
    "fan-out": Workload(
        fan_out,
        "From a trigger to the arrival of the join, in runs of 100 and of 1,000 steps.",
        {"dueline": 8, "dueline-postgres": 15},
        ("dueline-postgres",),
    ),
    "dependants": Workload(
        dependants,
        "From a success to the arrival of the last of the 1,000 schedules that wait for it.",
        {"dueline": 17, "dueline-postgres": 35},
        ("dueline-postgres",),
    ),
    "pool": Workload(
        pool,
        "10,000 schedules that are due at one instant pass through a pool of 100 slots.",
        {"dueline": 20, "dueline-postgres": 90},
        ("dueline-postgres",),
    ),
    "pool-backlog": Workload(
        pool_backlog,
        "A pool of 100 slots opens to 10,000 waiting starts: the time a grant takes, first and last.",
        {"dueline": 20, "dueline-postgres": 90},
        ("dueline-postgres",),
    ),
    "pool-rate": Workload(
        pool_rate,
        "Two nodes send 2,000 starts through a pool with a rate of 100 a second.",
        {"dueline-postgres": 30},
    ),
    "varied-puts": Workload(
        varied_puts, "Puts in lists, each with a cron expression and an input of its own.", {"dueline": 8}
    ),
    "big-burst": Workload(
        big_burst,
        "The burst, ten times as large.",
        {"dueline": 180, "dueline-postgres": 300, "baseline": 90},
        ("dueline-postgres", "baseline"),
        is_default=False,
    ),
    "million": Workload(
        million,
        "Daily schedules on one node, none of them due. The restart is from a kill until 100 schedules that "
        "fire every second have all fired again.",
        {"dueline": 480},
        is_default=False,
    ),
    "ledger": Workload(
        ledger,
        "Queries through the broker, with a short and a long history of 50 live schedules. The history is "
        "written in bulk through the store's own commits, and is in the page cache.",
        {"dueline": 180},
        is_default=False,
    ),
    "soak": Workload(
        soak,
        "One long run of schedules that fire every second, and the node's memory during it.",
        dict.fromkeys(("dueline", "dueline-sdk", *_VARIANTS), 920),
        ("dueline-sdk", *_VARIANTS),
        is_default=False,
    ),
}
