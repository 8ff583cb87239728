"""What all parts of one simulation share: chance, time, the broker, the trace and the tally."""

import heapq
import itertools
import math
import random
from collections import Counter
from collections.abc import Callable

from tests.support.world_clock import ORIGIN, Clock
from tests.support.world_consumers import DealingBroker

# Planned actions fall on a grid, so that many share an instant and race.
_GRID_SECONDS = 0.25


class BrokenPromise(AssertionError):
    def __init__(self, promise: str, detail: str) -> None:
        super().__init__(f"{promise}: {detail}")
        self.promise = promise


class Stage:
    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        self.clock = Clock(ORIGIN)
        self.broker = DealingBroker(self.clock)
        self.trace: list[tuple[float, tuple[object, ...]]] = []
        self.reached: Counter[str] = Counter()
        self.is_calm = False
        # The clock's readings just after each of its steps back.
        self.landings: list[float] = []
        self._latest_before_a_step = ORIGIN
        self._clock_offset = ORIGIN
        self._agenda: list[tuple[float, int, Callable[..., None], tuple[object, ...]]] = []
        self._order = itertools.count()

    @property
    def steady_time(self) -> float:
        """Seconds that have really passed, whatever the clock has done."""
        return self.clock.now - self._clock_offset

    @property
    def latest_reading(self) -> float:
        return max(self._latest_before_a_step, self.clock.now)

    def step_clock(self, seconds: float) -> None:
        self._latest_before_a_step = self.latest_reading
        self.clock.now += seconds
        self._clock_offset += seconds
        if seconds < 0:
            self.landings.append(self.clock.now)

    def after(self, seconds: float, action: Callable[..., None], *arguments: object) -> None:
        time = math.ceil((self.steady_time + seconds) / _GRID_SECONDS) * _GRID_SECONDS
        heapq.heappush(self._agenda, (time, next(self._order), action, arguments))

    def wake_time(self) -> float:
        return self._agenda[0][0] + self._clock_offset if self._agenda else math.inf

    def take_turn(self) -> None:
        _, _, action, arguments = heapq.heappop(self._agenda)
        action(*arguments)

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def note(self, what: str, *details: object) -> None:
        """`what` is counted, so it comes from a small vocabulary."""
        self.reached[what] += 1
        self.trace.append((self.clock.now, (what, *details)))

    def trace_lines(self) -> list[str]:
        return [f"{time - ORIGIN:9.3f}  {' '.join(map(str, words))}" for time, words in self.trace]
