"""Things that wait for a time, where thousands often wait for the same one."""

import heapq
import math
from typing import Generic, TypeVar

Waiting = TypeVar("Waiting")


class Timeline(Generic[Waiting]):
    def __init__(self) -> None:
        self._times: list[float] = []
        self._waiting: dict[float, list[Waiting]] = {}

    def add(self, time: float, waiting: Waiting) -> None:
        if others := self._waiting.get(time):
            others.append(waiting)
        else:
            self._waiting[time] = [waiting]
            heapq.heappush(self._times, time)

    def first_time(self) -> float:
        return self._times[0] if self._times else math.inf

    def take_first(self, most: int | None = None) -> list[Waiting]:
        """Those of the first time, in the order that they came."""
        waiting = self._waiting[self._times[0]]
        if most is None or len(waiting) <= most:
            return self._waiting.pop(heapq.heappop(self._times))
        taken = waiting[:most]
        del waiting[:most]
        return taken
