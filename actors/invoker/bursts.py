"""Chooses what goes into the invoker's next turn, when a burst brings more work than one turn can hold.

Due times join the pending work at their instant. So what came before a burst is applied before it, and the
burst's own confirms and completions wait until its starts are out.
"""

import itertools
import math
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Mapping
from operator import attrgetter
from typing import NamedTuple

from msgspec.structs import replace

from ...messages.internal import Due, Item, Marker, Published, Requested, StartOrder
from ...rules.runs.effects import Transition
from ..runtime.sharded_writer import WorkBatch
from ..runtime.timer_queue import TimerQueue
from . import timing
from .buffer_tail import is_command
from .put_off_confirms import Arrived, PutOffConfirms

_DUE_TIMES_A_BATCH = 50
_MAY_FREE_A_SLOT = (Requested, Published)
# A burst leaves in parts, so that the executor and the broker work on one while the next is decided.
_DUE_TIMES_A_TURN = 800
_OTHER_ITEMS_A_TURN = 2_000
# Enough to see a command that is queued behind the confirms and completions of 100,000 starts.
SHARD_PREFETCH = 512


def fallen_due(upcoming: TimerQueue[Due], shard: int, now: float) -> Iterator[WorkBatch]:
    """Takes the prepared times whose instant has come."""
    due_times = list(upcoming.take(now))
    for first in range(0, len(due_times), _DUE_TIMES_A_BATCH):
        yield WorkBatch(shard, due_times[first : first + _DUE_TIMES_A_BATCH])


def postpone_resends(transition: Transition, until: float) -> None:
    """Gives the starts that a transition orders until the end of the burst to be confirmed.

    Their confirms will wait behind the burst, so they would otherwise be taken for lost and sent twice.
    """
    for place, order in enumerate(transition.orders):
        if type(order) is StartOrder and order.not_after < until:
            run = transition.runs[order.run_id]
            current = run.current_try
            transition.orders[place] = replace(order, not_after=min(until, current.expires_at or until))
            if run.state == "dispatching":
                current.resend_time = max(until, current.resend_time or until)
                if run.stop is None:  # or it has other timers too, and waking early does no harm
                    run.wake_time = current.resend_time


class _Waiting(NamedTuple):
    number: int  # in the order of arrival
    batch: WorkBatch
    # From then on it goes ahead of due times.
    hurry_time: float = math.inf


class _Messages:
    """Holds a shard's batches that are not due times.

    They stay in order and go together, so a confirm and a completion often share a write.
    """

    def __init__(self) -> None:
        self.waiting: list[_Waiting] = []
        self.item_count = 0
        self.hurry_time = math.inf
        self._keys_with_news: set[str] = set()

    def add(self, entry: _Waiting) -> None:
        items = entry.batch.items
        self.waiting.append(entry)
        self.item_count += len(items)
        self.hurry_time = min(self.hurry_time, entry.hurry_time)
        self._keys_with_news.update([item.key for item in items if isinstance(item, _MAY_FREE_A_SLOT)])

    def may_free_a_slot(self, due_times: WorkBatch, now: float) -> bool:
        keys = self._keys_with_news
        return any(type(due) is Due and due.key in keys and due.time <= now for due in due_times.items)


