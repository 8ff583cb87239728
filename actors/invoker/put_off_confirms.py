"""Puts off a burst's confirms while its starts go out and its claims come in.

Most of them then share a write with their completion.
"""

import math
from collections.abc import Collection
from typing import NamedTuple

from ...messages.events import RunEvent, Started
from ...messages.internal import Due, Published, Requested
from ..runtime.sharded_writer import WorkBatch
from . import timing

# For each shard. They stay unacknowledged, and must leave room in its prefetch.
MAX_BATCHES = 256


class _Confirms(NamedTuple):
    batch: WorkBatch
    keys: set[str]


class PutOffConfirms:
    def __init__(self) -> None:
        self._by_shard: dict[int, list[_Confirms]] = {}
        self._first_time = self._claims_time = -math.inf

    def wake_time(self) -> float:
        if not self._by_shard:
            return math.inf
        last_time = self._first_time + timing.MAX_PUT_OFF_SECONDS
        return min(last_time, self._claims_time + timing.CONFIRMS_GAP_SECONDS)

    def sift(
        self, delivered: list[WorkBatch], due: list[WorkBatch], now: float, *, is_in_burst: bool
    ) -> list[WorkBatch]:
        """Returns the delivered batches without the confirms that can wait, and with those that cannot.

        Claims overtake confirms. Other events and due times come after those of their own schedules, and
        markers and all else after those of the whole shard.
        """
        if sum(len(batch.items) for batch in delivered if _are_claims(batch)) >= timing.LONG_LIST_ITEMS:
            self._claims_time = now
        is_busy = is_in_burst or 0 <= now - self._claims_time < timing.CONFIRMS_GAP_SECONDS
        sifted: list[WorkBatch] = []
        if not (is_busy and 0 <= now - self._first_time < timing.MAX_PUT_OFF_SECONDS):
            sifted += [batch for shard in list(self._by_shard) for batch in self.take(shard)]
        for batch in delivered:
            if is_busy and self._put_off(batch, now):
                continue
            if batch.shard in self._by_shard and not _are_claims(batch):
                sifted += self.take(batch.shard, _keys_of_events(batch))
            sifted.append(batch)
        for batch in due:
            if batch.shard in self._by_shard:
                keys = [item.key for item in batch.items if type(item) is Due and item.time <= now]
                sifted += self.take(batch.shard, keys)
        return sifted

    def take(self, shard: int, keys: Collection[str] | None = None) -> list[WorkBatch]:
        """Removes and returns a shard's batches, or only those that concern these schedules."""
        taken = []
        for confirms in self._by_shard.pop(shard, ()):
            if keys is None or not confirms.keys.isdisjoint(keys):
                taken.append(confirms.batch)
            else:
                self._by_shard.setdefault(shard, []).append(confirms)
        return taken

    def _put_off(self, batch: WorkBatch, now: float) -> bool:
        keys = [item.key for item in batch.items if type(item) is Published and item.error is None]
        if (
            not keys
            or len(keys) < len(batch.items)
            or len(self._by_shard.get(batch.shard, ())) >= MAX_BATCHES
        ):
            return False
        if not self._by_shard:
            self._first_time = now
        self._by_shard.setdefault(batch.shard, []).append(_Confirms(batch, set(keys)))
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
