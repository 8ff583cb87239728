"""The in-process transport. It keeps nothing on disk, and ignores priorities and dead-lettering."""

import asyncio
import heapq
import itertools
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence

from .transport import (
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

# A message with its place in the queue, to which it returns if it is not acknowledged.
_Entry = tuple[int, Outgoing]


class MemoryExchange:
    def __init__(self, kind: ExchangeKind) -> None:
        self.kind = kind
        # Queues by binding key. Dicts stand in for sets, so that the order is the same in every run.
        self._bound: dict[str, dict[str, None]] = {}

    def bind(self, queue: str, key: str) -> None:
        self._bound.setdefault(key, {})[queue] = None

    def unbind(self, queue: str) -> None:
        for key, queues in list(self._bound.items()):
            queues.pop(queue, None)
            if not queues:
                del self._bound[key]

    def route(self, routing_key: str) -> list[str]:
        if self.kind == "direct":
            return list(self._bound.get(routing_key, ()))
        reached: dict[str, None] = {}
        for key, queues in self._bound.items():
            if self.kind == "fanout" or _matches(_words(key), _words(routing_key)):
                reached |= queues
        return list(reached)


def _words(key: str) -> list[str]:
    return key.split(".") if key else []


def _matches(pattern: Sequence[str], words: Sequence[str]) -> bool:
    """Says whether a topic's words fit a pattern, in which `*` is one word and `#` any number."""
    if not pattern:
        return not words
    if pattern[0] == "#":
        return any(_matches(pattern[1:], words[skipped:]) for skipped in range(len(words) + 1))
    return bool(words) and pattern[0] in ("*", words[0]) and _matches(pattern[1:], words[1:])


class MemoryQueue:
    def __init__(self, name: str, arguments: Mapping[str, str | int], owner: object | None = None) -> None:
        self.name = name
        self.arguments = dict(arguments)
        # The session that an exclusive queue belongs to.
        self.owner = owner
        self._ready: list[_Entry] = []
        self._ready_bytes = 0
        self._places = itertools.count()
        self._consumers: deque[MemorySubscription] = deque()
        self._is_dispatch_due = False

    @property
    def depth(self) -> QueueDepth:
        return QueueDepth(len(self._ready), len(self._consumers))

    def offer(self, message: Outgoing) -> bool:
        """Adds a message, or returns False if the queue is full and rejects publishes."""
        sizes = {"x-max-length": len(self._ready), "x-max-length-bytes": self._ready_bytes}
        is_full = any(
            size >= int(self.arguments[key]) for key, size in sizes.items() if key in self.arguments
        )
        if is_full and self.arguments.get("x-overflow") == "reject-publish":
            return False
        self.put_back([(next(self._places), message)])
        if is_full:
            self._take_first()
        return True

    def put_back(self, entries: Iterable[_Entry]) -> None:
        for entry in entries:
            heapq.heappush(self._ready, entry)
            self._ready_bytes += len(entry[1].body)
        self.dispatch_soon()

    def add_consumer(self, consumer: "MemorySubscription") -> None:
        self._consumers.append(consumer)
        self.dispatch_soon()

    def remove_consumer(self, consumer: "MemorySubscription") -> None:
        if consumer in self._consumers:
            self._consumers.remove(consumer)

    def deliver_first(self, consumer: "MemorySubscription") -> None:
        consumer.deliver(self._take_first())

    def _take_first(self) -> _Entry:
        entry = heapq.heappop(self._ready)
        self._ready_bytes -= len(entry[1].body)
        return entry

    def dispatch_soon(self) -> None:
        """Delivers later, since a real broker never calls a receiver from within a publish or an ack."""
        if self._ready and self._consumers and not self._is_dispatch_due:
            self._is_dispatch_due = True
            asyncio.get_running_loop().call_soon(self._dispatch)

    def _dispatch(self) -> None:
        self._is_dispatch_due = False
        passed_over = 0
        while self._ready and passed_over < len(self._consumers):
            consumer = self._consumers[0]
            self._consumers.rotate(-1)
            if consumer.has_room:
                passed_over = 0
                self.deliver_first(consumer)
            else:
                passed_over += 1


class MemorySubscription:
    def __init__(
        self,
        queue: MemoryQueue,
        receive: Callable[[Delivery], None],
        prefetch: int,
        end_session: Callable[[str], None],
        on_close: Callable[["MemorySubscription"], None],
    ) -> None:
        self._queue = queue
        self._receive = receive
        self._prefetch = prefetch
        self._end_session = end_session
        self._on_close = on_close
        self._tags = itertools.count(1)
        self._unacknowledged: dict[int, _Entry] = {}

    @property
    def has_room(self) -> bool:
        return not self._prefetch or len(self._unacknowledged) < self._prefetch

    def deliver(self, entry: _Entry) -> None:
        tag, message = next(self._tags), entry[1]
        self._unacknowledged[tag] = entry
        delivery = Delivery(
            self._queue.name,
            message.body,
            self,
            tag,
            content_type=message.content_type,
            type=message.type,
            correlation_id=message.correlation_id,
            reply_to=message.reply_to,
            headers=message.headers or None,
            message_id=message.message_id,
            user_id=message.user_id,
        )
        try:
            self._receive(delivery)
        except Exception as error:
            self._end_session(f"the receiver of {self._queue.name} failed: {error!r}")

    def ack(self, tags: Iterable[int]) -> None:
        for tag in tags:
            self._unacknowledged.pop(tag, None)
        self._queue.dispatch_soon()

    async def pause(self) -> None:
        self._queue.remove_consumer(self)

    async def close(self) -> None:
        self.release()

    def release(self) -> None:
        self._queue.remove_consumer(self)
        self._queue.put_back(self._unacknowledged.values())
        self._unacknowledged.clear()
        self._on_close(self)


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
