"""Consumes the notices that may become pages, and acknowledges each once its pages are delivered."""

import asyncio
import time

import structlog

from ...broker import topology
from ...broker.amqp.session import AmqpTransport
from ...broker.reconnect import keep_trying
from ...broker.transport import (
    BrokerError,
    BrokerRefusal,
    Delivery,
    Forbidden,
    NotFound,
    Outgoing,
    Session,
    Subscription,
    Transport,
    acknowledge,
)
from ...rules.paging.acknowledging import notices_to_keep
from ...rules.paging.pages import Page
from ...rules.paging.paging import Paging
from ...rules.paging.reading import ReceivedNotice, read_notice
from ...sdk.connection import NO_NODE_YET, POLL_SECONDS, Trouble, read_body
from ...sdk.loops import wait_to_wake
from .dispatcher import Dispatcher
from .state_file import SavedState, StateFile, state_directory

# Past this many, the oldest notices rest on the state file alone, so that a dead target stalls no queue.
_MAX_HELD = 1_000
_PREFETCH = 2 * _MAX_HELD
# RabbitMQ closes a channel that has held a delivery for 30 minutes, so held notices go back well before.
_HOLD_SECONDS = 600.0
_LONGEST_RECONNECT_SECONDS = 2.0
_LONGEST_POLL_SECONDS = 60.0
_CONFIRM_SECONDS = 10.0
# Saving takes at most about a fifth of the time, however large the state is.
_REST_PER_SAVE = 4
_UNREADABLE_FAILURES = "failed and missed runs are not forwarded"
_UNSAVED_EFFECT = "a restart loses their pages, unless the state file can be written by then"

log = structlog.get_logger()


def alarm_consumer(transport: AmqpTransport, dispatcher: Dispatcher) -> "AlarmConsumer":
    """Returns the consumer of `dueline notify`, with the state that the last one on this broker saved."""
    return AlarmConsumer(transport, dispatcher, StateFile(state_directory(), transport.location))


