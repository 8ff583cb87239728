"""The results as the tables of docs/performance.md."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from .results import Results
from .table import machine, number, table, verdicts


class Row(NamedTuple):
    text: str
    workload: str
    figure: str
    unit: str = ""


class Table(NamedTuple):
    title: str
    # Systems by their headings.
    columns: Mapping[str, str]
    rows: Sequence[Row]


_BURST = Row("10,000 due at one instant, until the last", "burst", "seconds", "s")
_ALL_CLOSED = Row("Until all are closed in the ledger", "burst", "all_closed_seconds", "s")
_LATENESS = (
    Row("Lateness with ten schedules, p50", "idle", "p50_ms", "ms"),
    Row("The same, p99", "idle", "p99_ms", "ms"),
)
_COMPARED = (
    _BURST,
    Row("Most schedules firing every second, with p99 lateness under 1 s", "every-second", "schedules"),
    *_LATENESS,
)

TABLES = [
    Table(
        "From the due instant to the function",
        {
            "Dueline's SDK worker": "dueline-sdk",
            "The same on PostgreSQL": "dueline-sdk-postgres",
            "APScheduler": "apscheduler",
            "RedBeat with a Celery worker": "redbeat-worker",
            "Temporal": "temporal",
            "Bare loop": "baseline",
        },
        (_BURST, _ALL_CLOSED, *_COMPARED[1:], Row("Schedules put a second", "burst", "puts_per_second")),
    ),
    Table(
        "Steps",
        {
            "Dueline's SDK worker": "dueline-sdk",
            "DBOS's queues": "dbos",
            "Prefect": "prefect",
            "Temporal": "temporal-activities",
            "Celery": "celery",
        },
        (
            Row("A chain of 40", "graphs", "chain_seconds", "s"),
            Row("A fan-out of 1,000 with a join", "graphs", "fan_out_seconds", "s"),
        ),
    ),
    Table(
        "Commands",
        {"`dueline worker`": "dueline-worker", "`xargs -P`": "xargs"},
        (Row("1,000 of `true`, ten at a time", "commands", "seconds", "s"),),
    ),
    Table(
        "To a consumer that does not claim",
        {
            "Dueline": "dueline",
            "With a message for each completion": "dueline-singly",
            "On PostgreSQL": "dueline-postgres",
            "RedBeat": "redbeat",
        },
        (
            _BURST,
            _ALL_CLOSED,
            *_COMPARED[1:],
            Row("From a completion to the start deferred behind it, p50", "deferred", "p50_ms", "ms"),
            Row("The same, p99", "deferred", "p99_ms", "ms"),
        ),
    ),
    Table(
        "Pipelines and pools",
        {"SQLite": "dueline", "PostgreSQL": "dueline-postgres"},
        (
            Row("A hop in a chain of 200 steps, p50", "chain", "p50_ms", "ms"),
            Row("A fan-out of 100 steps with a join", "fan-out", "small_seconds", "s"),
            Row("The same with 1,000", "fan-out", "large_seconds", "s"),
            Row("One success releases 1,000 dependants", "dependants", "seconds", "s"),
            Row("Starts a second, of 10,000 through 100 slots", "pool", "starts_per_second"),
            Row("A grant, with 8,000 to 10,000 waiting", "pool-backlog", "first_fifth_ms_a_grant", "ms"),
            Row("The same with under 2,000", "pool-backlog", "last_fifth_ms_a_grant", "ms"),
            Row("Starts a second from two nodes, at a rate of 100", "pool-rate", "starts_per_second"),
        ),
    ),
    Table(
        "Size",
        {"Dueline": "dueline"},
        (
            Row("Puts a second, each with its own cron expression", "varied-puts", "puts_per_second"),
            Row("100,000 due at one instant, until the last", "big-burst", "seconds", "s"),
            Row("Its peak of memory", "big-burst", "peak_rss_mib", "MiB"),
            Row("A million daily schedules: the peak of memory", "million", "peak_rss_mib", "MiB"),
            Row("From `kill -9` until they fire again", "million", "restart_seconds", "s"),
        ),
    ),
]


def page(results: Results) -> str:
    lines = []
    for title, columns, rows in TABLES:
        cells = [[row.text, *(_cell(results, row, system) for system in columns.values())] for row in rows]
        if measured := [row for row in cells if any(row[1:])]:
            lines += [f"## {title}", "", *table(["", *columns], measured)]
    return "\n".join([*lines, *verdicts(results), *machine(results)])


def _cell(results: Results, row: Row, system: str) -> str:
    measurement = results.workloads.get(row.workload, {}).get(system)
    median = results.median(row.workload, system, row.figure)
    if measurement is None:
        return ""
    if median is None:
        return "failed" if measurement.error else ""
    text = f"{number(median)} {row.unit}".strip()
    if measurement.is_experiment:
        return f"{text} (experiment)"
    if failed_at := results.median(row.workload, system, "failed_at"):
        return f"{text} ({number(failed_at)} fails)"
    runs = len(measurement.values(row.figure))
    return text + {1: " (one run)", 2: " (two runs)"}.get(runs, "")
