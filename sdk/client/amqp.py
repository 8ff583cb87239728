"""Reaches Dueline through the broker: publishes requests, and takes replies from an exclusive queue."""

import asyncio
import math
import time
from weakref import WeakValueDictionary

from ...broker import topology
from ...broker.dead_letters import handle_dead_letters
from ...broker.transport import BrokerError, Delivery, Forbidden, Outgoing, Transport
from ...messages.codec import CONTENT_TYPES
from ...messages.dead_letters import DeadLetterRequest, DeadLetterResult
from ...messages.scalars import printable
from ..connection import NO_NODE_YET, Connection, NotSetUp, Role, connect
from .endpoint import Endpoint, PendingReply, Request

_EXCHANGES = {"commands": topology.COMMANDS, "events": topology.EVENTS, "logs": topology.LOGS}


def endpoint_for(address: Transport | Endpoint, role: Role = "client") -> Endpoint:
    return address if isinstance(address, Endpoint) else AmqpEndpoint(address, role)


class AmqpEndpoint(Endpoint):
    """Connects with the permissions of `role`. A worker's let it declare the queue for events if need be."""

    def __init__(self, transport: Transport, role: Role = "client") -> None:
        self._transport = transport
        self._role: Role = role
        self._connection: Connection | None = None
        self._connecting = asyncio.Lock()
        self._awaited: WeakValueDictionary[str, PendingReply] = WeakValueDictionary()
        self._is_inbox_missing = False
        self._trouble = (-math.inf, "")

    async def send(self, request: Request, timeout_seconds: float) -> PendingReply:
        correlation_id, reply = request.correlation_id, PendingReply()
        connection = await self._connected(wants_replies=correlation_id is not None)
        if correlation_id:
            reply = self._awaited.setdefault(correlation_id, reply)
        headers: dict[str, str | int] = {topology.TROUBLE_HEADER: 1} if request.asks_for_trouble else {}
        if request.sender:
            headers[topology.SENDER_HEADER] = request.sender
        message = Outgoing(
            _EXCHANGES[request.inbox],
            "",
            request.body,
            CONTENT_TYPES[request.encoding],
            correlation_id=correlation_id,
            reply_to=connection.queue if correlation_id else None,
            headers=headers or None,
        )
        [receipt] = await connection.session.publish([message], timeout_seconds)
        if receipt.outcome == "confirmed":
            return reply
        error = BrokerError(f"the broker did not confirm the message ({receipt.outcome})")
        if receipt.outcome == "unroutable" and self._role == "worker":
            error = NotSetUp(NO_NODE_YET)
        elif (await asyncio.wait([connection.ended], timeout=0.1))[0]:
            error = connection.why_ended()  # the broker's reason says more than the receipt does
        if isinstance(error, NotSetUp) and self._role == "worker" and request.inbox == "events":
            self._is_inbox_missing = True
        raise error

    def trouble_since(self, steady_time: float) -> str | None:
        heard_time, text = self._trouble
        return text if heard_time >= steady_time else None

    async def has_listener(self) -> bool:
        try:
            depth = await (await self._connected()).session.depth(topology.CALLBACK_QUEUE)
        except Forbidden:
            return True
        except BrokerError:
            return False
        return depth is not None and depth.consumers > 0

    async def handle_dead_letters(self, request: DeadLetterRequest) -> DeadLetterResult:
        return await handle_dead_letters(self._transport, request)

    async def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            await connection.close()

    async def _connected(self, wants_replies: bool = False) -> Connection:
        async with self._connecting:
            if self._connection and self._connection.ended.done():
                await self.close()
            connection = self._connection = self._connection or await self._connect()
            try:
                if self._is_inbox_missing:
                    await topology.declare_event_inbox(connection.session)
                    self._is_inbox_missing = False
                if wants_replies and not connection.is_listening:
                    await connection.listen(self._receive)
            except BaseException:
                await self.close()
                raise
            return connection

    async def _connect(self) -> Connection:
        connection = await connect(self._transport, self._role)
        # Each connection has its own, so that the end of one cannot fail the requests of the next.
        awaited = self._awaited = WeakValueDictionary[str, PendingReply]()

        def fail_awaited(_: object) -> None:
            for reply in list(awaited.values()):
                reply.set_result(connection.why_ended())
            awaited.clear()

        connection.ended.add_done_callback(fail_awaited)
        return connection

    def _receive(self, delivery: Delivery) -> None:
        if delivery.type == topology.TROUBLE_TYPE:
            self._trouble = time.monotonic(), printable(delivery.body.decode(errors="replace"))
        elif reply := self._awaited.pop(delivery.correlation_id or "", None):
            reply.set_result(delivery.body)
