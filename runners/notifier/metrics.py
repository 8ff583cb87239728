"""The metrics of `dueline notify --http`."""

from collections.abc import Callable, Iterator

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from .dispatcher import PageCounts


class NotifierMetrics(Collector):
    def __init__(
        self, why_not_ready: Callable[[], str | None], counts: Callable[[], dict[str, PageCounts]]
    ) -> None:
        self._why_not_ready = why_not_ready
        self._counts = counts

    def collect(self) -> Iterator[Metric]:
        yield GaugeMetricFamily(
            "dueline_notify_ready", "1 while it takes notices.", self._why_not_ready() is None
        )
        families: tuple[GaugeMetricFamily | CounterMetricFamily, ...] = (
            GaugeMetricFamily("dueline_notify_pages_waiting", "Undelivered pages.", labels=["target"]),
            CounterMetricFamily(
                "dueline_notify_pages_delivered", "Pages that were taken.", labels=["target"]
            ),
            CounterMetricFamily(
                "dueline_notify_failed_tries", "Failed tries to send one.", labels=["target"]
            ),
        )
        for target, counts in self._counts().items():
            for family, count in zip(families, counts, strict=True):
                family.add_metric([target], count)
        yield from families
