"""Consumes from one queue and acknowledges, on a channel of its own."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Iterable, Iterator
from itertools import takewhile

from ..transport import BrokerError, Delivery
from . import frames
from .link import Channel, Link

_CONSUMER_TAG = "dueline"
_MAX_PREFETCH = 0xFFFF
_RELEASE_SECONDS = 5.0
# A channel passes on 32 acknowledgements at a time to a quorum queue, and forgets the rest if it closes.
# Cancelling the consumer flushes them. For those sent after the cancel, there is only waiting.
_ACKS_PASSED_ON_AT_ONCE = 32
_LINGER_SECONDS = 0.5


class AmqpSubscription:
    def __init__(
        self,
        link: Link,
        channel: Channel,
        queue: str,
        receive: Callable[[Delivery], None],
        end_session: Callable[[str], None],
        on_closed: Callable[["AmqpSubscription"], None],
    ) -> None:
        self._link = link
        self._channel = channel
        self._queue = queue
        self._receive = receive
        self._end_session = end_session
        self._on_closed = on_closed
        self._is_consuming = False
        self._acks_since_cancel = 0
        self._cancelled_reason: str | None = None
        self._is_closed = False
        # Tasks, so that they finish even if their caller is cancelled.
        self._pausing: asyncio.Task[None] | None = None
        self._closing: asyncio.Task[None] | None = None
        self._behind_fetched = 0
        # An ordered set. Acknowledging a tag that is not in it would make the broker close the channel.
        self._unacknowledged: dict[int, None] = {}
        # Neighbouring messages often have the same properties.
        self._last_encoded = b""
        self._last_properties = frames.decode_properties(b"")

    async def start(self, prefetch: int) -> None:
        async def consume() -> None:
            await self._channel.basic_qos(prefetch_count=min(prefetch, _MAX_PREFETCH))
            await self._channel.basic_consume(self._queue, _never_called, consumer_tag=_CONSUMER_TAG)

        await self._begin(consume)
        self._is_consuming = True
        if self._cancelled_reason is not None:
            self._end_session(self._cancelled_reason)

    async def fetch(self) -> int:
        """Receives at most one message, in place of consuming. Returns how many are left in the queue."""

        async def get() -> None:
            self._link.write(frames.encode_get(self._channel.number, self._queue))
            # A channel answers in order, so the message has come once this request has its answer.
            await self._channel.basic_qos(prefetch_count=1)

        await self._begin(get)
        return self._behind_fetched

    def ack(self, tags: Iterable[int]) -> None:
        unacknowledged, number = self._unacknowledged, self._channel.number
        chosen = {tag for tag in tags if tag in unacknowledged}
        if not chosen:
            return
        oldest = list(takewhile(chosen.__contains__, unacknowledged))
        acks = [frames.encode_ack(number, oldest[-1], multiple=True)] if oldest else []
        acks += [frames.encode_ack(number, tag, multiple=False) for tag in sorted(chosen.difference(oldest))]
        for tag in chosen:
            del unacknowledged[tag]
        self._link.write(b"".join(acks))
        self._acks_since_cancel += len(acks)

    async def pause(self) -> None:
        if self._is_consuming:
            self._is_consuming, self._acks_since_cancel = False, 0
            self._pausing = asyncio.create_task(self._cancel_consumer())
        if self._pausing is not None:
            await asyncio.shield(self._pausing)

    async def close(self) -> None:
        if self._closing is None:
            self._stop_receiving()
            self._closing = asyncio.create_task(self._close_channel())
        await asyncio.shield(self._closing)

    def on_message(self, method: bytes, properties: bytes, body: bytes) -> None:
        if self._is_closed:
            return
        if properties != self._last_encoded:
            self._last_encoded, self._last_properties = properties, frames.decode_properties(properties)
        if method.startswith(frames.GET_OK):
            (tag, self._behind_fetched), route_damage = frames.decode_get_ok(method), None
        else:
            tag, route_damage = frames.decode_deliver(method)
        self._unacknowledged[tag] = None
        found = self._last_properties
        if route_damage and not found.damage:
            found = found._replace(damage=route_damage)
        try:
            self._receive(Delivery(self._queue, body, self, tag, *found))
        except Exception as error:
            self._end_session(f"the receiver of {self._queue} failed: {error!r}")

    def on_method(self, method: bytes) -> None:
        if method.startswith(frames.GET_EMPTY):
            return
        if method.startswith(frames.CHANNEL_CLOSE):
            cause = frames.decode_close(method)[1]
        else:
            cause = "the queue was deleted or is unavailable"
        reason = f"the broker ended the subscription to {self._queue}: {cause}"
        # Until the consumer has been accepted, this may be a refusal, which `start` raises.
        if not self._is_closed and (self._is_consuming or self._unacknowledged):
            self._end_session(reason)
        self._cancelled_reason = reason
        self._unacknowledged.clear()

    async def _begin(self, request: Callable[[], Awaitable[None]]) -> None:
        self._link.listen(self._channel, self)
        try:
            await self._link.request(self._channel, request)
        except BaseException:
            self._stop_receiving()
            self._on_closed(self)
            raise

    def _stop_receiving(self) -> None:
        self._is_closed = True
        self._unacknowledged.clear()

    async def _cancel_consumer(self) -> None:
        with self._or_end_session():
            await self._link.request(
                self._channel, lambda: self._channel.basic_cancel(_CONSUMER_TAG), _RELEASE_SECONDS
            )

    async def _close_channel(self) -> None:
        await self.pause()
        if self._acks_since_cancel >= _ACKS_PASSED_ON_AT_ONCE:
            await asyncio.sleep(_LINGER_SECONDS)
        with self._or_end_session():
            await self._link.close_channel(self._channel, _RELEASE_SECONDS)
        self._on_closed(self)

    @contextlib.contextmanager
    def _or_end_session(self) -> Iterator[None]:
        """Ends the session if a request fails: nothing else stops deliveries and gives messages back."""
        try:
            yield
        except BrokerError as error:
            self._end_session(f"could not let go of {self._queue}: {error}")


async def _never_called(_: object) -> None:
    """Stands in for the library's callback. Deliveries are diverted before they reach it."""
