"""Publishes actors' messages on one broker session, and then acknowledges what they came from."""

import asyncio
from collections import Counter
from collections.abc import Callable, Coroutine, Sequence

import structlog

from ...broker import topology
from ...broker.transport import Delivery, Outgoing, Session, acknowledge
from ..invoker.timing import PUBLISH_TIMEOUT_SECONDS
from .handler import Confirmed, Send
from .shortcuts import Shortcut

log = structlog.get_logger()

_OPTIONAL_TIMEOUT_SECONDS = 20.0
# RabbitMQ closes a channel that has held a delivery for 30 minutes.
_TIMEOUT_SECONDS = 900.0
_STUCK_SECONDS = 5.0
_RETRY_SECONDS = 1.0
# Past either of these, the session starts afresh, which frees the memory.
_MAX_STUCK_BYTES = 32 * 1024 * 1024
_MAX_STUCK_MESSAGES = 10_000


class Publisher:
    """Carries out Sends. A full or leaderless queue holds up only its own messages, which stay in order."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._tasks: set[asyncio.Task[object]] = set()
        # By queue, the forwards that are not confirmed yet.
        self._forwards: dict[str, set[asyncio.Task[object]]] = {}
        # By queue, how many messages have waited for long.
        self._stuck: Counter[str] = Counter()
        self._stuck_bytes = 0
        # For each queue that has refused something: a lock on publishing to it, and how many want that.
        self._locks: dict[str, asyncio.Lock] = {}
        self._lock_users: Counter[str] = Counter()
        self.dead_letters_sent = 0
        # By queue, for those that an actor of this node consumes.
        self.shortcuts: dict[str, Shortcut] = {}
        # Set when the session must be given up, which returns all that is unacknowledged to its queue.
        self.failure: asyncio.Future[str] = asyncio.get_running_loop().create_future()

    def send(self, send: Send, confirm: Callable[[Confirmed], None]) -> None:
        if send.token is not None and send.messages:
            self._spawn(self._publish(send, confirm))
            return
        by_queue: dict[str, list[Outgoing]] = {}
        optional: list[Outgoing] = []
        for message in send.messages:
            if message.mandatory or topology.carries_only_batches(message.routing_key):
                by_queue.setdefault(message.routing_key, []).append(message)
            else:
                optional.append(message)
        awaited = [self._spawn(self._offer(optional))] if optional else []
        for queue, messages in by_queue.items():
            shortcut = self.shortcuts.get(queue)
            if shortcut and not shortcut.has_room(len(messages)):
                shortcut = None
            if topology.carries_only_hints(queue):
                self._spawn(self._offer(messages))
            elif shortcut and (queue == topology.EXECUTOR_QUEUE or topology.is_exclusive(queue)):
                # Orders are made again if they are lost, and so are the requests for answers.
                for message in messages:
                    shortcut.deliver(message)
            else:
                forwards = self._forwards.setdefault(queue, set())
                if shortcut and send.is_urgent:
                    outcomes = shortcut.deliver_awaited(messages, can_wait=send.can_wait)
                    work = self._forward_if_late(queue, messages, outcomes)
                else:
                    work = self._forward(queue, messages, list(forwards) if send.keeps_order else [])
                task = self._spawn(work)
                awaited.append(task)
                if not send.keeps_order:
                    forwards.add(task)
                    task.add_done_callback(forwards.discard)
        if awaited:
            self._spawn(self._acknowledge_after(awaited, send.acks))
        else:
            acknowledge(send.acks)

    def trouble(self) -> str | None:
        """Names a queue that is full or has no leader, if messages are waiting for one."""
        return next((f"the queue {queue} takes no messages" for queue in list(self._stuck)), None)

    async def flushed(self) -> None:
        if self._tasks:
            await asyncio.wait(self._tasks)

    def fail(self, reason: str) -> None:
        if not self.failure.done():
            self.failure.set_result(reason)

    def abandon(self) -> None:
        for task in self._tasks:
            task.cancel()

    def _spawn(self, work: Coroutine[None, None, object]) -> asyncio.Task[object]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def _publish(self, send: Send, confirm: Callable[[Confirmed], None]) -> None:
        confirm(Confirmed(send.token, await self._session.publish(send.messages, PUBLISH_TIMEOUT_SECONDS)))
        acknowledge(send.acks)

    async def _acknowledge_after(self, tasks: list[asyncio.Task[object]], acks: Sequence[Delivery]) -> None:
        if all(await asyncio.gather(*tasks)):
            acknowledge(acks)

    async def _offer(self, messages: list[Outgoing]) -> bool:
        """Publishes, once, what may be lost. Returns False if the session must end."""
        receipts = await self._session.publish(messages, _OPTIONAL_TIMEOUT_SECONDS)
        for message, receipt in zip(messages, receipts, strict=True):
            if receipt.outcome == "unroutable":
                # The next session declares the queue again.
                self.fail(f"a publish to {message.routing_key} was unroutable")
                return False
        return True

    async def _forward_if_late(
        self, queue: str, messages: list[Outgoing], outcomes: list[asyncio.Future[bool]]
    ) -> bool:
        """Publishes those messages that a shortcut's actor has not acknowledged in time."""
        late = [message for message, outcome in zip(messages, outcomes, strict=True) if not await outcome]
        return not late or await self._forward(queue, late, [])

    async def _forward(
        self, queue: str, messages: list[Outgoing], earlier: list[asyncio.Task[object]]
    ) -> bool:
        """Publishes after `earlier`, until all is confirmed. Returns False if the session must end."""
        stuck: list[Outgoing] = []
        timer = asyncio.get_running_loop().call_later(
            _STUCK_SECONDS, self._note_stuck, queue, messages, stuck
        )
        try:
            if earlier:
                await asyncio.wait(earlier)
                if self.failure.done():
                    return False
            left = messages if queue in self._locks else await self._publish_once(messages)
            if left:
                left = await self._publish_until_taken(queue, left)
        finally:
            timer.cancel()
            if stuck:
                self._stuck -= Counter({queue: len(stuck)})
                self._stuck_bytes -= sum(len(message.body) for message in stuck)
        if queue == topology.DEAD_QUEUE:
            self.dead_letters_sent += len(messages)
        return left == []

    async def _publish_until_taken(self, queue: str, messages: list[Outgoing]) -> list[Outgoing] | None:
        self._lock_users[queue] += 1
        try:
            async with self._locks.setdefault(queue, asyncio.Lock()):
                left = await self._publish_once(messages)
                while left and not self.failure.done():
                    await asyncio.sleep(_RETRY_SECONDS)
                    left = await self._publish_once(left)
                return left
        finally:
            self._lock_users -= Counter([queue])
            if queue not in self._lock_users:
                del self._locks[queue]

    async def _publish_once(self, messages: list[Outgoing]) -> list[Outgoing] | None:
        """Returns the mandatory messages that were refused, or None if the session must end."""
        refused = []
        receipts = await self._session.publish(messages, _TIMEOUT_SECONDS)
        for message, receipt in zip(messages, receipts, strict=True):
            if message.mandatory and receipt.outcome == "rejected":
                refused.append(message)
            elif message.mandatory and receipt.outcome != "confirmed":
                self.fail(f"a publish to {message.routing_key} was {receipt.outcome}")
                return None
        return refused

    def _note_stuck(self, queue: str, messages: list[Outgoing], stuck: list[Outgoing]) -> None:
        if queue not in self._stuck:
            log.warning("queue_takes_no_messages", queue=queue)
        stuck += messages
        self._stuck[queue] += len(messages)
        self._stuck_bytes += sum(len(message.body) for message in messages)
        if self._stuck_bytes > _MAX_STUCK_BYTES or self._stuck.total() > _MAX_STUCK_MESSAGES:
            self.fail(f"too much is waiting: {self.trouble()}")
