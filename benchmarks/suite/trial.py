"""Starting a system and giving it schedules, in time for their first due time but not long before."""

import contextlib
import itertools
import math
import time
from collections.abc import Iterator
from typing import NamedTuple

from harness.percentiles import Percentiles
from systems.base import Running
from systems.catalogue import SYSTEMS

from .lab import Lab
from .plan import Plan

_TRIES = 4
_MARGIN = 1.25
# The rate of fewer puts than this is mostly their fixed cost.
_TELLING_COUNT = 500


class Trial(NamedTuple):
    running: Running
    plan: Plan
    puts_per_second: float


@contextlib.contextmanager
def trial(lab: Lab, system: str, schedules: int, period: int) -> Iterator[Trial]:
    """On a new store. It is entered shortly before the first due time."""
    for _ in range(_TRIES):
        with SYSTEMS[system].start(lab) as running:
            rate = lab.put_rates.get(system, SYSTEMS[system].puts_per_second)
            first = math.ceil(time.time() + _MARGIN * schedules / rate + lab.lead_seconds)
            plan, began = Plan(schedules, first, period), time.perf_counter()
            running.put(plan)
            rate = schedules / (time.perf_counter() - began)
            is_in_time = first - time.time() >= lab.lead_seconds / 2
            if schedules >= _TELLING_COUNT or not is_in_time:
                lab.put_rates[system] = rate
            if is_in_time:
                sleep_until(first - lab.lead_seconds / 2)
                with lab.profiling(running.pid, running.worker_pid):
                    yield Trial(running, plan, rate)
                return
        print(f"  {system}: the puts ran into the first due time; again, with a longer lead", flush=True)
    raise RuntimeError(f"the puts ran into the first due time {_TRIES} times")


def instant_after_puts(lab: Lab, schedules: int) -> int:
    """Returns a second that leaves Dueline the time to store so many schedules."""
    rate = min(SYSTEMS["dueline"].puts_per_second, lab.put_rates.get("dueline", math.inf))
    return math.ceil(time.time() + _MARGIN * schedules / rate + lab.lead_seconds)


def sleep_until(moment: float) -> None:
    time.sleep(max(0.0, moment - time.time()))


def summary(lateness: list[float]) -> dict[str, float]:
    p50, p99, _ = Percentiles.of(lateness)
    return {"p50_ms": p50 * 1_000, "p99_ms": p99 * 1_000, "lost": lateness.count(math.inf)}


def gaps_between(arrival_times: list[float], expected: int) -> dict[str, float]:
    """Returns the summary of the times between arrivals. One that never came is infinitely late."""
    gaps = [later - earlier for earlier, later in itertools.pairwise(arrival_times)]
    return summary(gaps + [math.inf] * (expected - len(arrival_times)))
