"""Chooses what goes into the invoker's next turn, when a burst brings more work than one turn can hold.

Due times join the pending work at their instant. So what came before a burst is applied before it, and the
burst's own confirms and completions wait until its starts are out.
"""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, compress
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
# While no time is about to fall due, turns are this much longer, so that many puts share a commit.
LONG_TURN_FACTOR = 4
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
    batch: WorkBatch
    are_starts: bool
    # From then on it goes ahead of due times.
    hurry_time: float


class PendingWork:
    """Holds the batches that wait for a turn, oldest first."""

    def __init__(self) -> None:
        self._waiting: list[_Waiting] = []
        # By shard: the schedules for which a request or a confirm is waiting.
        self._with_news: dict[int, set[str]] = {}
        self._confirms = PutOffConfirms()
        # How long the due times that the latest turn has left are expected to take.
        self.burst_seconds = 0.0

    def wake_time(self) -> float:
        return -math.inf if self._waiting else self._confirms.wake_time()

    def add(self, delivered: list[WorkBatch], fallen_due: Iterable[WorkBatch], now: float) -> None:
        others = [batch for batch in delivered if not _has_due_times(batch)]
        self._append(self._confirms.sift(others, now, self.burst_seconds > 0))
        # Due times that were just delivered may continue from those that have just fallen due.
        for batch in chain(fallen_due, filter(_has_due_times, delivered)):
            self._waiting.append(_Waiting(batch, True, math.inf))

    def forget(self, shard: int, *, keep_deliveries: bool) -> None:
        self._append(self._confirms.take(shard))
        self._waiting = [
            each
            for each in self._waiting
            if each.batch.shard != shard or (keep_deliveries and each.batch.delivery)
        ]

    def take(self, now: float) -> list[WorkBatch]:
        """Removes and returns the batches for one turn."""
        self._append(self._confirms.take_overdue(now, self.burst_seconds > 0))
        chosen = self._choose(now)
        waiting = self._waiting  # with the confirms that choosing has added
        commanded = {} if all(chosen) else _commanded(compress(waiting, chosen))
        self._waiting, taken = [], []
        for entry, is_taken in zip(waiting, chosen, strict=True):
            batch = entry.batch
            if is_taken:
                taken.append(batch)
                if not entry.are_starts:
                    self._with_news.pop(batch.shard, None)
            elif entry.are_starts and batch.shard in commanded:
                # Or a trigger would take the slot from a time that was due before it.
                along, rest = _split(batch, commanded[batch.shard])
                if along:
                    taken.append(WorkBatch(batch.shard, along))
                self._waiting.append(entry._replace(batch=batch._replace(items=rest)))
            else:
                self._waiting.append(entry)
        starts = sum(len(each.batch.items) for each in self._waiting if each.are_starts)
        self.burst_seconds = min(timing.MAX_BURST_SECONDS, starts * timing.SECONDS_A_START)
        return taken

    def _append(self, batches: Iterable[Arrived]) -> None:
        max_wait_seconds = max(timing.MAX_EVENT_WAIT_SECONDS, self.burst_seconds)
        for batch, time in batches:
            self._waiting.append(_Waiting(batch, False, _hurry_time(batch, time, max_wait_seconds)))
            keys = [item.key for item in batch.items if isinstance(item, _MAY_FREE_A_SLOT)]
            self._with_news.setdefault(batch.shard, set()).update(keys)

    def _choose(self, now: float) -> list[bool]:
        """Says of each batch whether it goes now.

        If something that waits may free a slot for the chosen due times, they take their shard's other
        messages along. They would otherwise be skipped for a run that has ended.
        """
        # With its window full, a shard could not see a marker or a command that should hurry it.
        held = self._confirms.counts()
        held.update(each.batch.shard for each in self._waiting if each.batch.delivery is not None)
        full = {shard for shard, count in held.items() if count >= SHARD_PREFETCH}
        self._append(arrived for shard in sorted(full) for arrived in self._confirms.take(shard))
        chosen = _fill_turn(self._waiting, full, now)
        due = [batch for batch, are_starts, _ in compress(self._waiting, chosen) if are_starts]
        self._append(arrived for batch in due for arrived in self._confirms.take_for(batch, now))
        chosen += [False] * (len(self._waiting) - len(chosen))
        needed = {batch.shard for batch in due if self._has_news(batch, now)}
        return [
            is_taken or (each.batch.shard in needed and not each.are_starts)
            for each, is_taken in zip(self._waiting, chosen, strict=True)
        ]

    def _has_news(self, due_times: WorkBatch, now: float) -> bool:
        keys = self._with_news.get(due_times.shard)
        return keys is not None and any(
            type(due) is Due and due.key in keys and due.time <= now for due in due_times.items
        )


def _has_due_times(batch: WorkBatch) -> bool:
    """Says whether a batch holds due times, which the generator mixes with nothing else."""
    return bool(batch.items) and type(batch.items[0]) is Due


def _commanded(entries: Iterable[_Waiting]) -> dict[int, set[str]]:
    """Returns, by shard, the schedules that these batches hold a command for."""
    keys: dict[int, set[str]] = {}
    for batch, are_starts, _ in entries:
        for item in () if are_starts else batch.items:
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


def _fill_turn(waiting: Sequence[_Waiting], hurried_shards: set[int], now: float) -> list[bool]:
    """Says of each batch whether it fits in this turn, oldest first, or must be hurried into it.

    A shard's other messages stay in order and go together, so a confirm and a completion often share a write.
    """
    served = set(hurried_shards)
    others: Counter[int] = Counter()
    for (shard, items, _, _), are_starts, hurry_time in waiting:
        if not are_starts:
            others[shard] += len(items)
            if hurry_time <= now:
                served.add(shard)
    # A few may share a turn with the due times ahead of them. Many would hold up those starts.
    are_many = others.total() > _DUE_TIMES_A_TURN
    chosen = []
    room, has_starts = 1.0, False
    for (shard, items, _, _), are_starts, _ in waiting:
        if are_starts:
            is_taken = room > 0
            room -= len(items) / _DUE_TIMES_A_TURN
            has_starts = True
        elif shard in served:
            is_taken = True
        elif is_taken := room > 0 and not (has_starts and are_many):
            served.add(shard)
            room -= others[shard] / _OTHER_ITEMS_A_TURN
        if not is_taken:
            room = 0
        chosen.append(is_taken)
    return chosen
