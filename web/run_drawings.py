"""Lays runs out along an axis of the time since each was due. Positions are percentages of the width."""

import math
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from ..messages.amounts import format_duration
from ..messages.diagnoses import DeadlineStatus, Explanation, Span

_STEPS_SECONDS = (
    *(0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2, 5, 10, 15, 30),
    *(60 * minutes for minutes in (1, 2, 5, 10, 15, 30)),
    *(3_600 * hours for hours in (1, 2, 3, 6, 12)),
)
_MAX_STEPS = 4
# One run that was days late must not squeeze the others into nothing.
_OUTLIER_FACTOR = 5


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
    deadlines = [run.deadlines if with_deadlines and not run.manual else [] for run in runs]
    extents = [_extent(run, its_own) for run, its_own in zip(runs, deadlines, strict=True)]
    drawn = sorted(extent for extent in extents if extent > 0) or [1.0]
    longest = min(drawn[-1], drawn[len(drawn) * 3 // 4] * _OUTLIER_FACTOR)
    step = next(
        (step for step in _STEPS_SECONDS if step * _MAX_STEPS >= longest),
        86_400 * math.ceil(longest / _MAX_STEPS / 86_400),
    )
    count = math.ceil(longest / step)
    ticks = [Tick(round(100 * index / count, 2), format_duration(index * step)) for index in range(count + 1)]
    lanes = [
        _lane(run, its_own, step * count, is_cut=extent > step * count)
        for run, its_own, extent in zip(runs, deadlines, extents, strict=True)
    ]
    return Drawing(ticks, lanes)


def _since_due(run: Explanation, moment: datetime) -> float:
    """A manual run counts from when it was asked for, since a backfill's time may be long past."""
    origin = run.timeline[0].start_time if run.manual and run.timeline else run.nominal_time or run.time
    return (moment - origin).total_seconds()


def _extent(run: Explanation, deadlines: list[DeadlineStatus]) -> float:
    ends = [_since_due(run, span.start_time) + span.seconds for span in run.timeline]
    return max(ends + [_since_due(run, deadline.expected_time) for deadline in deadlines], default=0.0)


def _lane(run: Explanation, deadlines: list[DeadlineStatus], axis_seconds: float, is_cut: bool) -> Lane:
    def x_of(moment: datetime, more_seconds: float = 0.0) -> float:
        return round(min(100.0, max(0.0, 100 * (_since_due(run, moment) + more_seconds) / axis_seconds)), 2)

    bars = [
        Bar(
            span, x_of(span.start_time), round(x_of(span.start_time, span.seconds) - x_of(span.start_time), 2)
        )
        for span in run.timeline
    ]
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
