# mypy: disable-error-code="import-not-found"
"""The results as a picture."""

import math
import statistics
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from .results import Results
from .table import number

_PANELS = [
    ("burst", "seconds", "{size} due at once: seconds to the last (less is better)"),
    ("every-second", "schedules", "Schedules firing every second (more is better)"),
    ("idle", "p50_ms", "Ten schedules: p50 lateness, ms (less is better)"),
    ("commands", "seconds", "1,000 commands: seconds (less is better)"),
    ("graphs", "chain_seconds", "A chain of 40 steps: seconds (less is better)"),
    ("graphs", "fan_out_seconds", "A fan-out of 1,000 with a join: seconds (less is better)"),
]
_LABELS = {
    "dueline-sdk": "Dueline, SDK worker",
    "dueline-sdk-postgres": "Dueline, SDK worker, PostgreSQL",
    "dueline-sdk-async": "Dueline, SDK worker, 500 async slots",
    "dueline-worker": "dueline worker",
    "dueline": "Dueline, bare consumer",
    "dueline-singly": "Dueline, bare consumer, no lists",
    "dueline-postgres": "Dueline, bare consumer, PostgreSQL",
    "baseline": "Bare loop, bare consumer",
    "apscheduler": "APScheduler",
    "redbeat-worker": "RedBeat, Celery worker",
    "redbeat": "RedBeat, bare consumer",
    "temporal": "Temporal, development server",
    "temporal-activities": "Temporal, development server",
    "celery": "Celery",
    "dbos": "DBOS's queues",
    "prefect": "Prefect",
    "xargs": "xargs -P",
}
_OWN_COLOUR, _PEER_COLOUR = "#1f6fb2", "#a5abb3"


def draw(results: Results, path: Path) -> None:
    has_soak = "soak" in results.workloads
    figure = Figure(figsize=(14, 12 if has_soak else 9), layout="constrained")
    figure.get_layout_engine().set(h_pad=0.15, w_pad=0.15)
    grid = figure.add_gridspec(4 if has_soak else 3, 2)
    for place, (workload, name, title) in enumerate(_PANELS):
        values = {
            s: v for s in results.workloads.get(workload, {}) if (v := results.values(workload, s, name))
        }
        size = results.median(workload, next(iter(values), ""), "schedules")
        axes = figure.add_subplot(grid[place])
        _frame(axes, title.format(size=number(size) if size else "All"), is_empty=not values)
        _bars(axes, values)
    if has_soak:
        _soak(figure.add_subplot(grid[3, :]), results)
    figure.savefig(path, dpi=100)


def _frame(axes: Any, title: str, is_empty: bool) -> None:
    axes.set_title(title, loc="left", fontsize=11)
    axes.spines[["top", "right"]].set_visible(False)
    if is_empty:
        axes.set_axis_off()
        axes.text(0.5, 0.5, "not measured", ha="center", color=_PEER_COLOUR, transform=axes.transAxes)


def _bars(axes: Any, values: dict[str, list[float]]) -> None:
    """A bar is the median, and its whisker the range."""
    for system, runs in sorted(values.items(), key=lambda item: -statistics.median(item[1])):
        median = statistics.median(runs)
        finite = [run for run in runs if math.isfinite(run)] or [0.0]
        colour = _OWN_COLOUR if system.startswith("dueline") else _PEER_COLOUR
        label = _LABELS.get(system, system)
        axes.barh(label, median if math.isfinite(median) else 0, color=colour)
        axes.hlines(label, min(finite), max(finite), color="black", linewidth=1)
        axes.text(max(finite), label, f" {number(median)}", va="center")
    axes.margins(x=0.12)


def _soak(axes: Any, results: Results) -> None:
    runs = [(s, run) for s, measured in results.workloads.get("soak", {}).items() for run in measured.runs]
    _frame(axes, "Soak: the node's RSS in MiB, by the minute", is_empty=not runs)
    for system, run in runs:
        axes.plot(run["sample_minutes"], run["sample_rss_mib"], label=system)
    if runs:
        axes.set_ylim(0, axes.get_ylim()[1] * 1.2)
        axes.legend(frameon=False, loc="lower right")
