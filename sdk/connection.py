"""A session with the broker and an exclusive queue on it, as both clients and workers need."""

import asyncio
import logging
import os
import random
import uuid
from collections.abc import Callable, Iterator
from typing import Any, Literal

import msgspec

from ..broker import topology
from ..broker.amqp.session import AmqpTransport
from ..broker.transport import BrokerError, BrokerRefusal, Delivery, NotFound, Session, Transport
from ..messages.codec import decode, encoding_of
from ..messages.errors import Refusal
from .http import HttpTransport

Role = Literal["client", "worker"]

POLL_SECONDS = 0.5

NO_NODE_YET = "no Dueline node has set up this virtual host yet; waiting for `dueline serve`"
_PREFETCH = 256

log = logging.getLogger("dueline.sdk")


def transport_for(broker: str | Transport | None) -> Transport:
    broker = broker or os.environ.get("DUELINE_BROKER")
    if not broker:
        raise ValueError("broker: pass a URL such as amqp://localhost, or set DUELINE_BROKER")
    try:
        return AmqpTransport(broker) if isinstance(broker, str) else broker
    except Refusal as refusal:
        raise ValueError(str(refusal)) from None


def client_transport(broker: str | Transport | None, server: str | None, token: str | None) -> Transport:
    """An argument beats a variable, and DUELINE_BROKER beats DUELINE_SERVER."""
    if broker and server:
        raise ValueError("server: cannot be given together with broker")
    if not (broker or server or os.environ.get("DUELINE_BROKER")):
        server = os.environ.get("DUELINE_SERVER")
    if not server:
        return transport_for(broker)
    try:
        return HttpTransport(server, token or os.environ.get("DUELINE_TOKEN"))
    except Refusal as refusal:
        raise ValueError(str(refusal)) from None


def retry_delays(longest_seconds: float) -> Iterator[float]:
    """Growing pauses, spread out so that a fleet does not come back all at once."""
    seconds = 0.1
    while True:
        yield seconds * random.uniform(0.5, 1.0)
        seconds = min(seconds * 2, longest_seconds)


def read_body(delivery: Delivery) -> Any:
    """Raises ValueError for whatever cannot be read."""
    if delivery.damage:
        raise ValueError(delivery.damage)
    try:
        return decode(delivery.body, encoding_of(delivery.content_type))
    except (Refusal, msgspec.DecodeError, RecursionError, OverflowError, TypeError) as error:
        raise ValueError(str(error)) from None


class Trouble:
    """What stands in the way at present. It is logged once, however often it is met."""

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
    def __init__(self, session: Session, queue: str) -> None:
        self.session = session
        self.queue = queue
        self.ended = asyncio.create_task(session.ended())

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


async def connect(
    transport: Transport, role: Role, receive: Callable[[Delivery], None], trouble: Trouble
) -> Connection:
    """Connects, and gives `receive` what comes to the exclusive queue.

    A worker waits here until a node has set up the virtual host. A client learns of that from its first
    publish, since its account may not ask the broker about any queue but its own.
    """

    def acknowledge_and_receive(delivery: Delivery) -> None:
        delivery.subscription.ack([delivery.tag])
        receive(delivery)

    queue = f"dueline.{role}.{uuid.uuid4().hex}"
    session = await transport.connect(queue)
    try:
        await session.declare_exclusive_queue(queue)
        while role == "worker" and not await _can_bind_control(session, queue):
            trouble.note(NO_NODE_YET)
            await asyncio.sleep(POLL_SECONDS)
        await session.subscribe(queue, acknowledge_and_receive, _PREFETCH)
    except BaseException:
        await session.close()
        raise
    return Connection(session, queue)


async def _can_bind_control(session: Session, queue: str) -> bool:
    """A node declares this exchange after the one for events. Nothing is sent with the empty key."""
    try:
        await session.bind(queue, topology.CONTROL)
    except NotFound:
        return False
    return True
