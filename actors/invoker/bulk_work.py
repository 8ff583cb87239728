"""Finds the invoker's costly transitions, and queues them for a small share of each turn.

Costs are in rows, and a kilobyte counts as one. A schedule's inputs stay together and in order: while one
waits here, all that follows it does too.
"""

import heapq
import itertools
import math
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from ...broker.transport import Delivery
from ...messages.internal import BackfillTimes, Due, FollowRerun, Item, Marker, Requested, StartOrder
from ...rules.runs.buffer import count_unlisted, may_share_rows
from ...rules.runs.dispatch import payload_bytes
from ...rules.runs.effects import Input, Resend, Rewind, Wake
from ...rules.runs.lookups import needs_pool_waiters, needs_unslotted_runs
from ...rules.runs.model import MAX_WAITING_STARTS, Run, Schedule
from ...rules.runs.pool_requests import was_taken_up
from ..runtime.sharded_writer import WorkBatch
from .buffer_tail import is_command, needs_tail

ROW_BYTES = 1_024
# A transition that costs more is bulk work, which waits for its share of a turn.
MAX_LIGHT_ROWS = 8
# Reading a start that is already in memory is this much cheaper than loading or writing it.
_READS_A_ROW = 8
# A command settles the times that are due, which may be many if the first is this old.
_OVERDUE_SECONDS = 10.0
_ROWS_A_TURN = 1_500
# When more urgent work has used up a turn, commands get this much more, and so does cheap work.
_RESERVED_SHARE = 0.2
# Large starts on their way to the broker. Everybody's starts queue behind them at the executor.
_MAX_SENDING_BYTES = 8 * 1024 * 1024
_MAX_ROWS_OF_TIMERS = 1_024
# An order that only checks a queue is never answered.
_CHECK_SECONDS = 0.5

_EVENTS, _COMMANDS, _OTHERS = _URGENCIES = range(3)


def count_late_times(inputs: Sequence[Input]) -> int:
    return sum(count_unlisted(item) for item in inputs if type(item) is Due)


def expected_rows(schedule: Schedule, inputs: Sequence[Input], now: float) -> int:
    """Returns roughly how many rows a transition with these inputs will read and write."""
    record, definition = schedule.record, schedule.definition
    rows = len(schedule.active_runs) // _READS_A_ROW + payload_bytes(definition, record) // ROW_BYTES
    if schedule.tail and needs_tail(schedule, inputs):
        rows += record.active_count
    if record.pool_waiters is not None and needs_pool_waiters(schedule, inputs):
        rows += record.pool_waiters.total
    if record.unslotted and needs_unslotted_runs(inputs):
        rows += record.unslotted
    if definition.steps and any(type(item) in (Due, BackfillTimes) or is_command(item) for item in inputs):
        rows += len(definition.steps)
    for item in inputs:
        if type(item) is Due:
            if item.dropped:
                shares_rows = may_share_rows(definition, definition.overlap) and not record.catch_up_until
                most = 2 * MAX_LIGHT_ROWS if shares_rows else MAX_WAITING_STARTS
                rows += min(most, count_unlisted(item))
        elif type(item) is BackfillTimes:
            rows += len(item.starts)
        elif type(item) is FollowRerun:
            rows += len(item.times)
        elif (record.next_time or now) < now - _OVERDUE_SECONDS and is_command(item):
            rows += 2 * MAX_LIGHT_ROWS
    return rows


class BulkTransition:
    """Collects the inputs of one schedule's costly transition while it waits."""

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
        """Returns the queues that it waits in. With both events and commands, it goes with the first."""
        return [_EVENTS] * self.has_events + [_COMMANDS] * self.has_commands or [_OTHERS]

    def rank(self) -> tuple[int, int]:
        """Returns its place among equally urgent work: cheapest first, then the most often due."""
        return self.rows, -count_late_times(self.inputs)


def _replaces(new: Due, old: Due) -> bool:
    return new.revision == old.revision and new.from_cursor <= old.from_cursor and old.cursor <= new.cursor


