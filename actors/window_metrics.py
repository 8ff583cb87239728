"""Shows the maintenance windows as metrics. They are worked out at each scrape, so they need no timer."""

import time
from collections.abc import Callable, Iterator

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from ..rules.windows import Windows


class WindowMetrics(Collector):
    _labelnames = ("namespace", "window", "during")

    def __init__(self) -> None:
        # The invoker keeps it current.
        self.windows: Windows | None = None
        self.clock: Callable[[], float] = time.time

    def describe(self) -> Iterator[GaugeMetricFamily]:
        text = "1 while a maintenance window is in force, and 0 while it is to come"
        yield GaugeMetricFamily("dueline_window_in_force", text, labels=self._labelnames)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        [in_force] = self.describe()
        now, windows = self.clock(), self.windows
        for (namespace, name), term in windows.current.items() if windows else ():
            span = term.span_by(now)
            is_in_force = span is not None and now < span.end
            if is_in_force or term.span_after(now):
                in_force.add_metric((namespace, name, term.definition.during), is_in_force)
        yield in_force
