"""Holds things that wait for a time, where thousands often wait for the same one."""

import heapq
import math
from collections import deque
from collections.abc import Iterator
from typing import Generic, TypeVar

Waiting = TypeVar("Waiting")


class TimerQueue(Generic[Waiting]):
    def __init__(self) -> None:
        self._times: list[float] = []
        # A list until its time comes: under jitter most hold one thing, and a deque is many times the size.
        self._waiting: dict[float, list[Waiting] | deque[Waiting]] = {}

    def add(self, time: float, waiting: Waiting) -> None:
        if others := self._waiting.get(time):
            others.append(waiting)
        else:
            self._waiting[time] = [waiting]
            heapq.heappush(self._times, time)

    def first_time(self) -> float:
        return self._times[0] if self._times else math.inf

    def take(self, now: float) -> Iterator[Waiting]:
        """Yields what is due, by time and then in order of arrival. What is not asked for stays."""
        while self._times and self._times[0] <= now:
            others = self._waiting[self._times[0]]
            if isinstance(others, list):
                others = self._waiting[self._times[0]] = deque(others)
            if len(others) == 1:
                del self._waiting[heapq.heappop(self._times)]
            yield others.popleft()
