"""Carries out actors' Sends on one broker session."""

import asyncio
from collections import Counter
from collections.abc import Callable, Coroutine, Sequence

import structlog

from ..broker import topology
from ..broker.transport import Outgoing, Session, acknowledge
from .turns import Confirmed, Send

log = structlog.get_logger()

# Starts fail sooner than the invoker gives up on an answer, so that the ledger names the broker.
_START_TIMEOUT_SECONDS = 8.0
_TIMEOUT_SECONDS = 20.0
_RETRY_SECONDS = 1.0
# Past either of these, the session starts afresh, which frees the memory.
_MAX_STUCK_BYTES = 32 * 1024 * 1024
_MAX_STUCK_MESSAGES = 10_000


class Courier:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._tasks: set[asyncio.Task[object]] = set()
        # By queue, how many messages are being published again.
        self._stuck: Counter[str] = Counter()
        self._stuck_bytes = 0
        self.dead_letters_sent = 0
        # Set when the session must be given up, which returns all that is unacknowledged to its queue.
        self.failure: asyncio.Future[str] = asyncio.get_running_loop().create_future()

    def send(self, send: Send, confirm: Callable[[Confirmed], None]) -> None:
        if send.token is not None and send.messages:
            self._spawn(self._publish(send, confirm))
            return
        hints, others = list[Outgoing](), list[Outgoing]()
        for message in send.messages:
            is_hint = message.exchange == topology.DIRECT and topology.carries_only_hints(message.routing_key)
            (hints if is_hint else others).append(message)
        if others:
            self._spawn(self._forward(others, send))
        else:
            acknowledge(send.acks)
        if hints:
            self._spawn(self._publish_once(hints))

    def trouble(self) -> str | None:
        """Names a queue that is full or has no leader, if messages are waiting for one."""
        return next((f"the queue {queue} takes no messages" for queue in self._stuck), None)

    async def flushed(self) -> None:
        if self._tasks:
            await asyncio.wait(self._tasks)

    def fail(self, reason: str) -> None:
        if not self.failure.done():
            self.failure.set_result(reason)

    def abandon(self) -> None:
        for task in self._tasks:
            task.cancel()

    def _spawn(self, work: Coroutine[None, None, object]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _publish(self, send: Send, confirm: Callable[[Confirmed], None]) -> None:
        confirm(Confirmed(send.token, await self._session.publish(send.messages, _START_TIMEOUT_SECONDS)))
        acknowledge(send.acks)

    async def _forward(self, messages: Sequence[Outgoing], send: Send) -> None:
        """Publishes until all is confirmed. One queue's trouble does not end the session that all share."""
        left = await self._publish_once(messages)
        if left:
            queues, size = Counter(each.routing_key for each in left), sum(len(each.body) for each in left)
            for queue in queues.keys() - self._stuck.keys():
                log.warning("queue_takes_no_messages", queue=queue)
            self._stuck += queues
            self._stuck_bytes += size
            if self._stuck_bytes > _MAX_STUCK_BYTES or self._stuck.total() > _MAX_STUCK_MESSAGES:
                self.fail(f"too much is waiting: {self.trouble()}")
            while left and not self.failure.done():
                await asyncio.sleep(_RETRY_SECONDS)
                left = await self._publish_once(left)
            self._stuck -= queues
            self._stuck_bytes -= size
        if left == []:
            self.dead_letters_sent += sum(each.routing_key == topology.DEAD_QUEUE for each in messages)
            acknowledge(send.acks)

    async def _publish_once(self, messages: Sequence[Outgoing]) -> list[Outgoing] | None:
        """Returns the mandatory messages that were not confirmed, or None if the session must end."""
        left = []
        receipts = await self._session.publish(messages, _TIMEOUT_SECONDS)
        for message, receipt in zip(messages, receipts, strict=True):
            if receipt.outcome == "unroutable":
                # The next session declares the queue again.
                self.fail(f"a publish to {message.routing_key} was unroutable")
                return None
            if message.mandatory and receipt.outcome != "confirmed":
                left.append(message)
        return left