class AlarmConsumer:
    def __init__(
        self,
        transport: Transport,
        dispatcher: Dispatcher,
        state_file: StateFile | None = None,
        hold_seconds: float = _HOLD_SECONDS,
    ) -> None:
        self._transport = transport
        self._dispatcher = dispatcher
        self._state_file = state_file
        self._hold_seconds = hold_seconds
        saved = state_file.load() if state_file else SavedState()
        self._paging = Paging(dispatcher.remind_seconds, dispatcher.choose, saved.paging, time.time())
        dispatcher.restore(saved.pending)
        self._held: list[tuple[ReceivedNotice, Delivery]] = []
        self._changed = asyncio.Event()
        self._wake = asyncio.Event()
        self._unreadable: asyncio.Queue[Outgoing] = asyncio.Queue()
        self._trouble = Trouble()
        self._failures_trouble = Trouble()
        self._has_subscribed = False

    def why_not_ready(self) -> str | None:
        """Says why notices are not being taken. A target that is down shows only in its counts."""
        return self._trouble.text or (None if self._has_subscribed else "it is connecting to the broker")

    async def run(self) -> None:
        """Forwards pages until it is cancelled. Raises BrokerRefusal if it is refused at the outset."""
        await _until_one_ends(
            asyncio.create_task(self._dispatcher.run(self._changed.set)),
            asyncio.create_task(self._keep_settling()),
            asyncio.create_task(self._keep_time()),
            asyncio.create_task(
                keep_trying(self._connect_and_consume, self._should_reconnect, _LONGEST_RECONNECT_SECONDS)
            ),
        )

    async def _connect_and_consume(self) -> None:
        """Takes notices until the session ends, and then raises BrokerError."""
        session = await self._transport.connect("dueline notify")
        try:
            await _until_one_ends(
                asyncio.create_task(_raise_when_ended(session)),
                asyncio.create_task(self._publish_dead_letters(session)),
                *(asyncio.create_task(self._consume(session, queue)) for queue in topology.PAGE_QUEUES),
            )
        finally:
            await self._settle()
            self._held.clear()
            await session.close()

    def _should_reconnect(self, error: Exception) -> bool:
        if not isinstance(error, BrokerError) or (
            isinstance(error, BrokerRefusal) and not self._has_subscribed
        ):
            return False
        self._trouble.note(f"{error}; trying again")
        return True

    async def _consume(self, session: Session, queue: str) -> None:
        subscribe = (
            self._subscribe_to_alerts if queue == topology.ALERTS_QUEUE else self._subscribe_to_failures
        )
        while True:
            subscription = await subscribe(session)
            await asyncio.sleep(self._hold_seconds)
            await self._settle()
            await subscription.close()
            self._held = [each for each in self._held if each[1].subscription is not subscription]

    async def _subscribe_to_alerts(self, session: Session) -> Subscription:
        while True:
            try:
                subscription = await session.subscribe(topology.ALERTS_QUEUE, self._receive, _PREFETCH)
            except NotFound:
                self._trouble.note(NO_NODE_YET)
                await asyncio.sleep(POLL_SECONDS)
                continue
            if self._trouble.text or not self._has_subscribed:
                log.info("forwarding_alarms", targets=len(self._dispatcher.remind_seconds))
            self._trouble.clear()
            self._has_subscribed = True
            return subscription

    async def _subscribe_to_failures(self, session: Session) -> Subscription:
        """Waits until the queue can be read. An account or a node of the first release has only alerts."""
        queue, trouble, seconds = topology.FAILURES_QUEUE, self._failures_trouble, POLL_SECONDS
        while True:
            had_node = self._has_subscribed
            try:
                subscription = await session.subscribe(queue, self._receive, _PREFETCH)
            except Forbidden:
                pattern = r"^dueline\.(alerts|failures)$"
                trouble.note(
                    f"{_UNREADABLE_FAILURES}: this account may not read {queue}; let it read {pattern}"
                )
                seconds = _LONGEST_POLL_SECONDS
            except NotFound:
                # A node that is setting up the virtual host declares its queues one by one.
                if seconds > POLL_SECONDS:
                    trouble.note(
                        f"{_UNREADABLE_FAILURES}: there is no queue {queue} until a node is upgraded"
                    )
                seconds = min(2 * seconds, _LONGEST_POLL_SECONDS) if had_node else POLL_SECONDS
            else:
                if trouble.text:
                    log.info("forwarding_failures")
                trouble.clear()
                return subscription
            await asyncio.sleep(seconds)

    def _receive(self, delivery: Delivery) -> None:
        try:
            notice = read_notice(read_body(delivery))
        except ValueError as error:
            self._set_aside(delivery, str(error))
            return
        self._held.append((notice, delivery))
        self._dispatch(self._paging.take(notice, time.time()))

    def _dispatch(self, pages: list[tuple[str, Page]]) -> None:
        for target, page in pages:
            self._dispatcher.add(target, page)
        self._changed.set()
        self._wake.set()

    async def _keep_time(self) -> None:
        """Sends the pages whose time has come."""
        while True:
            if self._paging.wake_time() <= (now := time.time()):
                self._dispatch(self._paging.due(now))
            await wait_to_wake(self._wake, min(self._paging.wake_time() - now, _LONGEST_POLL_SECONDS))

    async def _keep_settling(self) -> None:
        while True:
            await wait_to_wake(self._changed, None)
            began = time.monotonic()
            await self._settle()
            await asyncio.sleep(_REST_PER_SAVE * (time.monotonic() - began))

    async def _settle(self) -> None:
        """Saves the state, and then acknowledges the notices that no undelivered page depends on."""
        pending, held = self._dispatcher.pending(), list(self._held)
        needed = self._paging.held_notices().union(*(page.sources for _, page in pending))
        places = notices_to_keep([notice for notice, _ in held], needed)
        is_saved = self._state_file and await self._state_file.save(SavedState(self._paging.state, pending))
        kept = set(places[-_MAX_HELD:])
        # Holding them would fill the prefetch, and then no target at all would be paged.
        if len(kept) < len(places) and not is_saved:
            log.error("pages_only_in_memory", notices=len(places) - len(kept), effect=_UNSAVED_EFFECT)
        done = {delivery for place, (_, delivery) in enumerate(held) if place not in kept}
        acknowledge(done)
        self._held = [each for each in self._held if each[1] not in done]

    def _set_aside(self, delivery: Delivery, problem: str) -> None:
        """Makes an unreadable message a dead letter.

        It acknowledges first: a user who may not publish would otherwise meet it again at every reconnect.
        """
        log.error("unreadable_alarm", problem=problem, beginning=repr(delivery.body[:200]))
        acknowledge([delivery])
        headers = {topology.ERROR_HEADER: problem[:1_000], topology.ORIGIN_HEADER: delivery.queue}
        self._unreadable.put_nowait(
            Outgoing(
                topology.DIRECT, topology.DEAD_QUEUE, delivery.body, delivery.content_type, headers=headers
            )
        )

    async def _publish_dead_letters(self, session: Session) -> None:
        while True:
            await session.publish([await self._unreadable.get()], _CONFIRM_SECONDS)


async def _raise_when_ended(session: Session) -> None:
    raise BrokerError(await session.ended())


async def _until_one_ends(*tasks: asyncio.Task[None]) -> None:
    """Waits for the first task to end, cancels the others, and raises what it raised."""
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        done.pop().result()
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
