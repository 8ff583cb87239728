"""What a workload needs of a system."""

import time
from collections.abc import Callable
from typing import NamedTuple, TypeVar

from harness.arrivals import Arrivals
from harness.node_process import NodeProcess
from harness.remote import Remote
from suite.plan import Plan

T = TypeVar("T")


class Running(NamedTuple):
    # Returns once the schedules are stored.
    put: Callable[[Plan], None]
    receiver: Arrivals
    # The scheduler's process.
    pid: int
    node: NodeProcess | None = None
    worker_pid: int | None = None


class Engine(NamedTuple):
    """Each runs so many steps, and returns the seconds from its request until the last function began."""

    chain: Callable[[int], float]
    # The join is one of the steps.
    fan_out: Callable[[int], float]


class Outcome(NamedTuple):
    """What a graph's last function returns. The steps count themselves through their results."""

    steps: int
    last_began: float


def remote_engine(
    process: Remote[T], chain: Callable[[T, int], Outcome], fan_out: Callable[[T, int], Outcome]
) -> Engine:
    def seconds(method: Callable[[T, int], Outcome], steps: int) -> float:
        began = time.time()
        outcome = process.call(method, steps)
        if outcome.steps != steps:
            raise RuntimeError(f"{outcome.steps} steps ran, not {steps}")
        return outcome.last_began - began

    return Engine(lambda length: seconds(chain, length), lambda size: seconds(fan_out, size))
