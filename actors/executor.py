"""The executor publishes starts and stop requests, and reports what the broker said. It writes nothing."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol

import structlog

from ..broker import topology
from ..broker.transport import BrokerError, Delivery, Outgoing, QueueDepth, Receipt
from ..messages.celery_tasks import Headers, missing_queue_error, revocation
from ..messages.codec import CONTENT_TYPES, encode
from ..messages.internal import ControlOrder, Published, QueueAnswer, QueueQuestion, StartOrder
from ..messages.names import shard_of, split_key
from .invoker import timing
from .metrics import Metrics
from .runtime import envelopes
from .runtime.handler import Arrival, Confirmed, Effect, Send

log = structlog.get_logger()

# A delivery is held until its starts are confirmed, which paces the executor, but one bad queue must not.
_MAX_HOLD_SECONDS = 0.5
# So many come of a burst, behind which the invoker puts them off.
_MANY_REPORTS = 50

_ERRORS = {
    "unroutable": "the broker has no queue {queue}",
    "rejected": "the broker refused the start: {queue} may be full",
    "unknown": "the broker did not confirm the start for {queue} in time",
}


class WorkQueues(Protocol):
    """Declares and inspects work queues. Each call may raise BrokerError."""

    def declare(self, queue: str) -> None: ...

    def link_celery(self) -> None: ...

    def is_empty(self, queue: str) -> bool: ...

    def depth(self, name: str) -> QueueDepth | None: ...


class _Publishing(NamedTuple):
    delivery: Delivery
    orders: list[StartOrder]


class Executor:
    def __init__(self, work_queues: WorkQueues, shard_count: int, metrics: Metrics) -> None:
        self._work_queues = work_queues
        self._shard_count = shard_count
        self._metrics = metrics
        self._held_until: dict[Delivery, float] = {}

    def wake_time(self) -> float:
        return min(self._held_until.values(), default=math.inf)

    def take_turn(self, arrivals: Sequence[Arrival], now: float) -> list[Effect]:
        effects: list[Effect] = []
        messages: list[Outgoing] = []
        reports: list[Published] = []
        for arrival in arrivals:
            if isinstance(arrival, Delivery):
                effects += self._execute(arrival, messages, now)
            elif isinstance(arrival, Confirmed) and isinstance(arrival.token, _Publishing):
                delivery, orders = arrival.token
                reports += self._report(orders, arrival.receipts)
                if delivery in self._held_until:
                    self._held_until[delivery] = now
        # No acknowledgement waits for these, or one shard's stuck queue would fill the prefetch and stop
        # every start. An order whose report is lost is made again.
        for can_wait in (False, True):
            if alike := [report for report in reports if report.can_wait is can_wait]:
                # A long list of those that can wait may be put off for longer than a shortcut allows.
                are_few = len(alike) < (timing.LONG_LIST_ITEMS if can_wait else _MANY_REPORTS)
                batches = list(envelopes.to_owners(alike, self._shard_count))
                effects.append(Send(batches, is_urgent=are_few, can_wait=can_wait))
        acks = [delivery for delivery, until in self._held_until.items() if until <= now]
        for delivery in acks:
            del self._held_until[delivery]
        return [*effects, Send(messages, acks)] if messages or acks else effects

    def _execute(self, delivery: Delivery, messages: list[Outgoing], now: float) -> list[Effect]:
        self._held_until[delivery] = now
        batch = envelopes.open_batch(delivery, messages, self._metrics)
        if batch is None:
            return []
        by_queue: dict[tuple[str, bool], list[StartOrder]] = {}
        needs_celery = False
        empty: dict[str, bool] = {}
        for order in batch.items:
            if isinstance(order, ControlOrder):
                messages.append(_control_message(order))
                needs_celery |= order.to_celery
            elif isinstance(order, StartOrder) and now < order.not_after:
                if order.if_queue_empty and order.queue not in empty:
                    empty[order.queue] = self._is_empty(order.queue)
                if not order.if_queue_empty or empty[order.queue]:
                    by_queue.setdefault((order.queue, order.celery_headers is not None), []).append(order)
            elif isinstance(order, QueueQuestion):
                messages += self._answer(order)
        if needs_celery or any(to_celery for _, to_celery in by_queue):
            self._link_celery()
        if by_queue:
            self._held_until[delivery] = now + _MAX_HOLD_SECONDS
        return [
            Send([_start_message(order) for order in orders], token=_Publishing(delivery, orders))
            for orders in by_queue.values()
        ]

    def _report(self, orders: list[StartOrder], receipts: Sequence[Receipt]) -> list[Published]:
        queue, to_celery = orders[0].queue, orders[0].celery_headers is not None
        name = queue if to_celery else topology.work_queue(queue)
        errors = {outcome: text.format(queue=name) for outcome, text in _ERRORS.items()}
        if to_celery:
            errors["unroutable"] = missing_queue_error(queue)
        elif any(receipt.outcome == "unroutable" for receipt in receipts):
            try:
                self._work_queues.declare(queue)
            except BrokerError as error:
                errors["unroutable"] += f", and declaring it failed: {error}"
        return [
            Published(
                order.key,
                order.run_id,
                order.try_number,
                order.attempt,
                time,
                errors.get(outcome),
                order.confirm_can_wait and outcome == "confirmed",
            )
            for order, (outcome, time) in zip(orders, receipts, strict=True)
            if not order.if_queue_empty
        ]

    def _link_celery(self) -> None:
        """Binds Celery's exchanges again, since the broker may have been replaced since the put."""
        try:
            self._work_queues.link_celery()
        except BrokerError as error:
            log.warning("celery_not_linked", error=str(error))  # tasks can still be started

    def _answer(self, question: QueueQuestion) -> Iterable[Outgoing]:
        name = question.queue if question.workers_own_queue else topology.work_queue(question.queue)
        try:
            depth = self._work_queues.depth(name)
        except BrokerError:
            return ()  # it will be asked again
        answer = QueueAnswer(question.pool, question.queue, question.time, depth.ready if depth else 0)
        shard = shard_of(question.pool, self._shard_count)
        return envelopes.batches(topology.shard_queue("invoker", shard), shard, [answer], mandatory=False)

    def _is_empty(self, queue: str) -> bool:
        try:
            return self._work_queues.is_empty(queue)
        except BrokerError:
            return False  # it will be looked at again


