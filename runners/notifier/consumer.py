"""Consumes `dueline.alerts`, and acknowledges an alarm once every target has it."""

import asyncio
import hashlib
from collections.abc import Sequence

import structlog

from ...broker import topology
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
from .delivery import TargetDelivery
from .spool import AlarmSpool
from .targets import AlarmTarget
from .text import Alarm, read_alarm

# How far a working target can get ahead of a dead one.
_PREFETCH = 1_000
# More are held only if the broker has dropped some. Past this many, the rest wait safely in the queue.
_MAX_HELD = 5_000
# RabbitMQ closes a channel that has held a delivery for 30 minutes, so held alarms go back well before.
_HOLD_SECONDS = 600.0
_LONGEST_RECONNECT_SECONDS = 2.0
_CONFIRM_SECONDS = 10.0

log = structlog.get_logger()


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
        self._couriers = [TargetDelivery(target, self._held, self._settle) for target in targets]
        self._unreadable: asyncio.Queue[Outgoing] = asyncio.Queue()
        self._trouble = Trouble()
        self._has_subscribed = False

    async def run(self) -> None:
        """Until it is cancelled. Raises BrokerRefusal if the broker turns it away at the outset."""
        duties = [asyncio.create_task(courier.run()) for courier in self._couriers]
        consuming = keep_trying(self._connect_and_consume, self._should_reconnect, _LONGEST_RECONNECT_SECONDS)
        duties.append(asyncio.create_task(consuming))
        try:
            done, _ = await asyncio.wait(duties, return_when=asyncio.FIRST_COMPLETED)
            done.pop().result()
        finally:
            for duty in duties:
                duty.cancel()
            await asyncio.wait(duties)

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
        """Raises BrokerError when the session ends."""
        ended = asyncio.create_task(session.ended())
        burying = asyncio.create_task(self._bury_unreadable(session))
        try:
            while not ended.done():
                self._deliveries.clear()
                if (subscription := await self._subscribe(session)) is None:
                    await asyncio.wait([ended], timeout=POLL_SECONDS)
                    continue
                if self._trouble.text or not self._has_subscribed:
                    log.info("forwarding_alarms", targets=len(self._couriers))
                self._trouble.clear()
                self._has_subscribed = True
                await asyncio.wait([ended], timeout=self._hold_seconds)
                await subscription.close()
            raise BrokerError(ended.result())
        finally:
            ended.cancel()
            burying.cancel()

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
        for courier in self._couriers:
            courier.wake.set()

    def _settle(self, digest: bytes) -> None:
        if digest in self._held and all(courier.has_delivered(digest) for courier in self._couriers):
            del self._held[digest]
            acknowledge(self._deliveries.pop(digest, ()))
            if self._spool:
                self._spool.remove(digest)

    def _set_aside(self, delivery: Delivery, problem: str) -> None:
        """Acknowledged first: a user who may not publish would otherwise meet it again at every reconnect."""
        log.error("unreadable_alarm", problem=problem, beginning=repr(delivery.body[:200]))
        acknowledge([delivery])
        headers = {topology.ERROR_HEADER: problem[:1_000], topology.ORIGIN_HEADER: topology.ALERTS_QUEUE}
        self._unreadable.put_nowait(
            Outgoing(
                topology.DIRECT, topology.DEAD_QUEUE, delivery.body, delivery.content_type, headers=headers
            )
        )

    async def _bury_unreadable(self, session: Session) -> None:
        while True:
            await session.publish([await self._unreadable.get()], _CONFIRM_SECONDS)
