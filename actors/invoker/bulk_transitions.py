"""The invoker's costly steps, which share a small part of each turn so that other work overtakes them.

A schedule's inputs stay together and in order: while one waits here, all that follows it does too.
"""

import heapq
import itertools
import math
from collections import deque
from collections.abc import Iterable, Iterator

from ...messages.internal import Due, Item, Requested, StartOrder
from ...rules.runs.effects import Input, Resend, Rewind, Wake
from .buffer_tail import is_command
from .costs import MAX_LIGHT_ROWS, ROW_BYTES, count_late_times

_ROWS_A_TURN = 1_500
# When more urgent steps have used up a turn, commands get this much more, and so do cheap steps.
_RESERVED_SHARE = 0.2
# Large starts on their way to the broker. Everybody's starts queue behind them at the executor.
_MAX_SENDING_BYTES = 8 * 1024 * 1024
_MAX_ROWS_OF_TIMERS = 1_024
# An order that only checks a queue is never answered.
_CHECK_SECONDS = 0.5

_EVENTS, _COMMANDS, _OTHERS = _URGENCIES = range(3)


class BulkTransition:
    def __init__(self, shard: int, key: str, rows: int, payload_rows: int) -> None:
        self.shard = shard
        self.key = key
        self.rows = rows
        self.payload_rows = payload_rows
        self.inputs: list[Input] = []
        # They stay due in the store while they wait, and so they come again and again.
        self.timers: dict[Wake | Resend | Rewind, None] = {}
        self.has_events = False
        self.has_commands = False

    @property
    def has_requests(self) -> bool:
        return self.has_events or self.has_commands

    def add(self, item: Input) -> None:
        if isinstance(item, Wake | Resend | Rewind):
            self.timers[item] = None
            return
        if type(item) is Requested:
            self.has_commands |= is_command(item)
            self.has_events |= not is_command(item)
        elif type(item) is Due and not self.has_commands:
            # The generator has begun again from the stored cursor.
            self.inputs = [i for i in self.inputs if not (type(i) is Due and _replaces(item, i))]
        self.inputs.append(item)

    def urgencies(self) -> list[int]:
        """A step with both events and commands waits among each, and goes with whichever comes first."""
        return [_EVENTS] * self.has_events + [_COMMANDS] * self.has_commands or [_OTHERS]

    def rank(self) -> tuple[int, int]:
        """Among equally urgent steps, what is cheap goes first, and then what falls due most often."""
        return self.rows, -count_late_times(self.inputs)


def _replaces(new: Due, old: Due) -> bool:
    return new.revision == old.revision and new.from_cursor <= old.from_cursor and old.cursor <= new.cursor


class BulkTransitions:
    def __init__(self) -> None:
        self.waiting: dict[str, BulkTransition] = {}  # oldest first
        self._ranked: list[list[tuple[tuple[int, int], int, BulkTransition]]] = [[] for _ in _URGENCIES]
        self._numbers = itertools.count()
        self._awaiting_room: deque[BulkTransition] = deque()
        # By run: the size of its order, and when to stop waiting for the answer.
        self._sending: dict[str, tuple[int, float]] = {}
        self._rows_left = self._expected_rows = 0

    def wake_time(self) -> float:
        if any(self._ranked) or (self._awaiting_room and self._has_room()):
            return float("-inf")
        times = (time for _, time in self._sending.values()) if self._awaiting_room else ()
        return min(times, default=float("inf"))

    def add(
        self, shard: int, key: str, inputs: Iterable[Input], rows: int = 0, payload_rows: int = 0
    ) -> None:
        step = self.waiting.get(key)
        before = step and (step.has_events, step.has_commands)
        step = self.waiting.setdefault(key, step or BulkTransition(shard, key, rows, payload_rows))
        for item in inputs:
            step.add(item)
        if before != (step.has_events, step.has_commands):
            for urgency in step.urgencies():
                heapq.heappush(self._ranked[urgency], (step.rank(), next(self._numbers), step))

    def count_timers(self, shard: int) -> int:
        return sum(len(step.timers) for step in self.waiting.values() if step.shard == shard)

    def forget(self, shard: int, *, keep_requests: bool) -> None:
        """All but outsiders' requests can be had from the store again."""
        for step in [step for step in self.waiting.values() if step.shard == shard]:
            step.inputs, step.timers = [item for item in step.inputs if type(item) is Requested], {}
            if not (keep_requests and step.inputs):
                del self.waiting[step.key]

    def take(self, now: float) -> Iterator[tuple[int, str, list[Input]]]:
        """Yields one turn's steps. The caller reports the cost of each, with `charge`, before the next."""
        self._sending = {run_id: entry for run_id, entry in self._sending.items() if entry[1] > now}
        self._rows_left = _ROWS_A_TURN
        left_over = []
        for step in self._in_order():
            del self.waiting[step.key]
            timers = list(step.timers)
            # Each timer may send a start again.
            most = max(1, _MAX_ROWS_OF_TIMERS // (step.payload_rows or 1))
            if timers[most:]:
                left_over.append((step, timers[most:]))
            self._rows_left -= step.rows
            self._expected_rows = step.rows
            yield step.shard, step.key, [*step.inputs, *timers[:most]]
            step.inputs, step.timers = [], {}
        # Only now, since a second step in one turn would read what the first has not committed.
        for step, timers in left_over:
            self.add(step.shard, step.key, timers, step.rows, step.payload_rows)

    def charge(self, rows: int, orders: Iterable[Item], now: float) -> None:
        self._rows_left -= max(0, rows - self._expected_rows)
        for order in orders:
            if type(order) is StartOrder and len(order.body) > MAX_LIGHT_ROWS * ROW_BYTES:
                until = now + _CHECK_SECONDS if order.if_queue_empty else order.not_after
                self._sending[order.run_id] = len(order.body), until

    def note_answer(self, run_id: str) -> None:
        self._sending.pop(run_id, None)

    def _has_room(self) -> bool:
        return sum(size for size, _ in self._sending.values()) < _MAX_SENDING_BYTES

    def _may_go(self, step: BulkTransition) -> bool:
        return step.has_requests or step.payload_rows <= MAX_LIGHT_ROWS or self._has_room()

    def _in_order(self) -> Iterator[BulkTransition]:
        """The oldest, the most urgent, a command and cheap steps each have a place in every turn."""
        oldest = next(iter(self.waiting.values()), None)
        if oldest and self._may_go(oldest):
            yield oldest
        while step := self._next():
            yield step
            if self._rows_left <= 0:
                break
        if step is None or not step.has_requests:
            return
        reserved_rows = int(_ROWS_A_TURN * _RESERVED_SHARE)
        for urgency, max_rows in ((_COMMANDS, math.inf), (_OTHERS, reserved_rows)):
            self._rows_left = reserved_rows
            while self._rows_left > 0 and (step := self._next_of(urgency, max_rows)):
                yield step

    def _next_of(self, urgency: int, max_rows: float = math.inf) -> BulkTransition | None:
        ranked = self._ranked[urgency]
        while ranked and ranked[0][-1].rows <= max_rows:
            step = heapq.heappop(ranked)[-1]
            if self.waiting.get(step.key) is step:
                if step.has_requests or step.payload_rows <= MAX_LIGHT_ROWS:
                    return step
                self._awaiting_room.append(step)
        return None

    def _next(self) -> BulkTransition | None:
        for urgency in _URGENCIES:
            if step := self._next_of(urgency):
                return step
        while self._awaiting_room and self._has_room():
            step = self._awaiting_room.popleft()
            if self.waiting.get(step.key) is step:
                return step
        return None
