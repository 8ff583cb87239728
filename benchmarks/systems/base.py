"""What a workload needs of a system."""

from collections.abc import Callable
from typing import NamedTuple

from harness.arrivals import Arrivals
from harness.node_process import NodeProcess
from suite.plan import Plan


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
