"""Passes messages from the HTTP API on to the broker, unchanged, and brings back the replies."""

import asyncio
import uuid

from ...broker import topology
from ...broker.transport import BrokerError, Outgoing, Session, Transport
from ...messages.codec import CONTENT_TYPES, Encoding
from ...messages.dead_letters import DeadLetterRequest, DeadLetterResult
from ..errors import Unavailable
from .amqp import AmqpEndpoint
from .endpoint import Inbox, Request

# Longer than a node waits for a list's replies, so that its own account of a delay is the one heard.
_TIMEOUT_SECONDS = 20.0


class Relay:
    """Sends each message once: unlike a client's, it may lack the request_id that makes a repeat safe."""

    def __init__(self, transport: Transport) -> None:
        self._endpoint = AmqpEndpoint(transport)
        self._reading_letters = asyncio.Lock()
        self._transport = transport
        # Logs have their own, since the broker slows a whole connection when one of its queues falls behind.
        self._log_session: Session | None = None
        self._connecting = asyncio.Lock()

    async def ask(self, inbox: Inbox, body: bytes, encoding: Encoding) -> bytes:
        """Returns the reply's body. Raises Unavailable."""
        try:
            async with asyncio.timeout(_TIMEOUT_SECONDS):
                request = Request(inbox, body, uuid.uuid4().hex, encoding)
                # Shielded, since the endpoint may still set its result after a time-out.
                reply = await asyncio.shield(await self._endpoint.send(request, _TIMEOUT_SECONDS))
        except TimeoutError:
            raise Unavailable(f"no answer came within {_TIMEOUT_SECONDS:g} s") from None
        except BrokerError as error:
            reply = error
        if isinstance(reply, BrokerError):
            raise Unavailable(str(reply))
        return reply

    async def send_logs(self, body: bytes, encoding: Encoding) -> None:
        """Returns once the broker has the chunks. Raises Unavailable."""
        async with self._connecting:
            try:
                session = self._log_session or await self._transport.connect("dueline log relay")
            except BrokerError as error:
                raise Unavailable(str(error)) from None
            self._log_session = session
        message = Outgoing(topology.LOGS, "", body, CONTENT_TYPES[encoding])
        [receipt] = await session.publish([message], _TIMEOUT_SECONDS)
        if receipt.outcome == "rejected":
            raise Unavailable(f"the queue {topology.LOGS_QUEUE} is full; send the chunks again later")
        if receipt.outcome != "confirmed":
            if self._log_session is session:
                self._log_session = None
                await session.close()
            raise Unavailable(f"the broker did not confirm the chunks ({receipt.outcome})")

    async def handle_dead_letters(self, request: DeadLetterRequest) -> DeadLetterResult:
        """Handles one request at a time, since each holds the letters while it reads. Raises Unavailable."""
        async with self._reading_letters:
            try:
                return await self._endpoint.handle_dead_letters(request)
            except BrokerError as error:
                raise Unavailable(str(error)) from None

    async def aclose(self) -> None:
        await self._endpoint.close()
        if self._log_session:
            await self._log_session.close()
