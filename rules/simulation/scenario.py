"""Holds what a simulation assumes about jobs, workers and outages."""

from collections.abc import Mapping
from hashlib import blake2b
from typing import NamedTuple

from ...messages.definition import Definition, TimeSpec
from ...messages.pools import PoolDefinition
from ..times import timetable
from ..windows import Windows


class Lengths(NamedTuple):
    """A range of durations, of which any is as likely as any other."""

    shortest: float = 0.0
    longest: float = 0.0

    def at(self, share: float) -> float:
        return self.shortest + share * (self.longest - self.shortest)


class Outage(NamedTuple):
    """A time without nodes, from `start` until just before `end`. Workers go on, and their events wait."""

    start: float
    end: float


class Draw(NamedTuple):
    """The random values of one try."""

    seconds: float
    fails: bool
    callback_seconds: float


class Job(NamedTuple):
    """What is assumed of the tries of one step, or of a schedule without steps."""

    duration: Lengths
    failure_rate: float


class Scenario(NamedTuple):
    """The assumptions for the nominal times from `start` until just before `end`."""

    start: int
    end: int
    duration: Lengths
    callback_delay: Lengths = Lengths()
    failure_rate: float = 0.0
    outages: tuple[Outage, ...] = ()
    seed: int = 0
    # By key, the other schedules that run alongside. Each keeps its own overlap policy.
    related: Mapping[str, Definition] = {}
    windows: Windows | None = None
    pools: Mapping[str, PoolDefinition] = {}  # by key
    # By a schedule's key and a step's name, the jobs that differ from `duration` and `failure_rate`.
    jobs: Mapping[tuple[str, str | None], Job] = {}

    def count_due(self, times: TimeSpec) -> int:
        return timetable(times).count_between(self.start - 1, self.end - 1)

    def draw_for(self, run_id: str, try_number: int, job: Job | None = None) -> Draw:
        """Returns a try's random values. They come from a hash, so that every policy gets the same."""
        digest = blake2b(f"{self.seed}/{run_id}/{try_number}".encode(), digest_size=12).digest()
        length, luck, delay = (int.from_bytes(digest[at : at + 4]) / 2**32 for at in (0, 4, 8))
        duration, failure_rate = job or (self.duration, self.failure_rate)
        return Draw(duration.at(length), luck < failure_rate, self.callback_delay.at(delay))

    def first_time_up(self, time: float) -> float:
        for outage in sorted(self.outages):
            if outage.start <= time < outage.end:
                time = outage.end
        return time

    def up_since(self, time: float) -> float:
        return max((outage.end for outage in self.outages if outage.end <= time), default=0.0)
