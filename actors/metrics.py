"""Defines a node's Prometheus metrics."""

import collections
import threading
import time
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, disable_created_metrics
from prometheus_client.core import HistogramMetricFamily
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from ..messages.states import OPEN_STATES
from ..rules.runs.effects import Measure, Quantity
from .pool_metrics import PoolMetrics
from .window_metrics import WindowMetrics

_SECONDS = (
    *(0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30),
    *(60, 300, 900, 3_600, 21_600, 86_400),
)
_ROWS = (1, 3, 10, 30, 100, 300, 1_000, 3_000, 10_000, 30_000)

# A quantity's help text, and its labels after namespace and scheduler_backend.
_TIMERS: dict[Quantity, tuple[str, tuple[str, ...]]] = {
    "generate_latency": ("Seconds from a batch's first actual time until it was generated", ()),
    "action_delay": ("Seconds from DesiredTime until the broker confirmed the start", ("schedule_action",)),
    "action_e2e_delay": (
        "Seconds from actual time until the broker confirmed the start",
        ("schedule_action",),
    ),
    "callback_latency": ("Seconds from a run's close time until its completion was applied", ()),
    "pickup_latency": ("Seconds from the broker's confirm until a worker started the run", ()),
    "upstream_wait": ("Seconds that a start waited for its upstreams", ()),
}
_COUNTERS: dict[Quantity, tuple[str, tuple[str, ...]]] = {
    "missed_catchup_window": ("Due times whose catchup window passed", ("reason", "action_running")),
    "overlap_skipped": ("Starts skipped because a run held the slot", ("schedule_overlap_policy",)),
    "buffer_overruns": ("Starts dropped at a full buffer", ()),
    "action_success": ("Starts that the broker confirmed", ("schedule_action",)),
    "action_errors": ("Failed attempts to publish a start", ("schedule_action",)),
    "callback_ignored": ("Workers' events that changed nothing", ("reason",)),
    "sla_violations": ("Deadlines breached", ("violation_type",)),
    "upstream_timeouts": ("Waits for upstreams that timed out", ("action",)),
    "runs": ("Runs closed", ("state", "reason")),
}


