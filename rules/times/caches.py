"""Caches that are bounded by bytes. Threads may share them."""

import threading
from collections import OrderedDict
from collections.abc import Hashable
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")

_ENTRY_BYTES = 250


class SizedCache(Generic[K, V]):
    """Drops its oldest entries to stay within a budget. Reading reorders nothing, so it needs no lock."""

    def __init__(self, budget_bytes: int) -> None:
        self._budget_bytes = budget_bytes
        self._values: dict[K, V] = {}
        self._sizes: OrderedDict[K, int] = OrderedDict()
        self._lock = threading.Lock()
        self.size_bytes = 0

    def get(self, key: K) -> V | None:
        return self._values.get(key)

    def put(self, key: K, value: V, size_bytes: int) -> None:
        """Adds or replaces an entry. One that is larger than the whole budget is left out."""
        size_bytes += _ENTRY_BYTES
        if size_bytes > self._budget_bytes:
            return
        with self._lock:
            self.size_bytes += size_bytes - self._sizes.pop(key, 0)
            self._values[key], self._sizes[key] = value, size_bytes
            while self.size_bytes > self._budget_bytes:
                oldest, freed_bytes = self._sizes.popitem(last=False)
                del self._values[oldest]
                self.size_bytes -= freed_bytes
