"""Stands in for the workers: there is always one free, it stops when told to, and it never dies."""

import heapq
import math
from collections.abc import Iterator
from typing import NamedTuple

from ...messages.events import Completed, Event, Heartbeat, Started
from ...messages.internal import ControlOrder, StartOrder
from ...messages.starts import Control
from ...messages.states import Status
from .scenario import Job, Scenario

_TryKey = tuple[str, int]


class _UnreportedTry(NamedTuple):
    """A try whose completion has not reached the scheduler yet."""

    close_time: float
    status: Status
    callback_seconds: float

    @property
    def arrival_time(self) -> float:
        return self.close_time + self.callback_seconds


class SimulatedWorkers:
    def __init__(self, scenario: Scenario) -> None:
        self._scenario = scenario
        self._jobs: dict[_TryKey, _UnreportedTry] = {}
        # A job that was stopped leaves an entry behind, which is dropped when its time comes.
        self._arrivals: list[tuple[float, _TryKey]] = []
        self._busy: set[_TryKey] = set()
        self.most_at_once = 0

    def next_arrival_time(self) -> float:
        return self._arrivals[0][0] if self._arrivals else math.inf

    def completions(self, now: float) -> Iterator[Event]:
        while self._arrivals and self._arrivals[0][0] <= now:
            _, which = heapq.heappop(self._arrivals)
            if which in self._jobs and self._jobs[which].arrival_time <= now:
                yield self._report(which)

    def answer(self, order: StartOrder | ControlOrder, job: Job | None, now: float) -> Event | None:
        """Returns what a worker says at once to a start or a control, if anything."""
        return (
            self._start(order, job, now) if isinstance(order, StartOrder) else self._obey(order.control, now)
        )

    def _start(self, order: StartOrder, job: Job | None, now: float) -> Event:
        which = order.run_id, order.try_number
        draw = self._scenario.draw_for(*which, job)
        status: Status = "failed" if draw.fails else "succeeded"
        self._expect(which, _UnreportedTry(now + draw.seconds, status, draw.callback_seconds))
        self._busy.add(which)
        # Until the set outgrows the record, it does not matter which of them have finished.
        if len(self._busy) > self.most_at_once:
            self._busy = {each for each in self._busy if self._jobs[each].close_time > now} | {which}
            self.most_at_once = max(self.most_at_once, len(self._busy))
        return Started(run_id=order.run_id, try_number=order.try_number, time=now, claim="simulated")

    def _obey(self, control: Control, now: float) -> Event | None:
        which = control.run_id, control.try_number
        job = self._jobs.get(which)
        if job is None:
            return None
        if control.type == "probe":
            if job.close_time <= now:
                return self._report(which)
            return Heartbeat(run_id=control.run_id, try_number=control.try_number, time=now)
        if job.close_time > now:
            status: Status = "cancelled" if control.type == "cancel" else "terminated"
            self._expect(which, job._replace(close_time=now, status=status))
        return None

    def _expect(self, which: _TryKey, job: _UnreportedTry) -> None:
        self._jobs[which] = job
        heapq.heappush(self._arrivals, (job.arrival_time, which))

    def _report(self, which: _TryKey) -> Event:
        job = self._jobs.pop(which)
        self._busy.discard(which)
        return Completed(run_id=which[0], try_number=which[1], time=job.close_time, status=job.status)
