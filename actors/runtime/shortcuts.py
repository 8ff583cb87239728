"""Hands a batch straight to an actor of this node, which saves the broker's round trip and its fsync.

Nothing depends on it. A batch that may be lost anyway is simply handed over. For any other, the sender waits
until the actor has acknowledged it, as it would for a confirm, and publishes it after all if that takes long.
"""

import asyncio
from collections.abc import Callable, Iterable, Sequence

from ...broker.transport import Delivery, Outgoing

_PATIENCE_SECONDS = 1.0

Receive = Callable[[Delivery], None]


class Shortcut:
    """Leads to the actor that consumes one queue, and stands in for the subscription of what it delivers."""

    def __init__(
        self, receive: Receive, max_unacknowledged: int, receive_soon: Receive | None = None
    ) -> None:
        self._receive = receive
        self._receive_soon = receive_soon or receive
        self._max_unacknowledged = max_unacknowledged
        self._last_tag = 0
        # By tag, with the future of each that is awaited.
        self._unacknowledged: dict[int, asyncio.Future[bool] | None] = {}
        self._is_overdue = False
        self._timer: asyncio.TimerHandle | None = None

    def has_room(self, count: int) -> bool:
        return not self._is_overdue and len(self._unacknowledged) + count <= self._max_unacknowledged

    def deliver(self, message: Outgoing) -> None:
        self._receive(self._delivery(message, None))

    def deliver_awaited(
        self, messages: Sequence[Outgoing], *, can_wait: bool = False
    ) -> list[asyncio.Future[bool]]:
        """Delivers the messages. Each one's future says whether the actor acknowledged it in time."""
        loop = asyncio.get_running_loop()
        outcomes: list[asyncio.Future[bool]] = [loop.create_future() for _ in messages]
        receive = self._receive_soon if can_wait else self._receive
        for message, outcome in zip(messages, outcomes, strict=True):
            receive(self._delivery(message, outcome))
        self._timer = self._timer or loop.call_later(_PATIENCE_SECONDS, self._check, self._last_tag)
        return outcomes

    def give_up(self) -> None:
        """Ends every wait, and takes no more until the actor has acknowledged what it has."""
        self._is_overdue = bool(self._unacknowledged)
        for outcome in self._unacknowledged.values():
            if outcome and not outcome.done():
                outcome.set_result(False)

    def ack(self, tags: Iterable[int]) -> None:
        for tag in tags:
            if (outcome := self._unacknowledged.pop(tag, None)) and not outcome.done():
                outcome.set_result(True)
        self._is_overdue &= bool(self._unacknowledged)

    async def pause(self) -> None:
        pass

    async def close(self) -> None:
        self.give_up()

    def _delivery(self, message: Outgoing, acknowledged: asyncio.Future[bool] | None) -> Delivery:
        self._last_tag = tag = self._last_tag + 1
        self._unacknowledged[tag] = acknowledged
        return Delivery(message.routing_key, message.body, self, tag, message.content_type, message.type)

    def _check(self, tag: int) -> None:
        """Gives up if a delivery up to this tag is still unacknowledged, or else watches the later ones."""
        self._timer = None
        if (oldest := next(iter(self._unacknowledged), None)) is None:
            return
        if oldest <= tag:
            self.give_up()
        else:
            loop = asyncio.get_running_loop()
            self._timer = loop.call_later(_PATIENCE_SECONDS, self._check, self._last_tag)
