"""The in-process transport. It keeps nothing on disk, and ignores priorities and dead-lettering."""

import asyncio
import time
from collections.abc import Callable, Mapping, Sequence

from ..transport import (
    BrokerError,
    BrokerRefusal,
    Delivery,
    ExchangeKind,
    NotFound,
    Outcome,
    Outgoing,
    QueueDepth,
    Receipt,
    Session,
    Subscription,
)
from .exchange import MemoryExchange
from .queue import MemoryQueue, MemorySubscription


class MemoryTransport:
    """A broker in this process. Its sessions share their queues, and must all use one event loop."""

    def __init__(self, clock: Callable[[], float] = time.time) -> None:
        self._clock = clock
        self._exchanges: dict[str, MemoryExchange] = {}
        self._queues: dict[str, MemoryQueue] = {}

    async def connect(self, name: str) -> Session:
        return MemorySession(self._exchanges, self._queues, self._clock)


class MemorySession:
    def __init__(
        self, exchanges: dict[str, MemoryExchange], queues: dict[str, MemoryQueue], clock: Callable[[], float]
    ) -> None:
        self._exchanges = exchanges
        self._queues = queues
        self._clock = clock
        self._subscriptions: dict[MemorySubscription, None] = {}
        self._reason = ""
        self._has_ended = asyncio.Event()

    async def declare_exchange(self, name: str, kind: ExchangeKind) -> None:
        self._check_open()
        existing = self._exchanges.setdefault(name, MemoryExchange(kind))
        if existing.kind != kind:
            raise BrokerRefusal(f"exchange '{name}' exists with the type {existing.kind}")

    async def declare_queue(self, name: str, arguments: Mapping[str, str | int]) -> None:
        self._declare(MemoryQueue(name, arguments))

    async def declare_exclusive_queue(self, name: str) -> None:
        self._declare(MemoryQueue(name, {}, owner=self))

    async def bind(self, queue: str, exchange: str, routing_key: str = "") -> None:
        self._require(queue)
        if exchange not in self._exchanges:
            raise NotFound(f"no exchange '{exchange}'")
        self._exchanges[exchange].bind(queue, routing_key)

    async def bind_transient_fanout(self, fanout: str, exchange: str, routing_key: str) -> None:
        raise BrokerRefusal(f"the in-process transport cannot reach '{fanout}': that takes RabbitMQ")

    async def depth(self, queue: str) -> QueueDepth | None:
        found = self._find(queue)
        return found.depth if found else None

    async def fetch(self, queue: str) -> tuple[Delivery, int] | None:
        source, fetched = self._require(queue), list[Delivery]()
        if not source.depth.ready:
            return None
        subscription = MemorySubscription(source, fetched.append, 1, self._end, self._forget)
        self._subscriptions[subscription] = None
        source.deliver_first(subscription)
        return fetched[0], source.depth.ready

    async def check_publishing(self, message: Outgoing, timeout_seconds: float) -> None:
        self._check_open()

    async def publish(self, messages: Sequence[Outgoing], timeout_seconds: float) -> list[Receipt]:
        receipts = [Receipt(self._route(message), self._clock()) for message in messages]
        # A caller that publishes in a loop must not starve the consumers.
        await asyncio.sleep(0)
        return receipts

    async def subscribe(self, queue: str, receive: Callable[[Delivery], None], prefetch: int) -> Subscription:
        source = self._require(queue)
        subscription = MemorySubscription(source, receive, prefetch, self._end, self._forget)
        self._subscriptions[subscription] = None
        source.add_consumer(subscription)
        return subscription

    async def ended(self) -> str:
        await self._has_ended.wait()
        return self._reason

    async def close(self) -> None:
        self._end("the session was closed")

    def _check_open(self) -> None:
        if self._has_ended.is_set():
            raise BrokerError(self._reason)

    def _find(self, name: str) -> MemoryQueue | None:
        self._check_open()
        queue = self._queues.get(name)
        if queue and queue.owner not in (None, self):
            raise BrokerRefusal(f"queue '{name}' is exclusive to another session")
        return queue

    def _require(self, name: str) -> MemoryQueue:
        if queue := self._find(name):
            return queue
        raise NotFound(f"no queue '{name}'")

    def _declare(self, wanted: MemoryQueue) -> None:
        queue = self._find(wanted.name) or self._queues.setdefault(wanted.name, wanted)
        if (queue.arguments, queue.owner) != (wanted.arguments, wanted.owner):
            raise BrokerRefusal(f"queue '{wanted.name}' exists with other arguments")

    def _route(self, message: Outgoing) -> Outcome:
        if message.exchange and message.exchange not in self._exchanges:
            self._end(f"the broker refused a publish: no exchange '{message.exchange}'")
        if self._has_ended.is_set():
            return "unknown"
        if message.exchange:
            names = self._exchanges[message.exchange].route(message.routing_key)
        else:
            names = [message.routing_key] if message.routing_key in self._queues else []
        if not names:
            return "unroutable" if message.mandatory else "confirmed"
        accepted = [self._queues[name].offer(message) for name in names]
        return "confirmed" if all(accepted) else "rejected"

    def _forget(self, subscription: MemorySubscription) -> None:
        self._subscriptions.pop(subscription, None)

    def _end(self, reason: str) -> None:
        if self._has_ended.is_set():
            return
        self._reason = reason
        self._has_ended.set()
        for subscription in list(self._subscriptions):
            subscription.release()
        for name in [name for name, queue in self._queues.items() if queue.owner is self]:
            del self._queues[name]
            for exchange in self._exchanges.values():
                exchange.unbind(name)
