"""Lays out the charts of runs and of compliance. Positions are percentages, from the left and the top."""

import math
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from ..messages.amounts import format_duration
from ..messages.diagnoses import DeadlineStatus, Explanation, Span
from ..queries.deadline_totals import Day

_TICK_SECONDS = (
    *(0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2, 5, 10, 15, 30),
    *(60 * minutes for minutes in (1, 2, 5, 10, 15, 30)),
    *(3_600 * hours for hours in (1, 2, 3, 6, 12)),
)
_MAX_INTERVALS = 4
# One run that was days late must not squeeze the others into nothing.
_OUTLIER_FACTOR = 5
_FLOORS = (99, 98, 96, 90, 80, 60, 40, 0)
_LABEL_COUNT = 5


class Tick(NamedTuple):
    x: float
    label: str


class Bar(NamedTuple):
    span: Span
    x: float
    width: float


class Mark(NamedTuple):
    deadline: DeadlineStatus
    x: float


class Lane(NamedTuple):
    run: Explanation
    bars: list[Bar]
    marks: list[Mark]
    dropped_x: float | None  # where it was skipped or missed
    is_cut: bool
    waited_seconds: float
    ran_seconds: float | None


class Drawing(NamedTuple):
    ticks: list[Tick]
    lanes: list[Lane]


def draw_runs(runs: Sequence[Explanation], *, with_deadlines: bool = True) -> Drawing:
    """Lays runs out along an axis of the time since each was due."""
    deadlines = [run.deadlines if with_deadlines and not run.manual else [] for run in runs]
    extents = [_extent(run, its_own) for run, its_own in zip(runs, deadlines, strict=True)]
    drawn = sorted(extent for extent in extents if extent > 0) or [1.0]
    longest = min(drawn[-1], drawn[len(drawn) * 3 // 4] * _OUTLIER_FACTOR)
    interval = next(
        (interval for interval in _TICK_SECONDS if interval * _MAX_INTERVALS >= longest),
        86_400 * math.ceil(longest / _MAX_INTERVALS / 86_400),
    )
    count = math.ceil(longest / interval)
    ticks = [
        Tick(round(100 * index / count, 2), format_duration(index * interval)) for index in range(count + 1)
    ]
    lanes = [
        _lane(run, its_own, interval * count, is_cut=extent > interval * count)
        for run, its_own, extent in zip(runs, deadlines, extents, strict=True)
    ]
    return Drawing(ticks, lanes)


def _since_due(run: Explanation, moment: datetime) -> float:
    """Returns the seconds since the run was due, or since a manual one was asked for."""
    # A backfill's due time may be long past.
    origin = run.timeline[0].start_time if run.manual and run.timeline else run.nominal_time or run.time
    return (moment - origin).total_seconds()


def _extent(run: Explanation, deadlines: list[DeadlineStatus]) -> float:
    ends = [_since_due(run, span.start_time) + span.seconds for span in run.timeline]
    return max(ends + [_since_due(run, deadline.expected_time) for deadline in deadlines], default=0.0)


def _lane(run: Explanation, deadlines: list[DeadlineStatus], axis_seconds: float, is_cut: bool) -> Lane:
    def x_of(moment: datetime, more_seconds: float = 0.0) -> float:
        return round(min(100.0, max(0.0, 100 * (_since_due(run, moment) + more_seconds) / axis_seconds)), 2)

    edges = [(span, x_of(span.start_time), x_of(span.start_time, span.seconds)) for span in run.timeline]
    bars = [Bar(span, left, round(right - left, 2)) for span, left, right in edges]
    end_x = bars[-1].x + bars[-1].width if bars else 0.0
    running = [span.seconds for span in run.timeline if span.phase == "run"]
    return Lane(
        run,
        bars,
        [Mark(deadline, x_of(deadline.expected_time)) for deadline in deadlines],
        round(end_x, 2) if run.state in ("skipped", "missed") else None,
        is_cut,
        sum(span.seconds for span in run.timeline if span.phase != "run"),
        sum(running) if running else None,
    )


class Column(NamedTuple):
    day: Day
    x: float
    y: float | None  # None on a day without deadlines
    violations_height: float
    is_labelled: bool


class Chart(NamedTuple):
    columns: list[Column]
    column_width: float
    levels: list[tuple[float, str]]
    most_violations: int


def draw_compliance(days: list[Day]) -> Chart:
    shares = {day: 100 * day.met / (day.met + day.breached) for day in days if day.met + day.breached}
    floor = next(floor for floor in _FLOORS if floor <= min(shares.values(), default=100))
    most_violations, width = max(day.breached for day in days), 100 / len(days)
    stride = -(-len(days) // _LABEL_COUNT)
    columns = [
        Column(
            day,
            x=round((index + 0.5) * width, 2),
            y=round(100 * (100 - shares[day]) / (100 - floor), 2) if day in shares else None,
            violations_height=round(max(4.0, 100 * day.breached / most_violations), 2)
            if day.breached
            else 0.0,
            is_labelled=index % stride == stride // 2,
        )
        for index, day in enumerate(days)
    ]
    levels = [(y, f"{100 - (100 - floor) * y / 100:g}%") for y in (0.0, 50.0, 100.0)]
    return Chart(columns, round(width, 2), levels, most_violations)
