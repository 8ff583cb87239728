"""Walks back from deadlines to the latest time at which each of their ancestors can start."""

from collections.abc import Hashable, Mapping, Sequence
from graphlib import TopologicalSorter
from typing import NamedTuple, TypeVar

Node = TypeVar("Node", bound=Hashable)


class Job(NamedTuple):
    """One due time of a schedule or, with `step`, one step of it."""

    key: str
    nominal_time: int
    step: str = ""


def latest_starts(
    limits: Mapping[Node, float], after: Mapping[Node, Sequence[Node]], seconds: Mapping[Node, float]
) -> dict[Node, float]:
    """Returns by when each node must start, for those that a limit depends on.

    `limits` says by when some nodes must have started, `after` gives each node's predecessors, and `seconds`
    its usual duration. A node without one is taken to need no time, so that it can raise no false warning.
    """
    latest = dict(limits)
    for node in reversed(list(TopologicalSorter(after).static_order())):
        if node in latest:
            for earlier in after.get(node, ()):
                start = latest[node] - seconds.get(earlier, 0.0)
                latest[earlier] = min(start, latest.get(earlier, start))
    return latest
