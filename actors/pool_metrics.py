"""Defines the metrics of pools. The node that owns a pool's shard shows its gauges."""

import contextlib
from collections.abc import Iterable, Sequence

from prometheus_client import CollectorRegistry, Gauge, Histogram

from ..rules.pools.model import split_pool_key
from ..rules.pools.pool import Pool

_LABELS = ("namespace", "pool")


class PoolMetrics:
    def __init__(self, registry: CollectorRegistry, buckets: Sequence[float]) -> None:
        def gauge(name: str, text: str) -> Gauge:
            return Gauge(f"dueline_pool_{name}", text, _LABELS, registry=registry)

        self._slots = gauge("slots", "Slots that a pool has")
        self._rate = gauge("rate", "Starts a second that a pool allows")
        self._in_use = gauge("slots_in_use", "Tries that a pool has granted, and that are not over")
        self._waiting = gauge("waiting", "Tries that wait for a pool")
        self._oldest_wait = gauge("oldest_wait_seconds", "How long a pool's oldest waiter has waited")
        self._wait = Histogram(
            "dueline_pool_wait_seconds",
            "Time that a try waited for its grant",
            _LABELS,
            registry=registry,
            buckets=buckets,
        )

    def show_turn(self, pool: Pool, waits_seconds: Iterable[float]) -> None:
        labels = split_pool_key(pool.key)
        waits = self._wait.labels(*labels)
        for seconds in waits_seconds:
            waits.observe(seconds)
        self._show_limits(pool)

    def show_backlog(self, pool: Pool, waiting: int, oldest_wait_seconds: float) -> None:
        self._show(self._waiting, pool, waiting)
        self._show(self._oldest_wait, pool, max(0.0, oldest_wait_seconds))
        self._show_limits(pool)

    def hide(self, key: str) -> None:
        for gauge in (self._slots, self._rate, self._in_use, self._waiting, self._oldest_wait):
            _remove(gauge, key)

    def _show_limits(self, pool: Pool) -> None:
        self._show(self._slots, pool, pool.definition.slots)
        self._show(self._rate, pool, pool.definition.rate)
        self._show(self._in_use, pool, pool.in_use)

    def _show(self, gauge: Gauge, pool: Pool, value: float | None) -> None:
        if value is None or pool.stored.definition is None:
            _remove(gauge, pool.key)
        else:
            gauge.labels(*split_pool_key(pool.key)).set(value)


def _remove(gauge: Gauge, key: str) -> None:
    with contextlib.suppress(KeyError):  # older versions of the library raise it
        gauge.remove(*split_pool_key(key))
