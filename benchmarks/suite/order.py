"""The order of the measurements.

A machine's speed changes in spells, and one spell can hold all the runs of a measurement. So where a ratio
is close to its bound, both systems run once in each round, and the rounds are spread over the whole set.
"""

from collections.abc import Sequence
from typing import NamedTuple

from workloads.catalogue import WORKLOADS


class Step(NamedTuple):
    workload: str
    system: str
    planned_seconds: float
    # With None, the step makes all of the measurement's runs.
    round_number: int | None = None


def in_order(pairs: Sequence[tuple[str, str]], rounds: int) -> list[Step]:
    """Returns the steps for these workloads and systems: a round first and last, and the rest between."""
    whole = [Step(workload, system, WORKLOADS[workload].seconds[system]) for workload, system in pairs]
    if rounds == 1:
        return whole
    paired = [step for step in whole if step.system in WORKLOADS[step.workload].paired]
    others = [step for step in whole if step not in paired]
    steps = []
    for number in range(rounds):
        steps += [Step(*step[:2], step.planned_seconds / rounds, number) for step in paired]
        steps += others[len(others) * number // (rounds - 1) : len(others) * (number + 1) // (rounds - 1)]
    return steps
