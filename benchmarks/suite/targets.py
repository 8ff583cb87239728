"""What Dueline must reach and what it aims for, judged from the medians."""

import math
import operator
import statistics
from typing import Literal, NamedTuple

from .results import Results

Level = Literal["must", "aim"]

MIN_RUNS = 3
_COMPARISONS = {">=": operator.ge, ">": operator.gt, "<=": operator.le, "<": operator.lt}


class Figure(NamedTuple):
    workload: str
    name: str
    system: str = "dueline"


class Target(NamedTuple):
    """A bound on a figure, or on its ratio to another."""

    level: Level
    text: str
    figure: Figure
    over: Figure | None
    comparison: str
    bound: float


class Verdict(NamedTuple):
    value: float | None
    is_met: bool | None  # None until it is measured
    runs: int
    # What the medians would hide.
    flaw: str | None = None


def _speed(system: str) -> tuple[Figure, Figure]:
    return Figure("burst", "seconds", system), Figure("burst", "seconds")


def _beside(workload: str, name: str, system: str) -> tuple[Figure, Figure]:
    return Figure(workload, name), Figure(workload, name, system)


def _alone(workload: str, name: str) -> tuple[Figure, None]:
    return Figure(workload, name), None


_COUNT = "every-second", "schedules"
_PUTS = "burst", "puts_per_second"
_GROWTH = Figure("big-burst", "seconds"), Figure("burst", "seconds")
_HOP = Figure("chain", "p50_ms"), Figure("deferred", "p50_ms")
_FAN_OUT = Figure("fan-out", "large_seconds"), Figure("fan-out", "small_seconds")
_GRANT = Figure("pool-backlog", "first_fifth_ms_a_grant"), Figure("pool-backlog", "last_fifth_ms_a_grant")
_RATE_ERROR = Figure("pool-rate", "error_percent", "dueline-postgres"), None

_SDK_BURST, _SDK_COUNT, _SDK_P50 = (
    Figure(*where, "dueline-sdk") for where in (("burst", "seconds"), _COUNT, ("idle", "p50_ms"))
)
_COMMANDS = Figure("commands", "seconds", "dueline-worker"), Figure("commands", "seconds", "xargs")
_GRAPHS = {
    "Chain of 40": Figure("graphs", "chain_seconds", "dueline-sdk"),
    "Fan-out of 1,000": Figure("graphs", "fan_out_seconds", "dueline-sdk"),
}
_ENGINES = {"DBOS": "dbos", "Prefect": "prefect", "Temporal": "temporal-activities"}
_GRAPH_BOUNDS: tuple[tuple[Level, str, float], ...] = (("must", "<", 1), ("aim", "<=", 0.5))


def _over(figure: Figure, system: str) -> tuple[Figure, Figure]:
    return figure, figure._replace(system=system)


_SDK_ON_POSTGRES = _SDK_BURST._replace(system="dueline-sdk-postgres"), _SDK_BURST

