"""Gets one job's events into `dueline.events`, through outages, whether or not a node is running."""

import asyncio
import os
import socket
import uuid
from collections.abc import Callable, Mapping
from typing import Self

import msgspec

from ...broker import topology
from ...broker.transport import BrokerError, BrokerRefusal, Delivery, Forbidden, Outgoing, Transport
from ...messages.codec import CONTENT_TYPES, encode
from ...sdk.client.requester import Reply
from ...sdk.connection import NO_NODE_YET, Connection, NotSetUp, read_body, retry_delays

_CONFIRM_SECONDS = 10.0
_LONGEST_DELAY_SECONDS = 1.0
_PREFETCH = 16


class EventSender:
    def __init__(
        self,
        transport: Transport,
        on_trouble: Callable[[str], None],
        on_reply: Callable[[Reply], None] | None = None,
    ) -> None:
        self._transport = transport
        self._on_trouble = on_trouble
        self._on_reply = on_reply
        self._connection: Connection | None = None
        self._is_inbox_missing = False
        self._worker = f"{socket.gethostname()}:{os.getpid()}"

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._disconnect()

    @property
    def is_connected(self) -> bool:
        return self._connection is not None and not self._connection.ended.done()

    async def send(self, event: Mapping[str, object], *, wants_reply: bool = False) -> None:
        """Returns when the broker has confirmed it. Raises BrokerRefusal, which no repeat would mend."""
        body = encode({**event, "worker": self._worker}, "msgpack")
        for delay in retry_delays(_LONGEST_DELAY_SECONDS):
            try:
                await self._publish(body, wants_reply)
                return
            except BrokerRefusal:
                raise
            except NotSetUp:
                self._is_inbox_missing = True
            except BrokerError as error:
                self._on_trouble(str(error))
            await self._disconnect()
            await asyncio.sleep(delay)

    async def has_listener(self) -> bool:
        """Whether a node may be taking events, so that a reply is worth waiting for."""
        try:
            depth = await (await self._connected()).session.depth(topology.CALLBACK_QUEUE)
        except Forbidden:
            return True
        except BrokerError:
            return False
        return depth is not None and depth.consumers > 0

    async def _publish(self, body: bytes, wants_reply: bool) -> None:
        connection = await self._connected()
        reply_to = connection.queue if wants_reply else None
        message = Outgoing(topology.EVENTS, "", body, CONTENT_TYPES["msgpack"], reply_to=reply_to)
        [receipt] = await connection.session.publish([message], _CONFIRM_SECONDS)
        if receipt.outcome == "confirmed":
            return
        if receipt.outcome == "unroutable":
            raise NotSetUp(NO_NODE_YET)
        # If the broker closed the channel, its reason says more than the receipt does.
        await asyncio.wait([connection.ended], timeout=0.1)
        if connection.ended.done():
            raise connection.why_ended()
        raise BrokerError(f"the broker did not confirm an event ({receipt.outcome})")

    async def _connected(self) -> Connection:
        if self._connection and self.is_connected:
            return self._connection
        await self._disconnect()
        # Named as a worker's queue is, so that a worker's permissions are enough.
        queue = f"dueline.worker.{uuid.uuid4().hex}"
        session = await self._transport.connect(queue)
        self._connection = Connection(session, queue)
        if self._is_inbox_missing:
            await topology.declare_event_inbox(session)
            self._is_inbox_missing = False
        if self._on_reply:
            await session.declare_exclusive_queue(queue)
            await session.subscribe(queue, self._receive, _PREFETCH)
        return self._connection

    async def _disconnect(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            await connection.close()

    def _receive(self, delivery: Delivery) -> None:
        delivery.subscription.ack([delivery.tag])
        try:
            reply = msgspec.convert(read_body(delivery), Reply)
        except (ValueError, msgspec.ValidationError):
            return
        if self._on_reply and reply.is_final:
            self._on_reply(reply)
