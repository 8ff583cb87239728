"""Opens sessions on RabbitMQ."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import TypeVar

from msgspec.structs import replace
from yarl import URL

from .. import topology
from ..transport import (
    BrokerError,
    Delivery,
    ExchangeKind,
    NotFound,
    Outgoing,
    QueueDepth,
    Receipt,
    Session,
    Subscription,
)
from .frames import PublishEncoder
from .link import CLOSE_SECONDS, MAX_CONCURRENT_REQUESTS, REQUEST_SECONDS, Channel, Link
from .login_name import find_login_name
from .publishing import ChannelPool
from .subscription import AmqpSubscription
from .url import address, parse_url

T = TypeVar("T")

# Slow declarations leave room for subscribing and letting go.
_MAX_CONCURRENT_DECLARATIONS = MAX_CONCURRENT_REQUESTS - 2


class AmqpTransport:
    def __init__(self, url: str, heartbeat_seconds: int = 10) -> None:
        """Reads the URL, or raises Refusal. `heartbeat_seconds` overrides a heartbeat in the URL."""
        self._url = parse_url(url).update_query(heartbeat=heartbeat_seconds)
        # Tells one installation from another, and holds no secret.
        self.location = f"{address(self._url)}/{self._url.path[1:] or '/'}"

    async def connect(self, name: str) -> Session:
        session = AmqpSession(self._url, name)
        try:
            await session.open()
        except BaseException:
            await session.close()
            raise
        return session


class AmqpSession:
    """A session of two connections, since a memory or disk alarm blocks the acks of one that publishes."""

    def __init__(self, url: URL, name: str) -> None:
        self._consuming = Link(url.update_query(name=f"{name} (consuming)"), self._lose_connection)
        self._publishing = Link(url.update_query(name=f"{name} (publishing)"), self._lose_connection)
        self._channels: ChannelPool | None = None
        self._user_id = None if url.query.get("user_id") == "false" else url.user or "guest"
        self._is_user_id_checked = False
        self._checking_user_id = asyncio.Lock()
        self._subscriptions: set[AmqpSubscription] = set()
        self._spare_channels: list[Channel] = []
        self._declaration_slots = asyncio.Semaphore(_MAX_CONCURRENT_DECLARATIONS)
        self._reason = ""
        self._has_ended = asyncio.Event()
        self._closing: asyncio.Future[tuple[None, None]] | None = None

    async def open(self) -> None:
        await self._consuming.open()
        await self._publishing.open()
        self._channels = ChannelPool(self._publishing, self._end)
        if self._has_ended.is_set():
            raise BrokerError(self._reason)

    async def declare_exchange(self, name: str, kind: ExchangeKind) -> None:
        await self._declare(lambda channel: channel.exchange_declare(name, exchange_type=kind, durable=True))

    async def declare_queue(self, name: str, arguments: Mapping[str, str | int]) -> None:
        await self._declare(
            lambda channel: channel.queue_declare(name, durable=True, arguments={**arguments})
        )

    async def declare_exclusive_queue(self, name: str) -> None:
        await self._declare(
            lambda channel: channel.queue_declare(name, exclusive=True, arguments={"x-queue-type": "classic"})
        )

    async def bind(self, queue: str, exchange: str, routing_key: str = "") -> None:
        await self._declare(lambda channel: channel.queue_bind(queue, exchange, routing_key))

    async def bind_transient_fanout(self, fanout: str, exchange: str, routing_key: str) -> None:
        await self._declare(lambda channel: channel.exchange_declare(fanout, exchange_type="fanout"))
        await self._declare(lambda channel: channel.exchange_bind(fanout, exchange, routing_key))

    async def depth(self, queue: str) -> QueueDepth | None:
        try:
            found = await self._declare(lambda channel: channel.queue_declare(queue, passive=True))
        except NotFound:
            return None
        return QueueDepth(found.message_count or 0, found.consumer_count or 0)

    async def fetch(self, queue: str) -> tuple[Delivery, int] | None:
        fetched: list[Delivery] = []
        subscription = await self._new_subscription(queue, fetched.append)
        behind = await subscription.fetch()
        if fetched:
            return fetched[0], behind
        await subscription.close()
        return None

    async def check_publishing(self, message: Outgoing, timeout_seconds: float) -> None:
        link = self._publishing
        channel = await link.open_channel()

        async def publish_and_roll_back() -> None:
            await channel.tx_select()
            link.write(PublishEncoder(channel.number, link.max_frame_bytes).encode(message))
            await channel.tx_rollback()

        await link.request(channel, publish_and_roll_back, timeout_seconds)
        await link.close_channel(channel, timeout_seconds)

    async def publish(self, messages: Sequence[Outgoing], timeout_seconds: float) -> list[Receipt]:
        assert self._channels is not None
        if self._user_id and messages and messages[0].exchange in topology.INBOXES:
            began = time.monotonic()
            try:
                async with asyncio.timeout(timeout_seconds):
                    user_id = await self._checked_user_id(messages[0].exchange)
            except (TimeoutError, BrokerError):
                return [Receipt("unknown", time.time())] * len(messages)
            messages = [replace(message, user_id=user_id) for message in messages]
            timeout_seconds -= time.monotonic() - began
        return await self._channels.publish(messages, timeout_seconds)

    async def _checked_user_id(self, exchange: str) -> str | None:
        async with self._checking_user_id:
            if self._user_id and not self._is_user_id_checked:
                self._user_id = await find_login_name(
                    lambda probe: self.check_publishing(probe, REQUEST_SECONDS), exchange, self._user_id
                )
                self._is_user_id_checked = True
            return self._user_id

    async def subscribe(self, queue: str, receive: Callable[[Delivery], None], prefetch: int) -> Subscription:
        subscription = await self._new_subscription(queue, receive)
        await subscription.start(prefetch)
        return subscription

    async def ended(self) -> str:
        await self._has_ended.wait()
        return self._reason

    async def close(self) -> None:
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(CLOSE_SECONDS):
                    await asyncio.gather(*(subscription.close() for subscription in self._subscriptions))
        finally:
            self._end("the session was closed")
            await self._wait_until_closed()

    async def _wait_until_closed(self) -> None:
        """Waits even if it is cancelled: a loop that ends in the middle of aio-pika's close hangs."""
        assert self._closing is not None
        try:
            await asyncio.shield(self._closing)
        except asyncio.CancelledError:
            await asyncio.wait([self._closing])
            raise

    async def _new_subscription(self, queue: str, receive: Callable[[Delivery], None]) -> AmqpSubscription:
        channel = await self._consuming.open_channel()
        subscription = AmqpSubscription(
            self._consuming, channel, queue, receive, self._end, self._subscriptions.discard
        )
        self._subscriptions.add(subscription)
        return subscription

    async def _declare(self, send: Callable[[Channel], Awaitable[T]]) -> T:
        """Makes a request on a channel of its own, since a refusal closes the channel that it comes on."""
        async with self._declaration_slots:
            spares = self._spare_channels
            channel = spares.pop() if spares else await self._consuming.open_channel()
            answer = await self._consuming.request(channel, lambda: send(channel))
            spares.append(channel)
            return answer

    def _lose_connection(self, cause: str) -> None:
        self._end(f"lost the connection to the broker: {cause}")

    def _end(self, reason: str) -> None:
        if self._has_ended.is_set():
            return
        self._reason = reason
        self._has_ended.set()
        if self._channels is not None:
            self._channels.stop()
        self._closing = asyncio.gather(self._consuming.close(reason), self._publishing.close(reason))
