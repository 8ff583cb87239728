"""The callback actor's part that reads `dueline.celery`: Celery's events and its rpc backend's results."""

from collections.abc import Callable, Sequence

import structlog

from ...broker.transport import Delivery, Outgoing
from ...messages.celery_reports import read_reports
from ...messages.errors import Refusal
from ...messages.internal import BATCH_TYPE, Item, Marker, Requested
from ...messages.names import key_of_id, shard_of
from ..metrics import Metrics
from ..runtime import envelopes
from ..runtime.handler import Send

log = structlog.get_logger()

_WARNING_GAP_SECONDS = 60.0


class CeleryInbox:
    """Most of what comes is about other people's tasks, so nothing of Celery's becomes a dead letter."""

    def __init__(
        self, shard_count: int, metrics: Metrics, on_marker: Callable[[int, Marker, str], None]
    ) -> None:
        self._on_marker = on_marker
        self._shard_count = shard_count
        self._metrics = metrics
        self._quiet_until = 0.0
        self.is_in_use = False

    def read(self, deliveries: Sequence[Delivery], now: float) -> Send:
        forwards: dict[int, list[Item]] = {}
        messages: list[Outgoing] = []
        for delivery in deliveries:
            if delivery.type != BATCH_TYPE:
                self.is_in_use = True
                for requested in self._requests(delivery, now):
                    forwards.setdefault(shard_of(requested.key, self._shard_count), []).append(requested)
                continue
            batch = envelopes.open_batch(delivery, messages, self._metrics)
            if batch is not None and 0 <= batch.shard < self._shard_count:
                for item in batch.items:
                    if isinstance(item, Marker):
                        self._on_marker(batch.shard, item, delivery.queue)
        for shard, items in forwards.items():
            messages += envelopes.to_invoker(shard, items)
        return Send(messages, deliveries)

    def _requests(self, delivery: Delivery, now: float) -> list[Requested]:
        try:
            events = read_reports(delivery.body, delivery.content_type, now)
        except Refusal as refusal:
            if now >= self._quiet_until:
                self._quiet_until = now + _WARNING_GAP_SECONDS
                log.warning("celery_report_unreadable", error=str(refusal))
            return []
        return [Requested(key, event) for event in events if (key := key_of_id(event.run_id or ""))]
