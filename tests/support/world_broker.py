"""A broker on the virtual clock, with competing consumers and queues that can be made to misbehave."""

import bisect
import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from dueline.broker import topology
from dueline.broker.transport import BrokerError, Delivery, Outgoing, Receipt
from tests.support.world_clock import Clock

# Gives the delay of each copy of a message: [] loses it, [0, 0] duplicates it.
Fate = Callable[[Outgoing], Sequence[float]]

_QUEUE_OF_EXCHANGE = {exchange: queue for queue, exchange in topology.EXCHANGE_OF_QUEUE.items()}


class _Entry(NamedTuple):
    ready_time: float
    tag: int
    message: Outgoing


class VirtualQueue:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        # Those that no consumer holds.
        self.entries: list[_Entry] = []
        # The first is next in turn.
        self.subscriptions: list[VirtualSubscription] = []
        self._tags = itertools.count()
        # All that was ever accepted, whatever its fate.
        self.history: list[Outgoing] = []
        self.heal()

    def heal(self) -> None:
        """Ends every fault."""
        self.is_held = False
        self.fate: Fate = lambda _: [0]
        self.is_refusing = False
        self.is_missing = False
        self.can_be_declared = True
        self.confirm_seconds = 0.0
        self.deal()

    def hold(self) -> None:
        self.is_held = True

    def delay(self, seconds: float) -> None:
        self.fate = lambda _: [seconds]

    def drop(self) -> None:
        self.fate = lambda _: []

    def duplicate(self, after_seconds: float = 0) -> None:
        self.fate = lambda _: [0, after_seconds]

    def refuse(self) -> None:
        self.is_refusing = True

    def confirm_after(self, seconds: float) -> None:
        """Messages still arrive at once. Only their publisher waits."""
        self.confirm_seconds = seconds

    def delete(self, *, can_be_declared: bool = True) -> None:
        self.is_missing, self.can_be_declared = True, can_be_declared
        self.purge()

    def purge(self) -> None:
        self.entries.clear()

    def follow_clock(self, seconds: float) -> None:
        """Keeps each delay its length while the clock jumps by `seconds`."""
        self.entries[:] = [each._replace(ready_time=each.ready_time + seconds) for each in self.entries]

    def __len__(self) -> int:
        return len(self.entries)

    def offer(self, message: Outgoing) -> Receipt:
        now = self._clock.now
        if self.is_missing:
            return Receipt("unroutable" if message.mandatory else "confirmed", now)
        if self.is_refusing:
            return Receipt("rejected", now)
        self.history.append(message)
        for delay in self.fate(message):
            # Without a delay it is ready even if the clock jumps back.
            self.put_back(_Entry(now + delay if delay else -math.inf, next(self._tags), message))
        self.deal()
        return Receipt("confirmed", now + self.confirm_seconds)

    def deal(self) -> float:
        """Gives the ready messages in turn to the consumers with room, as RabbitMQ does, frozen or not.

        Returns when there will be more to give, unless an acknowledgement makes room before.
        """
        while self.entries and (taker := next((s for s in self.subscriptions if s.has_room), None)):
            if (time := self.ready_time()) > self._clock.now:
                return time
            self.subscriptions.remove(taker)
            self.subscriptions.append(taker)
            taker.deliver(self.entries.pop(0))
        return math.inf

    def put_back(self, entry: _Entry) -> None:
        bisect.insort(self.entries, entry)

    def ready_time(self) -> float:
        return self.entries[0].ready_time if self.entries and not self.is_held else math.inf

    def take(self) -> list[_Entry]:
        if self.ready_time() > self._clock.now:
            return []
        count = bisect.bisect(self.entries, self._clock.now, key=lambda entry: entry.ready_time)
        taken, self.entries = self.entries[:count], self.entries[count:]
        return taken


class VirtualSubscription:
    def __init__(
        self, name: str, queue: VirtualQueue, receive: Callable[[Delivery], None], prefetch: int
    ) -> None:
        self._name = name
        self._queue = queue
        self._receive = receive
        self.prefetch = prefetch
        self.unacknowledged: dict[int, _Entry] = {}

    @property
    def has_room(self) -> bool:
        return len(self.unacknowledged) < self.prefetch

    def deliver(self, entry: _Entry) -> None:
        _, tag, m = self.unacknowledged[entry.tag] = entry
        properties = m.content_type, m.type, m.correlation_id, m.reply_to, m.headers
        self._receive(Delivery(self._name, m.body, self, tag, *properties, user_id=m.user_id))

    def ack(self, tags: Iterable[int]) -> None:
        for tag in tags:
            self.unacknowledged.pop(tag, None)
        self._queue.deal()

    def close(self) -> None:
        """Returns what is unacknowledged to the head of the queue."""
        if self in self._queue.subscriptions:
            self._queue.subscriptions.remove(self)
        for entry in self.unacknowledged.values():
            self._queue.put_back(entry._replace(ready_time=-math.inf))
        self.unacknowledged.clear()
        self._queue.deal()


class VirtualBroker:
    """Every queue exists unless deleted. The control and notice exchanges each act as one queue."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self.queues: defaultdict[str, VirtualQueue] = defaultdict(self._new_queue)
        self.starts: list[Outgoing] = []
        self.fate_of_new_queues: Fate = lambda _: [0]

    def _new_queue(self) -> VirtualQueue:
        queue = VirtualQueue(self._clock)
        queue.fate = self.fate_of_new_queues
        return queue

    def publish(self, message: Outgoing) -> Receipt:
        if message.exchange == topology.STARTS:
            receipt = self.queues[topology.work_queue(message.routing_key)].offer(message)
            if receipt.outcome == "confirmed":
                self.starts.append(message)
            return receipt
        name = _QUEUE_OF_EXCHANGE.get(message.exchange, message.exchange) or message.routing_key
        return self.queues[name].offer(message)

    def subscribe(self, name: str, receive: Callable[[Delivery], None], prefetch: int) -> VirtualSubscription:
        queue = self.queues[name]
        queue.subscriptions.append(subscription := VirtualSubscription(name, queue, receive, prefetch))
        queue.deal()
        return subscription

    def deal(self) -> float:
        """Delivers the messages whose delay is over, and returns when the next one's will be."""
        return min([queue.deal() for queue in self.queues.values() if queue.entries], default=math.inf)

    # These three are the actors' `WorkQueues`.

    def declare(self, queue: str) -> None:
        found = self.queues[topology.work_queue(queue)]
        if not found.can_be_declared:
            raise BrokerError("access refused")
        found.is_missing = False

    def link_celery(self) -> None:
        if not self.queues[topology.CELERY_QUEUE].can_be_declared:
            raise BrokerError("access refused")

    def is_empty(self, queue: str) -> bool:
        return len(self.queues[topology.work_queue(queue)]) == 0
