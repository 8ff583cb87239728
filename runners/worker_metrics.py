"""The metrics of `dueline worker --http`."""

from collections.abc import Iterator

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from ..sdk import Worker


class WorkerMetrics(Collector):
    def __init__(self, worker: Worker) -> None:
        self._worker = worker

    def collect(self) -> Iterator[Metric]:
        status = self._worker.status()
        for name, text, value in (
            ("ready", "1 while it can take starts.", status.why_not_ready is None),
            ("slots", "How many tries it may run at once.", self._worker.concurrency),
            ("running", "Tries that it is claiming or running.", status.running),
            ("unconfirmed_completions", "Ended tries that only it knows of.", status.unconfirmed_completions),
        ):
            yield GaugeMetricFamily(f"dueline_worker_{name}", text, value)
        tries = CounterMetricFamily(
            "dueline_worker_tries", "Tries that have ended.", labels=("task", "status")
        )
        for labels, count in status.tries.items():
            tries.add_metric(labels, count)
        yield tries
