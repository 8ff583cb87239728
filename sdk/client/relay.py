"""Passes messages from the HTTP API on to the broker, unchanged, and brings back the replies."""

import asyncio
import uuid
from collections.abc import Callable

from ...broker import topology
from ...broker.transport import BrokerError, Outgoing, Session, Transport
from ...messages.codec import CONTENT_TYPES, Encoding
from ...messages.dead_letters import DeadLetterRequest, DeadLetterResult
from ..errors import Unavailable
from .amqp import AmqpEndpoint
from .endpoint import Endpoint, Inbox, PendingReply, Request

# Longer than a node waits for a list's replies, so that its own account of a delay is the one heard.
_TIMEOUT_SECONDS = 20.0

# Returns the header in which the node vouches for the sender of a body.
Voucher = Callable[[bytes], str]


class Relay:
    """Sends each message once: unlike a client's, it may lack the request_id that makes a repeat safe."""

    def __init__(self, transport: Transport) -> None:
        self._endpoint = AmqpEndpoint(transport)
        self._reading_letters = asyncio.Lock()
        self._transport = transport
        # Logs have their own, since the broker slows a whole connection when one of its queues falls behind.
        self._log_session: Session | None = None
        self._connecting = asyncio.Lock()

    def endpoint_of(self, sender: Voucher) -> Endpoint:
        """Returns an endpoint for a client that acts for one caller, on the relay's connection."""
        return _Vouching(self._endpoint, sender)

    async def ask(self, inbox: Inbox, body: bytes, encoding: Encoding, sender: Voucher) -> bytes:
        """Returns the reply's body. Raises Unavailable."""
        try:
            async with asyncio.timeout(_TIMEOUT_SECONDS):
                request = Request(inbox, body, uuid.uuid4().hex, encoding, sender=sender(body))
                # Shielded, since the endpoint may still set its result after a time-out.
                reply = await asyncio.shield(await self._endpoint.send(request, _TIMEOUT_SECONDS))
        except TimeoutError:
            raise Unavailable(f"no answer came within {_TIMEOUT_SECONDS:g} s") from None
        except BrokerError as error:
            reply = error
        if isinstance(reply, BrokerError):
            raise Unavailable(str(reply))
        return reply

    async def send_logs(self, body: bytes, encoding: Encoding, sender: Voucher | None = None) -> None:
        """Returns once the broker has the chunks. Raises Unavailable."""
        async with self._connecting:
            try:
                session = self._log_session or await self._transport.connect("dueline log relay")
            except BrokerError as error:
                raise Unavailable(str(error)) from None
            self._log_session = session
        headers = {topology.SENDER_HEADER: sender(body)} if sender else None
        message = Outgoing(topology.LOGS, "", body, CONTENT_TYPES[encoding], headers=headers)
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


class _Vouching(Endpoint):
    def __init__(self, shared: Endpoint, sender: Voucher) -> None:
        self._shared = shared
        self._sender = sender

    async def send(self, request: Request, timeout_seconds: float) -> PendingReply:
        return await self._shared.send(request._replace(sender=self._sender(request.body)), timeout_seconds)

    def trouble_since(self, steady_time: float) -> str | None:
        return self._shared.trouble_since(steady_time)

    async def has_listener(self) -> bool:
        return await self._shared.has_listener()

    async def handle_dead_letters(self, request: DeadLetterRequest) -> DeadLetterResult:
        raise BrokerError("dead letters are not handled for a caller")

    async def close(self) -> None:
        """Leaves the connection, which is the relay's."""
