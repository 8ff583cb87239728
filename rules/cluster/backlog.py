"""Counts a shard's backlog. The figures are for people: nothing's correctness depends on them."""

from collections import Counter
from collections.abc import Iterable

from msgspec import Struct

from ...messages.states import OPEN_STATES, State


class ShardMetadata(Struct, frozen=True):
    time: float
    open_runs: dict[str, int]  # by state
    oldest_queued_time: float | None = None


def count_after(open_runs: dict[str, int], moves: Iterable[tuple[State | None, State]]) -> dict[str, int]:
    """Returns the count of open runs in each state, after runs have moved from one state to another."""
    counts = dict(open_runs)
    for (before, after), times in Counter(moves).items():
        if before is not None:
            counts[before] = counts.get(before, 0) - times
        counts[after] = counts.get(after, 0) + times
    return {state: count for state, count in counts.items() if count and state in OPEN_STATES}
