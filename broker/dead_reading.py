"""Reads through `dueline.dead`, and leaves in it every letter that is not removed.

RabbitMQ counts each return of a message against its delivery limit, which a policy can make as low as it
likes, and then deletes it. So a letter that stays is never returned: a copy is published, and once that is
confirmed the original is acknowledged.
"""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, Callable, Iterable, Sequence

from . import topology
from .dead_letters import DeadLetter, copy_of, read_letter, replay_of
from .transport import (
    BrokerError,
    Delivery,
    Forbidden,
    NotFound,
    Outgoing,
    Session,
    Subscription,
    acknowledge,
)

_PAGE_LETTERS = 500
_MAX_ORDERED_LETTERS = 10_000
_QUIET_SECONDS = 1.0
_CHECK_SECONDS = 5.0
_CONFIRM_SECONDS = 15.0
_WHY_KEPT = {
    "unroutable": "its queue no longer exists",
    "rejected": "its queue refused it",
    "unknown": "the broker did not confirm it, so it may have arrived as well",
}

Choice = Callable[[DeadLetter], bool]


class Reading:
    """One pass over the letters that are in the queue when it begins."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._subscriptions: list[Subscription] = []
        # Taken from the queue, and neither removed nor copied yet.
        self._held: dict[Delivery, DeadLetter] = {}
        self._done: list[Delivery] = []

    async def check_can_keep(self) -> None:
        """Raises BrokerError, with no letter touched, if copies could not be published."""
        try:
            empty = Outgoing(topology.DIRECT, topology.DEAD_QUEUE, b"")
            await self._session.check_publishing(empty, _CHECK_SECONDS)
        except BrokerError as error:
            hint = "" if isinstance(error, Forbidden) else "; it may have a memory or disk alarm"
            raise BrokerError(
                f"letters that are read must be published again, and cannot be: {error}{hint}"
            ) from None

    async def pages(self, choice: Choice, limit: int | None) -> AsyncGenerator[list[DeadLetter], None]:
        """Gives the chosen letters, a page at a time. Close it, so that what it holds is let go."""
        try:
            # Only as many as are there now: copies, and letters that die again, join the queue behind them.
            deliveries, unread = await self._fetch()
            wanted = unread + 1 if limit is None else limit
            # Only a reading to the end keeps the order.
            reads_to_end = unread < _MAX_ORDERED_LETTERS
            # Letters that are still held were refused by a full queue, in which reading on makes room.
            while deliveries or (unread > 0 and (wanted or reads_to_end or self._held)):
                more = await self._take(min(unread, _PAGE_LETTERS - len(deliveries)))
                if not (deliveries := deliveries + more):
                    break
                unread -= len(more)
                letters = [read_letter(delivery) for delivery in deliveries]
                self._held.update(zip(deliveries, letters, strict=True))
                chosen = [letter for letter in letters if choice(letter)][:wanted]
                wanted, deliveries = wanted - len(chosen), []
                yield chosen
                await self._keep_held()
        finally:
            acknowledge(self._done)
            await self._let_go()

    def remove(self, letters: Iterable[DeadLetter]) -> None:
        self._done += [self._held.pop(letter.delivery).delivery for letter in letters]

    async def replay(
        self, letters: Sequence[DeadLetter], message_of: Callable[[DeadLetter], Outgoing | None] = replay_of
    ) -> list[str | None]:
        """For each letter, why it is kept, or None if its origin has confirmed it and it is removed."""
        messages = [message_of(letter) for letter in letters]
        receipts = iter(await self._session.publish([each for each in messages if each], _CONFIRM_SECONDS))
        problems = [
            _WHY_KEPT.get(next(receipts).outcome) if message else "it does not say where it came from"
            for message in messages
        ]
        self.remove(letter for letter, problem in zip(letters, problems, strict=True) if not problem)
        return problems

    async def _keep_held(self) -> None:
        letters = list(self._held.values())
        receipts = await self._session.publish([copy_of(letter) for letter in letters], _CONFIRM_SECONDS)
        outcomes = [receipt.outcome for receipt in receipts]
        self.remove(each for each, outcome in zip(letters, outcomes, strict=True) if outcome == "confirmed")
        if "unknown" in outcomes:
            raise BrokerError("the broker did not confirm the letters' copies, so some may be there twice")
        acknowledge(self._done)
        self._done = []
        if not self._held:
            await self._let_go()

    async def _let_go(self) -> None:
        # One after another, so that whatever they still hold returns in its order.
        while self._subscriptions:
            await self._subscriptions.pop(0).close()

    async def _fetch(self) -> tuple[list[Delivery], int]:
        """Takes one letter and counts the rest, which needs only the permission to read."""
        with contextlib.suppress(NotFound):
            if fetched := await self._session.fetch(topology.DEAD_QUEUE):
                self._subscriptions.append(fetched[0].subscription)
                return [fetched[0]], fetched[1]
        return [], 0

    async def _take(self, count: int) -> list[Delivery]:
        """Takes fewer than `count` only if somebody else has taken the rest."""
        deliveries: list[Delivery] = []
        if count <= 0:
            return deliveries
        is_full = asyncio.Event()

        def receive(delivery: Delivery) -> None:
            deliveries.append(delivery)
            if len(deliveries) >= count:
                is_full.set()

        subscription = await self._session.subscribe(topology.DEAD_QUEUE, receive, count)
        self._subscriptions.append(subscription)
        seen = -1
        while not is_full.is_set() and len(deliveries) > seen:
            seen = len(deliveries)
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(is_full.wait(), _QUIET_SECONDS)
        await subscription.pause()
        return deliveries or (await self._fetch())[0]
