"""Competing consumers, as RabbitMQ has them: each has a prefetch, and they are dealt messages in turn."""

import math
from collections import deque
from collections.abc import Iterable

from dueline.broker.transport import Delivery
from tests.support.world_broker import VirtualBroker, VirtualQueue, _Entry
from tests.support.world_clock import Clock


class VirtualSubscription:
    def __init__(self, name: str, consumers: "Consumers", prefetch: int) -> None:
        self._name = name
        self._consumers = consumers
        self.queue = consumers.queue
        self.prefetch = prefetch
        self.unacknowledged: dict[int, _Entry] = {}
        # Delivered to the node, and not yet given to its handler.
        self.inbox: deque[Delivery] = deque()

    def deliver(self, entry: _Entry) -> None:
        _, tag, m = self.unacknowledged[entry.tag] = entry
        self.inbox.append(
            Delivery(self._name, m.body, self, tag, m.content_type, m.type, m.correlation_id, m.reply_to)
        )

    def ready_time(self) -> float:
        """Deals what is ready, and returns when this consumer may next have something to read."""
        next_time = self._consumers.deal() if self.queue.entries else math.inf
        return -math.inf if self.inbox else next_time

    def ack(self, tags: Iterable[int]) -> None:
        for tag in tags:
            self.unacknowledged.pop(tag, None)

    def close(self) -> None:
        """Returns what is unacknowledged to the head of the queue, in its old order."""
        if self in self._consumers.subscriptions:
            self._consumers.subscriptions.remove(self)
        for entry in self.unacknowledged.values():
            self.queue.put_back(entry)
        self.unacknowledged.clear()


class Consumers:
    """The subscriptions of one queue. The broker cannot tell that one belongs to a frozen node."""

    def __init__(self, queue: VirtualQueue, clock: Clock) -> None:
        self.queue = queue
        self._clock = clock
        # The first is next in turn.
        self.subscriptions: list[VirtualSubscription] = []

    def deal(self) -> float:
        """Returns when there will be more to deal, unless an acknowledgement makes room before."""
        while taker := next((s for s in self.subscriptions if len(s.unacknowledged) < s.prefetch), None):
            if (time := self.queue.ready_time()) > self._clock.now:
                return time
            taker.deliver(self.queue.entries.pop(0))
            self.subscriptions.remove(taker)
            self.subscriptions.append(taker)
        return math.inf


class DealingBroker(VirtualBroker):
    def __init__(self, clock: Clock) -> None:
        super().__init__(clock)
        self._consumers: dict[str, Consumers] = {}

    def subscribe(self, name: str, prefetch: int) -> VirtualSubscription:
        consumers = self._consumers.setdefault(name, Consumers(self.queues[name], self._clock))
        consumers.subscriptions.append(subscription := VirtualSubscription(name, consumers, prefetch))
        return subscription

    def consumer_count(self, name: str) -> int:
        return len(self._consumers[name].subscriptions) if name in self._consumers else 0
