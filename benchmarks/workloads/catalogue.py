"""The workloads by name."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from suite.lab import Lab
from suite.results import Figures

from .bursts import big_burst, burst
from .deferred import deferred
from .ledger import ledger
from .million import million
from .pipelines import chain, dependants, fan_out
from .pools import pool, pool_backlog, pool_rate
from .puts import varied_puts
from .steady import every_second, idle, soak


class Workload(NamedTuple):
    measure: Callable[[Lab, str], Iterator[Figures]]
    description: str
    # For each system, a guess at the minutes that three runs take on two cores.
    minutes: dict[str, float]
    # Those that run only when --systems names them.
    on_request: tuple[str, ...] = ()


_VARIANTS = ("dueline-singly", "dueline-postgres", "dueline-sdk")

WORKLOADS = {
    "burst": Workload(
        burst,
        "Daily schedules, all due at one instant: seconds until the last arrives, and the rate of puts.",
        {
            "dueline": 0.7,
            **dict.fromkeys(_VARIANTS, 0.9),
            "baseline": 0.4,
            "apscheduler": 1.2,
            "redbeat": 1.3,
            "temporal": 50,
        },
        ("temporal",),
    ),
    "big-burst": Workload(
        big_burst,
        "The burst, ten times as large.",
        {"dueline": 3, "dueline-postgres": 5, "baseline": 1.5},
        ("dueline-postgres", "baseline"),
    ),
    "varied-puts": Workload(
        varied_puts, "Puts in lists, each with a cron expression and an input of its own.", {"dueline": 0.5}
    ),
    "every-second": Workload(
        every_second,
        "The most schedules that fire every second with p99 lateness under 1 s. Short trials find the count "
        "to within 6%, and it is lowered by tenths until most of the full runs pass. A lost or skipped run "
        "is infinitely late.",
        dict.fromkeys(("dueline", *_VARIANTS, "apscheduler", "redbeat", "temporal"), 4.5),
        _VARIANTS,
    ),
    "idle": Workload(
        idle,
        "Lateness with ten schedules that fire every second: a run's arrival minus its due time.",
        dict.fromkeys(
            ("dueline", "dueline-postgres", "dueline-sdk", "apscheduler", "redbeat", "temporal"), 0.9
        ),
        ("dueline-sdk",),
    ),
    "deferred": Workload(
        deferred,
        "From a worker's completion to the arrival of the start that was deferred behind it.",
        {"dueline": 0.3, "dueline-postgres": 0.3},
    ),
    "chain": Workload(
        chain,
        "From a step's completion to the arrival of the next, in a chain of 200.",
        {"dueline": 0.2, "dueline-postgres": 0.3},
    ),
    "fan-out": Workload(
        fan_out,
        "From a trigger to the arrival of the join, in runs of 100 and of 1,000 steps.",
        {"dueline": 0.2, "dueline-postgres": 0.3},
    ),
    "dependants": Workload(
        dependants,
        "From a success to the arrival of the last of the 1,000 schedules that wait for it.",
        {"dueline": 0.5, "dueline-postgres": 0.6},
    ),
    "pool": Workload(
        pool,
        "10,000 schedules that are due at one instant pass through a pool of 100 slots.",
        {"dueline": 1, "dueline-postgres": 1.5},
        ("dueline-postgres",),
    ),
    "pool-backlog": Workload(
        pool_backlog,
        "A pool of 100 slots opens to 10,000 waiting starts: the time a grant takes, first and last.",
        {"dueline": 1, "dueline-postgres": 1.5},
        ("dueline-postgres",),
    ),
    "pool-rate": Workload(
        pool_rate,
        "Two nodes send 2,000 starts through a pool with a rate of 100 a second.",
        {"dueline-postgres": 1.8},
    ),
    "million": Workload(
        million,
        "Daily schedules on one node, none of them due. The restart is from a kill until 100 schedules that "
        "fire every second have all fired again.",
        {"dueline": 6},
    ),
    "ledger": Workload(
        ledger,
        "Queries through the broker, with a short and a long history of 50 live schedules. The history is "
        "written in bulk through the store's own commits, and is in the page cache.",
        {"dueline": 2},
    ),
    "soak": Workload(
        soak,
        "One long run of schedules that fire every second, and the node's memory during it.",
        dict.fromkeys(("dueline", *_VARIANTS), 15.3),
        _VARIANTS,
    ),
}
