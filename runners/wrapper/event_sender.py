"""Gets one job's events into `dueline.events`, through outages, whether or not a node is running."""

import os
import socket
import uuid
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Self

from ...broker.reconnect import keep_trying
from ...broker.transport import BrokerError, BrokerRefusal, Transport
from ...messages.codec import encode
from ...sdk.client.amqp import endpoint_for
from ...sdk.client.endpoint import Endpoint, PendingReply, Request
from ...sdk.client.replies import Reply, read_replies
from ...sdk.connection import NotSetUp

_CONFIRM_SECONDS = 10.0
_LONGEST_DELAY_SECONDS = 1.0


class EventSender:
    """Sends events with a worker's permissions, and tells `on_trouble` why one has not got through yet."""

    def __init__(self, address: Transport | Endpoint, on_trouble: Callable[[str], None]) -> None:
        self._endpoint = endpoint_for(address, "worker")
        self._on_trouble = on_trouble
        self._awaited: set[PendingReply] = set()
        self._worker = f"{socket.gethostname()}:{os.getpid()}"
        self.has_lost_reply = False  # whether the connection has ended with a reply still owed

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._endpoint.close()

    async def send(
        self, event: Mapping[str, object], on_reply: Callable[[Reply], None] | None = None
    ) -> None:
        """Returns when the broker has confirmed it. Raises BrokerRefusal, which no repeat would mend."""
        body = encode({**event, "worker": self._worker}, "msgpack")
        request = Request("events", body, uuid.uuid4().hex if on_reply else None)

        def receive(pending: PendingReply) -> None:
            self._awaited.discard(pending)
            if isinstance(answer := pending.result(), BrokerError):
                self.has_lost_reply = True
                return
            with suppress(ValueError):
                if on_reply and isinstance(reply := read_replies(answer), Reply) and reply.is_final:
                    on_reply(reply)

        pending = await keep_trying(lambda: self._send_once(request), _should_retry, _LONGEST_DELAY_SECONDS)
        self.has_lost_reply = False
        if on_reply and pending.done():
            receive(pending)  # at once, since the caller's next event depends on it
        elif on_reply:
            self._awaited.add(pending)
            pending.add_done_callback(receive)

    async def has_listener(self) -> bool:
        return await self._endpoint.has_listener()

    async def _send_once(self, request: Request) -> PendingReply:
        try:
            return await self._endpoint.send(request, _CONFIRM_SECONDS)
        except BrokerError as error:
            if not isinstance(error, NotSetUp):
                self._on_trouble(str(error))
            await self._endpoint.close()
            raise


def _should_retry(error: Exception) -> bool:
    return isinstance(error, BrokerError) and not isinstance(error, BrokerRefusal)
