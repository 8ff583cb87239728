"""Tells the janitor which due times of upstreams it must keep for their dependants."""

import math
from collections.abc import Collection

from ..rules.upstreams.retention import oldest_needed
from ..store.store import Store

_SCHEDULES_A_READ = 100


class UpstreamRetention:
    """Serves one round of the janitor, in which it works out each upstream once."""

    def __init__(self, store: Store, ledger_seconds: float) -> None:
        self._store = store
        self._ledger_seconds = ledger_seconds
        self._needed_from: dict[str, float] = {}

    def needed_from(self, keys: Collection[str], now: float) -> dict[str, float]:
        """Returns the first due time to keep, for those of the schedules that have dependants."""
        upstreams = self._store.upstreams
        if keys and upstreams.are_in_use():
            dependants = upstreams.dependants(key for key in keys if key not in self._needed_from)
            self._needed_from |= {key: self._oldest(key, its, now) for key, its in dependants.items()}
        return {key: self._needed_from[key] for key in self._needed_from.keys() & keys}

    def _oldest(self, key: str, dependants: list[str], now: float) -> float:
        oldest, kept_since = math.inf, now - self._ledger_seconds
        for first in range(0, len(dependants), _SCHEDULES_A_READ):
            keys = dependants[first : first + _SCHEDULES_A_READ]
            histories = self._store.upstreams.histories([key, *keys])
            for other, schedule in self._store.schedules.load(keys).items():
                needed = oldest_needed(key, histories[key], schedule, histories[other], kept_since, now)
                oldest = min(oldest, needed)
        return oldest
