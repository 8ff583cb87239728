"""Consumes `dueline.alerts`, and acknowledges an alarm once every target has it."""

import asyncio
import hashlib
from collections.abc import Sequence

import structlog

from ...broker import topology
from ...broker.amqp.session import AmqpTransport
from ...broker.reconnect import keep_trying
from ...broker.transport import (
    BrokerError,
    BrokerRefusal,
    Delivery,
    NotFound,
    Outgoing,
    Session,
    Subscription,
    Transport,
    acknowledge,
)
from ...sdk.connection import NO_NODE_YET, POLL_SECONDS, Trouble
from .alarm_text import Alarm, read_alarm
from .spool import AlarmSpool, spool_directory
from .target_sender import TargetSender
from .targets import AlarmTarget

# How far a working target can get ahead of a dead one.
_PREFETCH = 1_000
# More are held only if the broker has dropped some. Past this many, the rest wait safely in the queue.
_MAX_HELD = 5_000
# RabbitMQ closes a channel that has held a delivery for 30 minutes, so held alarms go back well before.
_HOLD_SECONDS = 600.0
_LONGEST_RECONNECT_SECONDS = 2.0
_CONFIRM_SECONDS = 10.0

log = structlog.get_logger()


async def forward_alarms(transport: AmqpTransport, targets: Sequence[AlarmTarget]) -> None:
    """Runs `dueline notify` until it is cancelled."""
    await AlarmConsumer(transport, targets, AlarmSpool(spool_directory(), transport.location)).run()


class AlarmConsumer:
    def __init__(
        self,
        transport: Transport,
        targets: Sequence[AlarmTarget],
        spool: AlarmSpool | None = None,
        hold_seconds: float = _HOLD_SECONDS,
    ) -> None:
        self._transport = transport
        self._hold_seconds = hold_seconds
        self._spool = spool
        # An alarm stays here when it is given back, since the broker may drop it and not hand it out again.
        self._held: dict[bytes, Alarm] = spool.load() if spool else {}
        self._deliveries: dict[bytes, list[Delivery]] = {}
        self._senders = [TargetSender(target, self._held, self._settle) for target in targets]
        self._unreadable: asyncio.Queue[Outgoing] = asyncio.Queue()
        self._trouble = Trouble()
        self._has_subscribed = False

    async def run(self) -> None:
        """Forwards alarms until it is cancelled. Raises BrokerRefusal if it is refused at the outset."""
        tasks = [asyncio.create_task(sender.run()) for sender in self._senders]
        consuming = keep_trying(self._connect_and_consume, self._should_reconnect, _LONGEST_RECONNECT_SECONDS)
        tasks.append(asyncio.create_task(consuming))
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            done.pop().result()
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)

    async def _connect_and_consume(self) -> None:
        session = await self._transport.connect("dueline notify")
        try:
            await self._consume(session)
        finally:
            await session.close()

    def _should_reconnect(self, error: Exception) -> bool:
        if not isinstance(error, BrokerError) or (
            isinstance(error, BrokerRefusal) and not self._has_subscribed
        ):
            return False
        self._trouble.note(f"{error}; trying again")
        return True

    async def _consume(self, session: Session) -> None:
        """Takes alarms until the session ends, and then raises BrokerError."""
        ended = asyncio.create_task(session.ended())
        dead_lettering = asyncio.create_task(self._publish_dead_letters(session))
        try:
            while not ended.done():
                self._deliveries.clear()
                if (subscription := await self._subscribe(session)) is None:
                    await asyncio.wait([ended], timeout=POLL_SECONDS)
                    continue
                if self._trouble.text or not self._has_subscribed:
                    log.info("forwarding_alarms", targets=len(self._senders))
                self._trouble.clear()
                self._has_subscribed = True
                await asyncio.wait([ended], timeout=self._hold_seconds)
                await subscription.close()
            raise BrokerError(ended.result())
        finally:
            ended.cancel()
            dead_lettering.cancel()

    async def _subscribe(self, session: Session) -> Subscription | None:
        if len(self._held) >= _MAX_HELD:
            return None
        try:
            return await session.subscribe(topology.ALERTS_QUEUE, self._receive, _PREFETCH)
        except NotFound:
            self._trouble.note(NO_NODE_YET)
            return None

    def _receive(self, delivery: Delivery) -> None:
        try:
            alarm = read_alarm(delivery)
        except ValueError as error:
            self._set_aside(delivery, str(error))
            return
        digest = hashlib.sha256(delivery.body).digest()
        self._held.setdefault(digest, alarm)
        self._deliveries.setdefault(digest, []).append(delivery)
        self._settle(digest)
        if self._spool and digest in self._held:
            self._spool.add(digest, alarm)
        for sender in self._senders:
            sender.wake.set()

    def _settle(self, digest: bytes) -> None:
        """Acknowledges and forgets the alarm if every target has it."""
        if digest in self._held and all(sender.has_delivered(digest) for sender in self._senders):
            del self._held[digest]
            acknowledge(self._deliveries.pop(digest, ()))
            if self._spool:
                self._spool.remove(digest)

    def _set_aside(self, delivery: Delivery, problem: str) -> None:
        """Makes an unreadable message a dead letter.

        It acknowledges first: a user who may not publish would otherwise meet it again at every reconnect.
        """
        log.error("unreadable_alarm", problem=problem, beginning=repr(delivery.body[:200]))
        acknowledge([delivery])
        headers = {topology.ERROR_HEADER: problem[:1_000], topology.ORIGIN_HEADER: topology.ALERTS_QUEUE}
        self._unreadable.put_nowait(
            Outgoing(
                topology.DIRECT, topology.DEAD_QUEUE, delivery.body, delivery.content_type, headers=headers
            )
        )

    async def _publish_dead_letters(self, session: Session) -> None:
        while True:
            await session.publish([await self._unreadable.get()], _CONFIRM_SECONDS)