class BulkWork:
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
            return -math.inf
        times = (time for _, time in self._sending.values()) if self._awaiting_room else ()
        return min(times, default=math.inf)

    def add(
        self, shard: int, key: str, inputs: Iterable[Input], rows: int = 0, payload_rows: int = 0
    ) -> None:
        work = self.waiting.get(key)
        before = work and (work.has_events, work.has_commands)
        work = self.waiting.setdefault(key, work or BulkTransition(shard, key, rows, payload_rows))
        for item in inputs:
            work.add(item)
        if before != (work.has_events, work.has_commands):
            for urgency in work.urgencies():
                heapq.heappush(self._ranked[urgency], (work.rank(), next(self._numbers), work))

    def count_timers(self, shard: int) -> int:
        return sum(len(work.timers) for work in self.waiting.values() if work.shard == shard)

    def forget(self, shard: int, *, keep_requests: bool) -> None:
        """Drops a shard's work. All but outsiders' requests can be had from the store again."""
        for work in [work for work in self.waiting.values() if work.shard == shard]:
            work.inputs, work.timers = [item for item in work.inputs if type(item) is Requested], {}
            if not (keep_requests and work.inputs):
                del self.waiting[work.key]

    def take(self, now: float) -> Iterator[tuple[int, str, list[Input]]]:
        """Yields one turn's transitions. The caller must `charge` for each before it takes the next."""
        self._sending = {run_id: entry for run_id, entry in self._sending.items() if entry[1] > now}
        self._rows_left = _ROWS_A_TURN
        left_over = []
        for work in self._in_order():
            del self.waiting[work.key]
            timers = list(work.timers)
            # Each timer may send a start again.
            most = max(1, _MAX_ROWS_OF_TIMERS // (work.payload_rows or 1))
            if timers[most:]:
                left_over.append((work, timers[most:]))
            self._rows_left -= work.rows
            self._expected_rows = work.rows
            yield work.shard, work.key, [*work.inputs, *timers[:most]]
            work.inputs, work.timers = [], {}
        # Only now, since a second transition in one turn would read what is not yet committed.
        for work, timers in left_over:
            self.add(work.shard, work.key, timers, work.rows, work.payload_rows)

    def charge(self, rows: int, orders: Iterable[Item], now: float) -> None:
        """Counts a transition's real cost against the turn, and its large starts as being on their way."""
        self._rows_left -= max(0, rows - self._expected_rows)
        for order in orders:
            if type(order) is StartOrder and len(order.body) > MAX_LIGHT_ROWS * ROW_BYTES:
                until = now + _CHECK_SECONDS if order.if_queue_empty else order.not_after
                self._sending[order.run_id] = len(order.body), until

    def note_answer(self, run_id: str) -> None:
        self._sending.pop(run_id, None)

    def note_reports(self, runs: Mapping[str, Run]) -> None:
        """Frees the room of the starts that a worker has reported on, whose answers may have been lost."""
        for run_id, run in runs.items() if self._sending else ():
            if was_taken_up(run, run.current_try.number):
                self.note_answer(run_id)

    def _has_room(self) -> bool:
        return sum(size for size, _ in self._sending.values()) < _MAX_SENDING_BYTES

    def _may_go(self, work: BulkTransition) -> bool:
        return work.has_requests or work.payload_rows <= MAX_LIGHT_ROWS or self._has_room()

    def _in_order(self) -> Iterator[BulkTransition]:
        """Yields the oldest, then the most urgent. A command and cheap work have a place in every turn."""
        oldest = next(iter(self.waiting.values()), None)
        if oldest and self._may_go(oldest):
            yield oldest
        while work := self._next():
            yield work
            if self._rows_left <= 0:
                break
        if work is None or not work.has_requests:
            return
        reserved_rows = int(_ROWS_A_TURN * _RESERVED_SHARE)
        for urgency, max_rows in ((_COMMANDS, math.inf), (_OTHERS, reserved_rows)):
            self._rows_left = reserved_rows
            while self._rows_left > 0 and (work := self._next_of(urgency, max_rows)):
                yield work

    def _next_of(self, urgency: int, max_rows: float = math.inf) -> BulkTransition | None:
        ranked = self._ranked[urgency]
        while ranked and ranked[0][-1].rows <= max_rows:
            work = heapq.heappop(ranked)[-1]
            if self.waiting.get(work.key) is work:
                if work.has_requests or work.payload_rows <= MAX_LIGHT_ROWS:
                    return work
                self._awaiting_room.append(work)
        return None

    def _next(self) -> BulkTransition | None:
        for urgency in _URGENCIES:
            if work := self._next_of(urgency):
                return work
        while self._awaiting_room and self._has_room():
            work = self._awaiting_room.popleft()
            if self.waiting.get(work.key) is work:
                return work
        return None


class _Held(NamedTuple):
    message: Delivery | Marker
    waits_for: list[BulkTransition]
    has_commands: bool = False


class HeldMessages:
    """Holds back one shard's acknowledgements and markers while requests before them wait as bulk work."""

    def __init__(self) -> None:
        self._held: list[_Held] = []

    def release(
        self,
        shard: int,
        work_batches: Iterable[WorkBatch],
        markers: Iterable[Marker],
        waiting: Mapping[str, BulkTransition],
    ) -> tuple[list[Delivery], list[Item]]:
        """Takes in a turn's messages, and returns the deliveries and the markers that need not wait."""
        if not (waiting or self._held):
            return [work_batch.delivery for work_batch in work_batches if work_batch.delivery], list(markers)
        for work_batch in work_batches:
            if work_batch.delivery:
                requests = [item for item in work_batch.items if type(item) is Requested]
                waiting_work = (waiting.get(item.key) for item in requests)
                waits_for = [work for work in waiting_work if work and work.has_requests]
                self._held.append(_Held(work_batch.delivery, waits_for, any(map(is_command, requests))))
        for marker in markers:
            waits_for = [work for work in waiting.values() if work.shard == shard and work.has_events]
            self._held.append(_Held(marker, waits_for))

        released, held, self._held, is_command_held = [], self._held, [], False
        for entry in held:
            # Commands are acknowledged in order, or a crash would repeat an earlier one but not a later one.
            is_waiting = any(waiting.get(work.key) is work for work in entry.waits_for)
            if is_waiting or (entry.has_commands and is_command_held):
                self._held.append(entry)
                is_command_held |= entry.has_commands
            else:
                released.append(entry.message)
        deliveries = [each for each in released if isinstance(each, Delivery)]
        return deliveries, [each for each in released if isinstance(each, Marker)]