class Metrics:
    def __init__(self) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = registry = CollectorRegistry()
        common = ("namespace", "scheduler_backend")
        self._timers = {
            quantity: WeightedHistogram(f"schedule_{quantity}", text, common + labels, _SECONDS)
            for quantity, (text, labels) in _TIMERS.items()
        }
        self._timers["step_delay"] = WeightedHistogram(
            "dueline_step_delay_seconds",
            "Seconds from a step's DesiredTime until the broker confirmed its start",
            common,
            _SECONDS,
        )
        for timer in self._timers.values():
            registry.register(timer)
        self._counters = {
            quantity: Counter(f"schedule_{quantity}", text, common + labels, registry=registry)
            for quantity, (text, labels) in _COUNTERS.items()
        }

        def counter(name: str, text: str, *labels: str) -> Counter:
            return Counter(f"dueline_{name}", text, labels, registry=registry)

        def gauge(name: str, text: str, *labels: str) -> Gauge:
            return Gauge(f"dueline_{name}", text, labels, registry=registry)

        self._counters["skipped_for_backfill"] = counter(
            "skipped_for_backfill", "Automatic starts skipped because a backfill held the slot", *common
        )
        self._counters["reruns"] = counter(
            "reruns", "Runs made by rerun, those of dependants included", *common
        )
        self._counters["handed_back"] = counter(
            "starts_handed_back", "Starts that a worker claimed ahead and then had no room for", *common
        )
        self._counters["steps"] = counter("steps", "Steps closed", *common, "state", "reason")
        self._counters["sla_warnings"] = counter("sla_warnings", "Deadlines found at risk", *common, "cause")
        self._counters["sla_blocked_violations"] = counter(
            "sla_blocked_violations",
            "Deadlines breached because of a step or an upstream",
            *common,
            "root_cause",
        )
        self._counters["incidents"] = counter(
            "incidents", "Incidents opened and closed", *common, "subject", "change"
        )
        self.pools = PoolMetrics(registry, _SECONDS)
        self.windows = WindowMetrics()
        registry.register(self.windows)
        self.ready = gauge("ready", "1 while /readyz answers 200")
        self.clock_skew = gauge("clock_skew_seconds", "How far this node's clock is ahead of the store's")
        self.clock_trusted = gauge("clock_trusted", "0 while this node takes no shards because of a clock")
        self.shards = gauge("shards", "Shards that the store has")
        self.cursor_ahead = gauge("cursor_ahead_seconds", "How far the furthest cursor is ahead of the clock")
        self.oldest_running_age = gauge(
            "oldest_running_age_seconds", "Seconds since the oldest run that is still running was sent"
        )
        self.shards_owned = gauge("shards_owned", "Shards that this node serves")
        self.fence_rejections = counter("fence_rejections", "Writes refused because the shard had moved")
        self._backlog = gauge("backlog", "Open runs, as of the last metadata sync", "shard", "state")
        self._backlog_age = gauge("backlog_age_seconds", "Seconds since the backlog was last synced", "shard")
        self._oldest_queued_age = gauge(
            "oldest_queued_start_age_seconds",
            "How long the oldest start that no worker has taken up has waited",
            "shard",
        )
        self.metadata_writes = counter("metadata_writes", "Writes of a shard's metadata")
        self.pruned_rows = counter("pruned_rows", "Rows removed for being past their retention")
        self.step_faults = counter("step_faults", "Times that the rules failed on one schedule")
        self.verdict_wait = gauge("verdict_wait_seconds", "How long verdicts have waited for workers' events")
        self.bulk_waiting = gauge(
            "bulk_waiting", "Schedules with costly work that waits for its share of a turn"
        )
        self.inbox_depth = gauge("inbox_depth", "Messages waiting for an actor's next turn", "actor")
        self.actor_restarts = counter("actor_restarts", "Actors restarted after a failure", "actor")
        self.reconnects = counter("reconnects", "Broker sessions lost")
        self.outside_heartbeats = counter(
            "outside_heartbeats", "Calls of the heartbeat URL that were sent, failed or withheld", "outcome"
        )
        self.denials = counter("denials", "Requests refused for lack of a token or a role")
        self.dead_letters = counter("dead_letters", "Messages sent to dueline.dead")
        self.commit_seconds = Histogram(
            "dueline_commit_seconds", "Time that a commit took", registry=registry, buckets=_SECONDS
        )
        self.commit_rows = Histogram(
            "dueline_commit_rows", "Rows in a commit", registry=registry, buckets=_ROWS
        )

    def record(self, namespace: str, backend: str, measures: Iterable[Measure]) -> None:
        """Adds measures to the metrics. Call it only once their transaction has committed."""
        # The runs of a burst share their times, so most of their measures are equal.
        for (quantity, amount, labels), times in collections.Counter(measures).items():
            if timer := self._timers.get(quantity):
                timer.observe((namespace, backend, *labels), amount, times)
            else:
                self._counters[quantity].labels(namespace, backend, *labels).inc(amount * times)

    def show_backlog(
        self, shard: int, counts: dict[str, int], oldest_queued_time: float | None, now: float
    ) -> None:
        for state in OPEN_STATES:
            self._backlog.labels(shard, state).set(counts.get(state, 0))
        self._backlog_age.labels(shard).set_function(lambda: time.time() - now)
        self._oldest_queued_age.labels(shard).set(
            0 if oldest_queued_time is None else now - oldest_queued_time
        )

    def hide_backlog(self, shard: int) -> None:
        """Removes a shard's backlog gauges, which its next owner shows from now on."""
        for state in OPEN_STATES:
            self._backlog.remove(shard, state)
        self._backlog_age.remove(shard)
        self._oldest_queued_age.remove(shard)


class WeightedHistogram(Collector):
    """Takes many equal observations at once, which the library's own histogram cannot."""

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
