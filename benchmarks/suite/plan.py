"""What a system is asked to do, and how late it was in doing it."""

import math
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import NamedTuple

from harness.arrivals import UNKNOWN_TIME, Arrival

DAY_SECONDS = 86_400
MAX_LATENESS_SECONDS = 1.0
# A timer may round to the millisecond.
_EARLY_SECONDS = 0.002


class Plan(NamedTuple):
    """Schedules that are all due at `first`, and every `period` seconds from then on."""

    schedules: int
    first: int
    period: int

    @property
    def names(self) -> list[str]:
        return [f"job-{number}" for number in range(self.schedules)]

    @property
    def first_datetime(self) -> datetime:
        return datetime.fromtimestamp(self.first, UTC)


def lateness(plan: Plan, arrivals: Iterable[Arrival], times: range) -> list[float]:
    """For each schedule, at the due times with these numbers. A run that never came is infinitely late.

    Where a run does not say which due time it is for, it is for the first after its schedule's previous run.
    That is how APScheduler and RedBeat choose, and the times that they pass over are lost.
    """
    found: dict[tuple[str, int], float] = {}
    previous: dict[str, tuple[int, int]] = {}
    regular = (arrival for arrival in arrivals if not arrival.manual)
    for schedule, due_time, arrival_time, _ in sorted(regular, key=lambda arrival: arrival.arrival_time):
        latest = math.floor((arrival_time + _EARLY_SECONDS - plan.first) / plan.period)
        if due_time == UNKNOWN_TIME:
            served, latest_then = previous.get(schedule, (-1, -1))
            # The previous run may have been sent before a due time, and have arrived after it.
            number = min(latest_then + 1, latest)
            if number == served >= 0:
                continue
            previous[schedule] = number, latest
        else:
            number = round((due_time - plan.first) / plan.period)
        if not 0 <= number <= latest:
            raise RuntimeError(f"{schedule} ran before it was due")
        found.setdefault((schedule, number), arrival_time - plan.first - number * plan.period)
    return [found.get((name, number), math.inf) for name in plan.names for number in times]


def is_hopeless(plan: Plan, times: int, arrived: int, now: float) -> bool:
    """Whether so many runs are a second late already that p99 lateness cannot be under a second."""
    overdue_times = math.floor((now - MAX_LATENESS_SECONDS - plan.first) / plan.period) + 1
    missing = plan.schedules * min(overdue_times, times) - arrived
    return missing > plan.schedules * times / 100
