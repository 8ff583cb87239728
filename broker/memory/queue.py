"""A queue of the in-process transport, and its consumers."""

import asyncio
import heapq
import itertools
from collections import deque
from collections.abc import Callable, Iterable, Mapping

from ..transport import Delivery, Outgoing, QueueDepth

# A message with its place in the queue, to which it returns if it is not acknowledged.
_Entry = tuple[int, Outgoing]


class MemoryQueue:
    def __init__(self, name: str, arguments: Mapping[str, str | int], owner: object | None = None) -> None:
        self.name = name
        self.arguments = dict(arguments)
        # The session that an exclusive queue belongs to.
        self.owner = owner
        self._ready: list[_Entry] = []
        self._places = itertools.count()
        self._consumers: deque[MemorySubscription] = deque()
        self._is_dispatch_due = False

    @property
    def depth(self) -> QueueDepth:
        return QueueDepth(len(self._ready), len(self._consumers))

    def offer(self, message: Outgoing) -> bool:
        """Adds a message, or returns False if the queue is full and rejects publishes."""
        max_length = self.arguments.get("x-max-length")
        is_full = isinstance(max_length, int) and len(self._ready) >= max_length
        if is_full and self.arguments.get("x-overflow") == "reject-publish":
            return False
        self.put_back([(next(self._places), message)])
        if is_full:
            heapq.heappop(self._ready)
        return True

    def put_back(self, entries: Iterable[_Entry]) -> None:
        for entry in entries:
            heapq.heappush(self._ready, entry)
        self.dispatch_soon()

    def add_consumer(self, consumer: "MemorySubscription") -> None:
        self._consumers.append(consumer)
        self.dispatch_soon()

    def remove_consumer(self, consumer: "MemorySubscription") -> None:
        if consumer in self._consumers:
            self._consumers.remove(consumer)

    def deliver_first(self, consumer: "MemorySubscription") -> None:
        consumer.deliver(heapq.heappop(self._ready))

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
