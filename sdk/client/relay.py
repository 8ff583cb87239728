"""Passes somebody else's message on to a node, untouched, and brings back the reply."""

import asyncio
import uuid
from typing import Any, Literal

from ...broker import topology
from ...broker.transport import BrokerError, Delivery, Outgoing, Transport
from ...messages.codec import CONTENT_TYPES, Encoding
from ...messages.dead_letters import DeadLetterRequest, DeadLetterResult
from ..connection import Connection, Trouble, connect
from ..errors import Unavailable
from .dead_letters import handle_dead_letters

Inbox = Literal["commands", "events"]

# Longer than a node waits for a list's replies, so that its own account of a delay is the one heard.
_TIMEOUT_SECONDS = 20.0
_EXCHANGES: dict[Inbox, str] = {"commands": topology.COMMANDS, "events": topology.EVENTS}


class Relay:
    """Unlike a client it never repeats a message, since that may lack the request_id that makes it safe."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._connection: Connection | None = None
        self._connecting = asyncio.Lock()
        self._reading_letters = asyncio.Lock()
        self._awaited: dict[str, asyncio.Future[bytes]] = {}

    async def ask(self, inbox: Inbox, body: bytes, encoding: Encoding) -> bytes:
        """Raises Unavailable."""
        correlation_id = uuid.uuid4().hex
        answer = self._awaited[correlation_id] = asyncio.Future[bytes]()
        try:
            async with asyncio.timeout(_TIMEOUT_SECONDS):
                connection = await self._connected()
                message = Outgoing(
                    _EXCHANGES[inbox],
                    "",
                    body,
                    CONTENT_TYPES[encoding],
                    correlation_id=correlation_id,
                    reply_to=connection.queue,
                )
                [receipt] = await connection.session.publish([message], _TIMEOUT_SECONDS)
                if receipt.outcome != "confirmed":
                    raise Unavailable(f"the broker did not confirm the message ({receipt.outcome})")
                either: list[asyncio.Future[Any]] = [answer, connection.ended]
                await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
                if not answer.done():
                    raise connection.why_ended()
                return answer.result()
        except TimeoutError:
            raise Unavailable(f"no answer came within {_TIMEOUT_SECONDS:g} s") from None
        except BrokerError as error:
            raise Unavailable(str(error)) from None
        finally:
            del self._awaited[correlation_id]

    async def handle_dead_letters(self, request: DeadLetterRequest) -> DeadLetterResult:
        """One at a time, since each holds the letters while it reads. Raises Unavailable."""
        async with self._reading_letters:
            try:
                return await handle_dead_letters(self._transport, request)
            except BrokerError as error:
                raise Unavailable(str(error)) from None

    async def aclose(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            await connection.close()

    async def _connected(self) -> Connection:
        async with self._connecting:
            if self._connection and self._connection.ended.done():
                await self.aclose()
            if self._connection is None:
                self._connection = await connect(self._transport, "client", self._receive, Trouble())
            return self._connection

    def _receive(self, delivery: Delivery) -> None:
        answer = self._awaited.get(delivery.correlation_id or "")
        if answer and not answer.done():
            answer.set_result(delivery.body)
