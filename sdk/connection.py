"""Connects clients and workers to the broker, each with an exclusive queue of its own."""

import asyncio
import logging
import os
import uuid
from collections.abc import Callable
from typing import Any, Literal

import msgspec

from ..broker.transport import BrokerError, BrokerRefusal, Delivery, Session, Transport
from ..messages.codec import decode, encoding_of
from ..messages.errors import Refusal
from .errors import checking_arguments

Role = Literal["client", "worker"]

POLL_SECONDS = 0.5

NO_NODE_YET = "no Dueline node has set up this virtual host yet; waiting for `dueline serve`"
_PREFETCH = 256

log = logging.getLogger("dueline.sdk")


def transport_for(broker: str | Transport | None) -> Transport:
    """Returns the transport for a URL, by default DUELINE_BROKER's. Raises ValueError."""
    from ..broker.amqp.session import AmqpTransport  # slow to load, and HTTP does without it

    broker = broker or os.environ.get("DUELINE_BROKER")
    if not broker:
        raise ValueError("broker: pass a URL such as amqp://localhost, or set DUELINE_BROKER")
    with checking_arguments():
        return AmqpTransport(broker) if isinstance(broker, str) else broker


def read_body(delivery: Delivery) -> Any:
    """Returns the decoded body. Raises ValueError for whatever cannot be read."""
    if delivery.damage:
        raise ValueError(delivery.damage)
    try:
        return decode(delivery.body, encoding_of(delivery.content_type))
    except (Refusal, msgspec.DecodeError, RecursionError, OverflowError, TypeError) as error:
        raise ValueError(str(error)) from None


class Trouble:
    """Holds the present reason for retrying, and logs it once, however often it recurs."""

    def __init__(self) -> None:
        self.text: str | None = None

    def note(self, text: str) -> None:
        if text != self.text:
            log.warning("%s", text)
        self.text = text

    def clear(self) -> None:
        self.text = None


class NotPermitted(BrokerRefusal):
    """The broker ended a session over a publish that its user may not make."""


class NotSetUp(BrokerError):
    """A publish found that the exchange, or the queue behind it, does not exist yet."""


class Connection:
    """A session, and the name of the exclusive queue that replies and stop requests come to."""

    def __init__(self, session: Session, queue: str) -> None:
        self.session = session
        self.queue = queue
        self.ended = asyncio.create_task(session.ended())
        self.is_listening = False

    async def listen(self, receive: Callable[[Delivery], None]) -> None:
        """Declares the exclusive queue, and passes on what comes to it, already acknowledged."""

        def acknowledge_and_receive(delivery: Delivery) -> None:
            delivery.subscription.ack([delivery.tag])
            receive(delivery)

        await self.session.declare_exclusive_queue(self.queue)
        await self.session.subscribe(self.queue, acknowledge_and_receive, _PREFETCH)
        self.is_listening = True

    def why_ended(self) -> BrokerError:
        reason = "the connection was closed" if self.ended.cancelled() else self.ended.result()
        if "no exchange 'dueline." in reason:
            return NotSetUp(NO_NODE_YET)
        return NotPermitted(reason) if "ACCESS_REFUSED" in reason else BrokerError(reason)

    async def close(self) -> None:
        try:
            await self.session.close()
        finally:
            self.ended.cancel()


async def connect(transport: Transport, role: Role) -> Connection:
    """Opens a connection whose queue is named as the permissions of `role` allow. Raises BrokerError."""
    queue = f"dueline.{role}.{uuid.uuid4().hex}"
    return Connection(await transport.connect(queue), queue)
