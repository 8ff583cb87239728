"""Provides a histogram that takes many equal observations at once, which the library's own cannot."""

import threading
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import accumulate

from prometheus_client.core import HistogramMetricFamily
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString


class WeightedHistogram(Collector):
    def __init__(self, name: str, text: str, label_names: Sequence[str], bounds: Sequence[float]) -> None:
        self._name = name
        self._text = text
        self._labelnames = label_names
        self._bounds = (*bounds, float("inf"))
        self._lock = threading.Lock()
        self._counts: dict[tuple[str, ...], list[int]] = {}
        self._sums: dict[tuple[str, ...], float] = {}

    def observe(self, labels: tuple[str, ...], amount: float, times: int) -> None:
        with self._lock:
            if labels not in self._counts:
                self._counts[labels], self._sums[labels] = [0] * len(self._bounds), 0.0
            self._counts[labels][bisect_left(self._bounds, amount)] += times
            self._sums[labels] += amount * times

    def describe(self) -> Iterator[HistogramMetricFamily]:
        yield HistogramMetricFamily(self._name, self._text, labels=self._labelnames)

    def collect(self) -> Iterator[HistogramMetricFamily]:
        [family] = self.describe()
        bounds = [floatToGoString(bound) for bound in self._bounds]  # type: ignore[no-untyped-call]
        with self._lock:
            for labels, counts in self._counts.items():
                buckets = list(zip(bounds, accumulate(counts), strict=True))
                family.add_metric(labels, buckets, self._sums[labels])
        yield family