TARGETS = [
    Target("must", "SDK burst: time over the baseline's", *_over(_SDK_BURST, "baseline"), "<=", 2.5),
    Target("aim", "SDK burst: time over the baseline's", *_over(_SDK_BURST, "baseline"), "<=", 1.5),
    Target("must", "SDK burst: time over APScheduler's", *_over(_SDK_BURST, "apscheduler"), "<", 1),
    Target("must", "SDK burst: time over RedBeat's", *_over(_SDK_BURST, "redbeat-worker"), "<", 1),
    Target("must", "SDK burst: time on PostgreSQL over SQLite's", *_SDK_ON_POSTGRES, "<=", 1.5),
    Target(
        "must", "SDK every second: count over APScheduler's", *_over(_SDK_COUNT, "apscheduler"), ">=", 1.5
    ),
    Target("aim", "SDK every second: count", _SDK_COUNT, None, ">=", 3_000),
    Target("must", "SDK ten schedules: p50 over RedBeat's", *_over(_SDK_P50, "redbeat-worker"), "<=", 1),
    Target("aim", "SDK ten schedules: p50, ms", _SDK_P50, None, "<=", 8),
    *(
        Target(level, f"{graph}: time over {engine}'s", *_over(figure, system), comparison, bound)
        for graph, figure in _GRAPHS.items()
        for level, comparison, bound in _GRAPH_BOUNDS
        for engine, system in _ENGINES.items()
    ),
    Target("must", "Commands: time over xargs's", *_COMMANDS, "<=", 2),
    Target("aim", "Commands: time over xargs's", *_COMMANDS, "<=", 1.3),
    Target("must", "Burst: speed over APScheduler's", *_speed("apscheduler"), ">=", 2),
    Target("must", "Burst: speed over RedBeat's", *_speed("redbeat"), ">=", 4),
    Target("must", "Burst: speed over the baseline's", *_speed("baseline"), ">=", 2 / 3),
    Target("aim", "Burst: speed over the baseline's", *_speed("baseline"), ">", 1),
    Target("must", "Every second: count over APScheduler's", *_beside(*_COUNT, "apscheduler"), ">=", 1.5),
    Target("must", "Every second: count over RedBeat's", *_beside(*_COUNT, "redbeat"), ">=", 5),
    Target("aim", "Every second: count", *_alone(*_COUNT), ">=", 5_000),
    Target("must", "Ten schedules: p50 over RedBeat's", *_beside("idle", "p50_ms", "redbeat"), "<=", 1),
    Target("must", "Ten schedules: p99 over RedBeat's", *_beside("idle", "p99_ms", "redbeat"), "<=", 1),
    Target(
        "aim", "Ten schedules: p50 over APScheduler's", *_beside("idle", "p50_ms", "apscheduler"), "<=", 1
    ),
    Target(
        "aim", "Ten schedules: p99 over APScheduler's", *_beside("idle", "p99_ms", "apscheduler"), "<=", 1
    ),
    Target("must", "Big burst: time over the burst's", *_GROWTH, "<=", 12),
    Target("must", "Big burst: lost in the worst run", *_alone("big-burst", "lost"), "<=", 0),
    Target("must", "Million: peak RSS, MiB", *_alone("million", "peak_rss_mib"), "<", 1_536),
    Target("must", "Million: idle, % of a core", *_alone("million", "idle_core_percent"), "<", 5),
    Target("must", "Million: restart to firing, s", *_alone("million", "restart_seconds"), "<=", 10),
    Target("aim", "Million: peak RSS, MiB", *_alone("million", "peak_rss_mib"), "<=", 300),
    Target("aim", "Million: restart to firing, s", *_alone("million", "restart_seconds"), "<=", 2),
    Target("must", "Puts: rate over RedBeat's", *_beside(*_PUTS, "redbeat"), ">=", 2),
    Target("aim", "Puts: rate over RedBeat's", *_beside(*_PUTS, "redbeat"), ">=", 10),
    Target("must", "Chain: a hop over a deferred start's", *_HOP, "<=", 1.5),
    Target("must", "Fan-out: time of 1,000 steps over 100", *_FAN_OUT, "<=", 12),
    Target("must", "Dependants: time to release 1,000, s", *_alone("dependants", "seconds"), "<=", 2),
    Target("must", "Pool: starts a second", *_alone("pool", "starts_per_second"), ">=", 500),
    Target("must", "Pool: a grant's time with many waiting, over few", *_GRANT, "<=", 4 / 3),
    Target("must", "Pool: the rate's error on two nodes, %", *_RATE_ERROR, "<=", 5),
    *(
        Target(
            "must",
            f"Ledger: time of {query}, large over small",
            Figure("ledger", f"{query}_large_ms"),
            Figure("ledger", f"{query}_small_ms"),
            "<=",
            3,
        )
        for query in ("describe", "list_runs", "list_runs_of_one", "why")
    ),
]


def judge(target: Target, results: Results) -> Verdict:
    figures = [figure for figure in (target.figure, target.over) if figure]
    runs = min(len(results.values(f.workload, f.system, f.name)) for f in figures)
    if flawed := [(f, flaw) for f in figures if (flaw := _flaw(f, results))]:
        # Dueline's own failure misses the target. A peer's leaves nothing to compare with.
        own = [each for each in flawed if each[0].system.startswith("dueline")]
        figure, flaw = (own or flawed)[0]
        return Verdict(None, False if own else None, runs, f"{figure.system} {flaw}")
    value = _summary(target.figure, results)
    divisor = _summary(target.over, results) if target.over else 1.0
    measurements = (results.workloads[f.workload][f.system] for f in figures)
    if value is None or divisor is None or any(measurement.is_experiment for measurement in measurements):
        return Verdict(None, None, runs)
    value = value / divisor if divisor else math.inf if value else math.nan
    return Verdict(value, _COMPARISONS[target.comparison](value, target.bound), runs)


def _flaw(figure: Figure, results: Results) -> str | None:
    """Says what went wrong in a measurement. A peer is compared by whatever runs it finished."""
    measurement = results.workloads.get(figure.workload, {}).get(figure.system)
    if measurement is None or measurement.is_experiment:
        return None
    values = measurement.values(figure.name)
    is_own = figure.system.startswith("dueline")
    if measurement.error and (is_own or not values):
        return "failed"
    return (
        "lost runs" if values and math.isinf(max(values) if is_own else statistics.median(values)) else None
    )


def _summary(figure: Figure, results: Results) -> float | None:
    """A median would hide a loss in one run of three."""
    where = figure.workload, figure.system, figure.name
    return max(results.values(*where), default=None) if figure.name == "lost" else results.median(*where)
