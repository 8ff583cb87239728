"""Finding the most that a system can take, in few trials."""

import math
from collections.abc import Callable
from typing import TypeVar

Run = TypeVar("Run")

_FIRST_STEP = 1.2
_RESOLUTION = 1.06
_RETREAT = 0.9


def largest_passing(
    passes: Callable[[int], bool], hint: int, has_time: Callable[[], bool] = lambda: True
) -> int:
    """Steps away from the hint ever faster, then bisects. Returns a count that passed, or 0.

    Once the time is up, it ends as soon as it has one count that passed and one that failed.
    """
    low, high = 0, math.inf
    count, step = hint, _FIRST_STEP
    while high > max(low * _RESOLUTION, low + 1) and (low == 0 or high == math.inf or has_time()):
        if passes(count):
            low = count
        else:
            high = count
        if high == math.inf:
            count = math.ceil(low * step)
        elif low == 0:
            count = max(1, math.floor(high / step))
        else:
            count = (low + int(high)) // 2
        step = min(step**1.5, 3)
    return low


def confirm(
    measure: Callable[[int], Run], passes: Callable[[Run], bool], count: int, runs: int
) -> tuple[int, list[Run]]:
    """Lowers the count until most of its runs pass, so that their median does. Gives 0 if none is so low."""
    while count > 0:
        measured: list[Run] = []
        while sum(not passes(run) for run in measured) * 2 < runs:
            if len(measured) == runs:
                return count, measured
            measured.append(measure(count))
        count = math.floor(count * _RETREAT)
    return 0, []
