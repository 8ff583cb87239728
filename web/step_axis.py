"""Lays a run's steps out along the clock, with their deadlines. Positions are percentages from the left."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from ..messages.diagnoses import DeadlineStatus, Span
from ..messages.states import OPEN_STATES
from ..messages.zones import load_zone
from ..queries.step_views import StepView
from .charts import Tick
from .formats import tone

_DAY = 86_400
_TICK_SECONDS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1_800, 3_600, 7_200, 10_800, 21_600, 43_200)
_MAX_INTERVALS = 5
# A deadline that is further off than this many lengths of the run would squeeze its steps into nothing.
_REACH = 2.0
_MIN_BAR_WIDTH = 0.4


class Bar(NamedTuple):
    span: Span
    x: float
    width: float
    # It is the work of a try that another followed.
    was_retried: bool


class Mark(NamedTuple):
    deadline: DeadlineStatus
    x: float
    is_beyond: bool


class Row(NamedTuple):
    step: StepView
    bars: list[Bar]
    marks: list[Mark]
    # It is on the critical path, is under way or in trouble, or has a deadline.
    is_notable: bool


class Axis(NamedTuple):
    ticks: list[Tick]
    rows: list[Row]
    # The deadlines of the run as a whole.
    marks: list[Mark]
    now_x: float | None


def draw_axis(
    steps: Mapping[str, StepView],
    critical_path: Sequence[str],
    deadlines: Sequence[DeadlineStatus],
    timezone: str,
    now: float | None,
) -> Axis | None:
    """Returns None if no step has taken any time. `now` is given for a run that is open."""
    begins = [step.spans[0].start_time.timestamp() for step in steps.values() if step.spans]
    if not begins:
        return None
    first, last = min(begins), max(now or 0.0, *(step.end or 0.0 for step in steps.values()))
    reach = max(1.0, last - first) * _REACH
    near = [
        time
        for each in deadlines
        if first - reach <= (time := each.expected_time.timestamp()) <= last + reach
    ]
    first, last = min([first, *near]), max([last, *near])
    margin = max(1.0, last - first) / 50
    first, last = first - margin, max(last, first + 1) + margin

    def x_of(time: float) -> float:
        return round(min(100.0, max(0.0, 100 * (time - first) / (last - first))), 2)

    marks = defaultdict[str | None, list[Mark]](list)
    for deadline in deadlines:
        time = deadline.expected_time.timestamp()
        marks[deadline.step].append(Mark(deadline, x_of(time), not first <= time <= last))

    def bar(step: StepView, span: Span) -> Bar:
        begin = span.start_time.timestamp()
        width = round(x_of(begin + span.seconds) - x_of(begin), 2)
        was_retried = span is not step.spans[-1] or step.state == "retrying"
        return Bar(span, x_of(begin), max(width, _MIN_BAR_WIDTH * (span.phase == "run")), was_retried)

    def row(step: StepView) -> Row:
        bars = [each for span in step.spans if (each := bar(step, span)).width]
        is_under_way = step.state in OPEN_STATES and not step.open_before
        is_troubled = step.try_number > 1 or tone(step.state or "") == "bad"
        is_notable = is_under_way or is_troubled or step.name in critical or bool(marks[step.name])
        return Row(step, bars, marks[step.name], is_notable)

    critical = set(critical_path)
    rows = [row(step) for step in steps.values()]
    ticks = [Tick(x_of(time), label) for time, label in _ticks(first, last, timezone)]
    return Axis(ticks, rows, marks[None], now and x_of(now))


def _ticks(first: float, last: float, timezone: str) -> list[tuple[float, str]]:
    """Returns round times of the schedule's clock, with their labels."""
    length, zone = last - first, load_zone(timezone)
    interval = next(
        (each for each in _TICK_SECONDS if each * _MAX_INTERVALS >= length),
        _DAY * math.ceil(length / _MAX_INTERVALS / _DAY),
    )
    offset = datetime.fromtimestamp(first, zone).utcoffset()
    shift = offset.total_seconds() if offset else 0.0
    pattern = "%H:%M:%S" if interval < 60 else "%H:%M" if length < _DAY else "%d %b %H:%M"
    numbers = range(math.ceil((first + shift) / interval), math.floor((last + shift) / interval) + 1)
    times = [number * interval - shift for number in numbers]
    return [(time, datetime.fromtimestamp(time, zone).strftime(pattern)) for time in times]
