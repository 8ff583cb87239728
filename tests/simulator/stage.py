"""What all parts of one simulation share: chance, time, the broker, the trace and the tally."""

import heapq
import itertools
import math
import random
from collections import Counter
from collections.abc import Callable

import msgspec

from dueline.broker import topology
from dueline.broker.transport import Outgoing, Receipt
from tests.support.world_broker import VirtualBroker
from tests.support.world_clock import ORIGIN, Clock

CELERY_QUEUE = "celery"
# Planned actions fall on a grid, so that many share an instant and race.
_GRID_SECONDS = 0.25
_STORM_SECONDS = 30
_OUTAGE_SECONDS = (40, 40, 75, 150)
_OUTAGE_SHARE = 0.1
_LEAP_LASTS_SECONDS = 70
_LEAP_SHARE = 0.03
_ENCORE_SECONDS = 6


class BrokenPromise(AssertionError):
    def __init__(self, promise: str, detail: str) -> None:
        super().__init__(f"{promise}: {detail}")
        self.promise = promise


class WatchedBroker(VirtualBroker):
    # It is told the run and the try of each start or Celery task that a work queue accepts.
    on_start: Callable[[str, int], None] | None = None

    def publish(self, message: Outgoing) -> Receipt:
        receipt = super().publish(message)
        if self.on_start and receipt.outcome == "confirmed":
            if message.routing_key == CELERY_QUEUE:
                self.on_start(*try_of_task(message.headers["id"]))
            elif message.exchange == topology.STARTS:
                start = msgspec.msgpack.decode(message.body)
                self.on_start(start["run_id"], start["try_number"])
        return receipt


def try_of_task(task_id: str) -> tuple[str, int]:
    _, try_number, run_id = task_id.split(":", 2)
    return run_id, int(try_number)


class Storm:
    """The span in which faults strike and people send commands.

    It may have a gap in its middle: an outage of every node, or a leap, in which every clock is far ahead
    for long enough to be believed.
    """

    def __init__(self, chance: random.Random) -> None:
        self._chance = chance
        draw = chance.random()
        self.has_outage = draw < _OUTAGE_SHARE
        self.has_leap = draw > 1 - _LEAP_SHARE
        self.gap_time = chance.randint(6, 16)
        self.gap_seconds = chance.choice(_OUTAGE_SECONDS) if self.has_outage else 0
        # Schedules go on after the faults have ended, to show that they still fire.
        encore_seconds = _ENCORE_SECONDS
        if self.has_leap:
            # A cursor is brought back only from more than a minute ahead.
            self.gap_seconds, encore_seconds = _LEAP_LASTS_SECONDS, 75
        self.seconds = _STORM_SECONDS + self.gap_seconds
        self.last_due_time = self.seconds + encore_seconds

    def moment(self) -> float:
        """Draws a time, which is in the gap only during its first seconds."""
        time = self._chance.uniform(1, _STORM_SECONDS - 1)
        return time + self.gap_seconds if time > self.gap_time + 3 else time


class Stage:
    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        self.clock = Clock(ORIGIN)
        self.broker = WatchedBroker(self.clock)
        self.trace: list[tuple[float, tuple[object, ...]]] = []
        self.reached: Counter[str] = Counter()
        self.has_pipelines = False
        self.is_calm = False
        # When a fault last struck, by the steady clock.
        self.fault_time = 0.0
        self.no_boot_before = 0.0
        # When each shard was first taken after the clock's latest jump.
        self.retaken_times: dict[int, float] = {}
        # Whether no fault loses or delays a message, and whether every clock is always right.
        self.has_sound_queues = False
        self.has_sound_clocks = True
        # How many of the next completions are to be held up in the node that gets them.
        self.wanted_holds = 0
        # The names of the workers' reports that a fault lost or delayed inside a queue.
        self.harmed_reports: set[str] = set()
        # The times by which turns were taken that were behind the clock, or behind what it had been.
        self.lagging_times: list[float] = []
        # The clock is the right time, which the workers go by. This is how far it is from the steady one.
        self.clock_offset = self._greatest_offset = ORIGIN
        # The same, when the node whose turn it is last checked its own clock.
        self.checked_offset = ORIGIN
        # The time by which that node acts.
        self.turn_time = ORIGIN
        # Gives the node that has the shard of a key.
        self.owner_of: Callable[[str], object] = lambda key: None
        self._latest_reading = ORIGIN
        self._last_without_company = -math.inf
        self._pending_work: list[tuple[float, int, Callable[..., None], tuple[object, ...]]] = []
        self._order = itertools.count()

    @property
    def steady_time(self) -> float:
        """Seconds that have really passed, whatever the clock has done."""
        return self.clock.now - self.clock_offset

    @property
    def latest_reading(self) -> float:
        """The latest time that the clock has shown, or that a node has gone by."""
        return max(self._latest_reading, self.clock.now)

    @property
    def latest_time(self) -> float:
        """What the clock would show if it had never jumped back. No node goes by a later time."""
        return self.steady_time + self._greatest_offset

    def step_clock(self, seconds: float) -> None:
        self._latest_reading = self.latest_reading
        self.retaken_times.clear()
        for queue in self.broker.queues.values():
            queue.follow_clock(seconds)
        self.clock.now += seconds
        self.clock_offset += seconds
        self._greatest_offset = max(self._greatest_offset, self.clock_offset)

    def note_turn(self, now: float, checked_offset: float) -> None:
        """Takes note of the time by which a node is about to act."""
        self.turn_time, self.checked_offset = now, checked_offset
        self._latest_reading = max(self._latest_reading, now)
        if now < self.latest_reading:
            self.lagging_times.append(now)

    def note_company(self) -> None:
        """Takes note, before a node joins, of whether the others were no more than one."""
        if len(self.broker.queues[topology.CALLBACK_QUEUE].subscriptions) <= 1:
            self._last_without_company = self.steady_time

    def had_one_node_within(self, seconds: float) -> bool:
        self.note_company()
        return self.steady_time - self._last_without_company <= seconds

    def after(self, seconds: float, action: Callable[..., None], *arguments: object) -> None:
        time = math.ceil((self.steady_time + seconds) / _GRID_SECONDS) * _GRID_SECONDS
        heapq.heappush(self._pending_work, (time, next(self._order), action, arguments))

    def wake_time(self) -> float:
        return self._pending_work[0][0] + self.clock_offset if self._pending_work else math.inf

    def take_turn(self) -> None:
        _, _, action, arguments = heapq.heappop(self._pending_work)
        action(*arguments)

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def note(self, what: str, *details: object) -> None:
        """`what` is counted, so it comes from a small vocabulary."""
        self.reached[what] += 1
        if what.startswith("fault") and "duplicated" not in what:
            self.fault_time = self.steady_time
        self.trace.append((self.clock.now, (what, *details)))

    def trace_lines(self) -> list[str]:
        return [f"{time - ORIGIN:9.3f}  {' '.join(map(str, words))}" for time, words in self.trace]