def _start_message(order: StartOrder) -> Outgoing:
    if order.celery_headers is not None:
        return _celery_message(order, order.celery_headers)
    namespace, name = split_key(order.key)
    return Outgoing(
        topology.STARTS,
        order.queue,
        order.body,
        CONTENT_TYPES[order.encoding],
        type="start",
        message_id=order.run_id,
        headers={"namespace": namespace, "schedule": name, "run_id": order.run_id},
        priority=None if order.backfill else topology.REGULAR_PRIORITY,
    )


def _celery_message(order: StartOrder, headers: Headers) -> Outgoing:
    return Outgoing(
        topology.DIRECT,
        order.queue,
        order.body,
        CONTENT_TYPES["json"],
        correlation_id=str(headers["id"]),
        reply_to=topology.CELERY_QUEUE,
        headers=headers,
    )


def _control_message(order: ControlOrder) -> Outgoing:
    if order.to_celery:
        body = revocation(order.control)
        return Outgoing(
            topology.CONTROL,
            topology.REVOKE_KEY,
            body,
            CONTENT_TYPES["json"],
            mandatory=False,
        )
    return Outgoing(
        topology.CONTROL,
        order.queue,
        encode(order.control, order.encoding),
        CONTENT_TYPES[order.encoding],
        type=order.control.type,
        headers={"run_id": order.control.run_id},
        mandatory=False,
    )
