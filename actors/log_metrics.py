"""Defines the Prometheus metrics of jobs' logs."""

from prometheus_client import CollectorRegistry, Counter, Gauge


class LogMetrics:
    def __init__(self, registry: CollectorRegistry) -> None:
        def counter(name: str, text: str, *labels: str) -> Counter:
            return Counter(f"dueline_{name}", text, labels, registry=registry)

        self.received_bytes = counter("log_received_bytes", "Bytes of log messages that were taken in")
        self.chunks_dropped = counter("log_chunks_dropped", "Log chunks that were not kept", "reason")
        self.pruned = counter("logs_pruned", "Logs removed for their age, or to make space", "reason")
        self.failures = counter("log_failures", "Times that the queue or the store of logs was out of reach")
        self.stored_bytes = Gauge("dueline_log_stored_bytes", "Bytes that all logs take", registry=registry)
        self.backlog = Gauge("dueline_log_backlog", "Messages waiting in dueline.logs", registry=registry)
