"""The order of the measurements.

A machine's speed changes in spells, and one spell can hold all the runs of a measurement. So where a ratio
is close to its bound, both systems run once in each round, and the rounds are spread over the whole set.
"""

from collections.abc import Sequence
from typing import NamedTuple

from workloads.catalogue import WORKLOADS

# Those of the default set. A ratio of two medians of three is too uncertain for a close bound.
ROUNDS = 5


class Part(NamedTuple):
    """A measurement, or one of its runs."""

    workload: str
    system: str
    planned_seconds: float
    # With None, the part makes all of the measurement's runs.
    round_number: int | None = None


def in_order(pairs: Sequence[tuple[str, str]], rounds: int) -> list[Part]:
    """Returns the parts for these workloads and systems: a round first and last, and the rest between."""
    whole = [Part(workload, system, WORKLOADS[workload].seconds[system]) for workload, system in pairs]
    if rounds == 1:
        return whole
    paired = [part for part in whole if part.system in WORKLOADS[part.workload].paired]
    others = [part for part in whole if part not in paired]
    parts = []
    for number in range(rounds):
        parts += [Part(*part[:2], part.planned_seconds / rounds, number) for part in paired]
        parts += others[len(others) * number // (rounds - 1) : len(others) * (number + 1) // (rounds - 1)]
    return parts