class PendingWork:
    """Holds the batches that wait for a turn. Only a turn with a command reads those that it leaves."""

    def __init__(self) -> None:
        self._numbers = itertools.count()
        self._due_times: deque[_Waiting] = deque()
        self._due_count = 0
        self._messages: dict[int, _Messages] = {}  # by shard
        self._delivery_counts: Counter[int] = Counter()  # by shard, of both kinds
        self._confirms = PutOffConfirms()
        # How long the due times that the latest turn has left are expected to take.
        self.burst_seconds = 0.0

    def wake_time(self) -> float:
        return -math.inf if self._due_times or self._messages else self._confirms.wake_time()

    def add(self, delivered: list[WorkBatch], fallen_due: Iterable[WorkBatch], now: float) -> None:
        others = [batch for batch in delivered if not _has_due_times(batch)]
        self._add_messages(self._confirms.sift(others, now, self.burst_seconds > 0))
        # Due times that were just delivered may continue from those that have just fallen due.
        for batch in itertools.chain(fallen_due, filter(_has_due_times, delivered)):
            self._due_times.append(_Waiting(next(self._numbers), batch))
            self._due_count += len(batch.items)
            self._delivery_counts[batch.shard] += batch.delivery is not None

    def forget(self, shard: int, *, keep_deliveries: bool) -> None:
        def is_kept(entry: _Waiting) -> bool:
            return entry.batch.shard != shard or (keep_deliveries and entry.batch.delivery is not None)

        self._add_messages(self._confirms.take(shard))
        for entry in filter(is_kept, self._messages.pop(shard, _Messages()).waiting):
            self._messages.setdefault(shard, _Messages()).add(entry)
        self._due_times = deque(filter(is_kept, self._due_times))
        self._due_count = sum(len(each.batch.items) for each in self._due_times)
        if not keep_deliveries:
            del self._delivery_counts[shard]

    def take(self, now: float) -> list[WorkBatch]:
        """Removes and returns the batches for one turn, oldest first."""
        self._add_messages(self._confirms.take_overdue(now, self.burst_seconds > 0))
        served = self._hurried_shards(now)
        due_times = self._fill_turn(served)
        # What may free a slot goes along, or a time would be skipped for a run that has ended.
        for _, batch, _ in due_times:
            self._add_messages(self._confirms.take_for(batch, now))
            if batch.shard in self._messages and self._messages[batch.shard].may_free_a_slot(batch, now):
                served.add(batch.shard)
        messages = [each for shard in served for each in self._messages.pop(shard).waiting]
        # Or a trigger would take the slot from a time that was due before it.
        if self._due_times and (commanded := _commanded(messages)):
            due_times += self._take_due_times_of(commanded)

        self._due_count -= sum(len(each.batch.items) for each in due_times)
        self.burst_seconds = min(timing.MAX_BURST_SECONDS, self._due_count * timing.SECONDS_A_START)
        taken = [each.batch for each in sorted(due_times + messages, key=attrgetter("number"))]
        self._delivery_counts.subtract(batch.shard for batch in taken if batch.delivery is not None)
        return taken

    def _add_messages(self, batches: Iterable[Arrived]) -> None:
        max_wait_seconds = max(timing.MAX_EVENT_WAIT_SECONDS, self.burst_seconds)
        for batch, time in batches:
            entry = _Waiting(next(self._numbers), batch, _hurry_time(batch, time, max_wait_seconds))
            self._messages.setdefault(batch.shard, _Messages()).add(entry)
            self._delivery_counts[batch.shard] += batch.delivery is not None

    def _hurried_shards(self, now: float) -> set[int]:
        """Returns the shards whose messages go in this turn however full it is."""
        # With its window full, a shard could not see a marker or a command that should hurry it.
        held = self._confirms.counts()
        held.update(self._delivery_counts)
        full = {shard for shard, count in held.items() if count >= SHARD_PREFETCH}
        self._add_messages(arrived for shard in sorted(full) for arrived in self._confirms.take(shard))
        return {shard for shard, its in self._messages.items() if shard in full or its.hurry_time <= now}

    def _fill_turn(self, served: set[int]) -> list[_Waiting]:
        """Takes the oldest work that fits: it removes and returns due times, and adds shards to `served`."""
        due_times, messages = self._due_times, self._messages
        # A few may share a turn with the due times ahead of them. Many would hold up those starts.
        are_many = sum(its.item_count for its in messages.values()) > _DUE_TIMES_A_TURN
        firsts = sorted(
            (its.waiting[0].number, shard) for shard, its in messages.items() if shard not in served
        )
        taken, room = [], 1.0
        for number, shard in (*firsts, (math.inf, None)):
            while due_times and due_times[0].number < number and room > 0:
                taken.append(due_times.popleft())
                room -= len(taken[-1].batch.items) / _DUE_TIMES_A_TURN
            if shard is None or room <= 0 or (taken and are_many):
                break
            served.add(shard)
            room -= messages[shard].item_count / _OTHER_ITEMS_A_TURN
        return taken

    def _take_due_times_of(self, keys: Mapping[int, set[str]]) -> list[_Waiting]:
        """Removes and returns the due times of these schedules, which are given by shard."""
        taken, waiting, self._due_times = [], self._due_times, deque()
        for entry in waiting:
            batch = entry.batch
            theirs, rest = _split(batch, keys[batch.shard]) if batch.shard in keys else ([], [])
            if theirs:
                taken.append(_Waiting(entry.number, WorkBatch(batch.shard, theirs)))
            self._due_times.append(entry._replace(batch=batch._replace(items=rest)) if theirs else entry)
        return taken


def _has_due_times(batch: WorkBatch) -> bool:
    """Says whether a batch holds due times, which the generator mixes with nothing else."""
    return bool(batch.items) and type(batch.items[0]) is Due


def _commanded(entries: Iterable[_Waiting]) -> dict[int, set[str]]:
    """Returns, by shard, the schedules that these batches hold a command for."""
    keys: dict[int, set[str]] = {}
    for _, batch, _ in entries:
        for item in batch.items:
            if type(item) is Requested and is_command(item):
                keys.setdefault(batch.shard, set()).add(item.key)
    return keys


def _split(due_times: WorkBatch, keys: set[str]) -> tuple[list[Item], list[Item]]:
    theirs: list[Item] = []
    rest: list[Item] = []
    for due in due_times.items:
        (theirs if type(due) is Due and due.key in keys else rest).append(due)
    return theirs, rest


def _hurry_time(batch: WorkBatch, now: float, max_wait_seconds: float) -> float:
    """Returns when a batch must go ahead of due times. That is at once if someone is waiting for it."""
    time = now + max_wait_seconds
    for item in batch.items:
        if type(item) is Requested:
            if item.ticket is not None or is_command(item):
                return now
        elif type(item) is Marker:
            if item.for_monitor:
                return now
            time = min(time, item.time + timing.MAX_MARKER_AGE_SECONDS)
    return time
