"""The log writer checks chunks, stores them, and prunes old logs. It writes nothing to the ledger."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import structlog

from ..broker.transport import Delivery
from ..messages.codec import decode_request, encoding_of
from ..messages.errors import Refusal, quoted
from ..messages.events import Started
from ..messages.logs import DEFAULT_LOG_BYTES, LogChunk
from ..messages.names import format_run_id, schedule_key
from ..messages.requests import read_log_chunk
from ..rules.access import authorize_report
from ..rules.cluster.clock_history import pruning_time
from ..rules.runs.watched_jobs import candidate_times
from ..store.database import StoreError
from ..store.logs.log_store import Execution, WriteOutage
from ..store.store import Store
from .log_metrics import LogMetrics
from .runtime.senders import Senders

log = structlog.get_logger()

_ROUND_SECONDS = 60.0
_WARNING_GAP_SECONDS = 10.0


class LogPolicy(NamedTuple):
    keep_seconds: float = 14 * 86_400.0
    try_bytes: int = DEFAULT_LOG_BYTES
    # Without a bound on all logs together, they could fill the disk that the ledger needs.
    space_bytes: int = 2 * 1024**3


class LogWriter:
    def __init__(self, store: Store, policy: LogPolicy, metrics: LogMetrics) -> None:
        self._store = store
        self._policy = policy
        self._senders = Senders(store.identities)
        self._metrics = metrics
        self._warning_time = -math.inf
        # When to take a turn even if nothing arrives.
        self.wake_time = -math.inf

    def take_turn(self, deliveries: Sequence[Delivery], now: float) -> None:
        """Prunes if that is due, and stores the deliveries. Unless it raises StoreError, acknowledge them."""
        logs = self._store.logs
        self._senders.begin_turn()
        try:
            if now >= self.wake_time:
                self._prune(now)
            if deliveries:
                self._write(deliveries, now)
        except StoreError as error:
            logs.outage = WriteOutage(logs.outage.since if logs.outage else now, str(error))
            raise
        logs.outage = None

    def _write(self, deliveries: Sequence[Delivery], now: float) -> None:
        try:
            appended = self._store.logs.append(
                self._by_execution(deliveries, now), self._policy.try_bytes, now
            )
        except StoreError:
            raise
        except Exception as error:
            # A message that always fails must not block the queue, nor take others with it.
            if len(deliveries) > 1:
                for delivery in deliveries:
                    self._write([delivery], now)
            else:
                log.error("log_message_failed", exc_info=error)
                self._metrics.chunks_dropped.labels("fault").inc()
            return
        self._metrics.received_bytes.inc(sum(len(delivery.body) for delivery in deliveries))
        self._metrics.stored_bytes.set(appended.total_bytes)
        if appended.dropped:
            problem = "a try has too many gaps or executions; check its sender's offset and start_time"
            self._drop("fragmented", problem, now, appended.dropped)
        if appended.total_bytes > self._policy.space_bytes:
            self.wake_time = now

    def _by_execution(self, deliveries: Sequence[Delivery], now: float) -> dict[Execution, list[LogChunk]]:
        grouped: dict[Execution, list[LogChunk]] = {}
        watched_runs: dict[str, str | None] = {}
        for chunk in (chunk for delivery in deliveries for chunk in self._chunks_of(delivery, now)):
            run_id, watched_as = chunk.run_id, None
            if run_id is None:
                key = schedule_key(chunk.namespace, chunk.schedule or "")
                watched_as = f"{key}@{chunk.start_time}"
                if watched_as not in watched_runs:
                    # The first choice stands, so that an edit cannot divide a log between two runs.
                    earlier = self._store.logs.watched_run(watched_as)
                    watched_runs[watched_as] = earlier or self._run_of_watched_job(key, chunk, now)
                if (run_id := watched_runs[watched_as]) is None:
                    self._drop("no_run", f"schedule: {quoted(key)} is no watch schedule with a due time", now)
                    continue
            grouped.setdefault(Execution(run_id, chunk.try_number, chunk.start_time, watched_as), []).append(
                chunk
            )
        return grouped

    def _chunks_of(self, delivery: Delivery, now: float) -> Iterator[LogChunk]:
        try:
            sender = self._senders.of(delivery, now)
            body = decode_request(delivery.body, encoding_of(delivery.content_type))
        except Refusal as refusal:
            self._drop_refused(refusal, now)
            return
        for item in body if isinstance(body, list) else [body]:
            try:
                chunk = read_log_chunk(item)
                if not sender.may_do_everything:
                    authorize_report(sender, chunk)
                yield chunk
            except Refusal as refusal:
                self._drop_refused(refusal, now)

    def _drop_refused(self, refusal: Refusal, now: float) -> None:
        self._drop("denied" if refusal.code == "denied" else "invalid", str(refusal), now)

    def _run_of_watched_job(self, key: str, chunk: LogChunk, now: float) -> str | None:
        """Returns the run that a `started` event at the chunk's `start_time` is for."""
        schedule = self._store.schedules.load([key]).get(key)
        if schedule is None or schedule.definition.capabilities.events_name_run:
            return None
        latest, early = candidate_times(schedule.definition, Started(time=min(chunk.start_time or now, now)))
        nominal_time = early or latest
        return None if nominal_time is None else format_run_id(key, nominal_time)

    def _prune(self, now: float) -> None:
        before = pruning_time(self._store.leases.clocks.history(), now) - self._policy.keep_seconds
        removed, total_bytes = self._store.logs.prune(before, self._policy.space_bytes)
        for each in removed:
            self._metrics.pruned.labels("age" if each.updated_time < before else "space").inc()
        self._metrics.stored_bytes.set(total_bytes)
        self.wake_time = now if removed else now + _ROUND_SECONDS

    def _drop(self, reason: str, problem: str, now: float, count: int = 1) -> None:
        """Counts chunks that are not kept. As dead letters, a flood of them would fill the broker."""
        self._metrics.chunks_dropped.labels(reason).inc(count)
        if now >= self._warning_time + _WARNING_GAP_SECONDS:
            self._warning_time = now
            log.warning("log_chunk_dropped", reason=reason, error=problem)
