"""Puts off a burst's confirms while its starts go out and its claims come in.

Most of them then share a write with their completion.
"""

import math
from collections import Counter
from collections.abc import Collection, Iterator
from typing import NamedTuple

from ...messages.events import RunEvent, Started
from ...messages.internal import Due, Published, Requested
from ..runtime.sharded_writer import WorkBatch
from . import timing


class Arrived(NamedTuple):
    batch: WorkBatch
    time: float


class _Confirms(NamedTuple):
    arrived: Arrived
    keys: set[str]


class PutOffConfirms:
    """Lets claims overtake confirms. Nothing else overtakes a confirm that it may depend on."""

    def __init__(self) -> None:
        self._by_shard: dict[int, list[_Confirms]] = {}
        self._first_time = self._claims_time = -math.inf

    def wake_time(self) -> float:
        if not self._by_shard:
            return math.inf
        last_time = self._first_time + timing.MAX_PUT_OFF_SECONDS
        return min(last_time, self._claims_time + timing.CONFIRMS_GAP_SECONDS)

    def counts(self) -> Counter[int]:
        """Returns how many batches each shard has here."""
        return Counter({shard: len(batches) for shard, batches in self._by_shard.items()})

    def sift(self, delivered: list[WorkBatch], now: float, is_in_burst: bool) -> Iterator[Arrived]:
        """Yields the batches that are not put off, each behind the confirms that it may depend on."""
        if any(map(_are_claims, delivered)):
            self._claims_time = now
        is_busy = is_in_burst or self._are_claims_coming(now)
        for batch in delivered:
            if is_busy and self._put_off(batch, now):
                continue
            if batch.shard in self._by_shard and not _are_claims(batch):
                yield from self.take(batch.shard, _keys_of_events(batch))
            yield Arrived(batch, now)

    def take_overdue(self, now: float, is_in_burst: bool) -> list[Arrived]:
        """Removes and returns all of them, once the burst is over or the first has waited long."""
        has_time = self._first_time <= now < self._first_time + timing.MAX_PUT_OFF_SECONDS
        if has_time and (is_in_burst or self._are_claims_coming(now)):
            return []
        return [arrived for shard in list(self._by_shard) for arrived in self.take(shard)]

    def take_for(self, due_times: WorkBatch, now: float) -> list[Arrived]:
        """Removes and returns the confirms that may free a slot for these due times."""
        if due_times.shard not in self._by_shard:
            return []
        keys = [due.key for due in due_times.items if type(due) is Due and due.time <= now]
        return self.take(due_times.shard, keys)

    def take(self, shard: int, keys: Collection[str] | None = None) -> list[Arrived]:
        """Removes and returns a shard's batches, or only those that concern these schedules."""
        taken = []
        for confirms in self._by_shard.pop(shard, ()):
            if keys is None or not confirms.keys.isdisjoint(keys):
                taken.append(confirms.arrived)
            else:
                self._by_shard.setdefault(shard, []).append(confirms)
        return taken

    def _are_claims_coming(self, now: float) -> bool:
        return self._claims_time <= now < self._claims_time + timing.CONFIRMS_GAP_SECONDS

    def _put_off(self, batch: WorkBatch, now: float) -> bool:
        keys = [item.key for item in batch.items if type(item) is Published and item.can_wait]
        if len(keys) < max(timing.LONG_LIST_ITEMS, len(batch.items)):
            return False
        if not self._by_shard:
            self._first_time = now
        self._by_shard.setdefault(batch.shard, []).append(_Confirms(Arrived(batch, now), set(keys)))
        return True


def _are_claims(batch: WorkBatch) -> bool:
    return bool(batch.items) and all(
        type(item) is Requested and item.ticket is not None and type(item.request) is Started
        for item in batch.items
    )


def _keys_of_events(batch: WorkBatch) -> list[str] | None:
    """Returns the schedules of a batch that holds only workers' events."""
    keys = [
        item.key for item in batch.items if type(item) is Requested and isinstance(item.request, RunEvent)
    ]
    return keys if len(keys) == len(batch.items) else None
