"""Reads the letters in `dueline.dead`, and replays, removes or keeps each.

RabbitMQ counts each return of a message against its delivery limit, which a policy can make as low as it
likes, and then deletes it. So a letter that stays is never returned: a copy is published, and once that is
confirmed the original is acknowledged.
"""

import asyncio
import contextlib
import hashlib
from collections import Counter
from collections.abc import AsyncGenerator, Callable, Iterable, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from ..messages.dead_letters import DeadLetterRequest, DeadLetterResult, KeptLetter, Letter
from ..messages.internal import BATCH_TYPE
from . import topology
from .transport import (
    BrokerError,
    Delivery,
    Forbidden,
    NotFound,
    Outgoing,
    Session,
    Subscription,
    Transport,
    acknowledge,
)

ID_CHARACTERS = 12
# How often a message was delivered before it was last published.
DELIVERIES_HEADER = "x-dueline-deliveries"

_LIMIT_TIME_HEADER = "x-dueline-limit-time"
# For a letter that does not say how often it was delivered. It is RabbitMQ's default limit.
_ASSUMED_DELIVERIES = 20
# A message's properties must fit in one frame.
_MAX_COPIED_HEADER_CHARACTERS = 16_000
_MAX_SENDER_CHARACTERS = 1_000
_QUEUE_OF_EXCHANGE = {exchange: queue for queue, exchange in topology.EXCHANGE_OF_QUEUE.items()}
_BROKER_REASONS = {
    "rejected": "a consumer rejected it",
    "delivery_limit": "it was delivered too many times",
    "expired": "it expired in its queue",
    "maxlen": "its queue was full",
}

_PAGE_LETTERS = 500
_MAX_LISTED_BYTES = 8 * 1024 * 1024
_MAX_ORDERED_LETTERS = 10_000
_QUIET_SECONDS = 1.0
_CHECK_SECONDS = 5.0
_CONFIRM_SECONDS = 15.0
_WHY_KEPT = {
    "unroutable": "its queue no longer exists",
    "rejected": "its queue refused it",
    "unknown": "the broker did not confirm it, so it may have arrived as well",
}


class LimitReached(NamedTuple):
    """When a message reached its queue's delivery limit, and how often it had been delivered in all."""

    time: int
    deliveries: int


class DeadLetter(NamedTuple):
    # The same in every listing. Letters with one origin and one body share it.
    id: str
    origin: str | None
    error: str
    delivery: Delivery
    limit_reached: LimitReached | None = None


LetterFilter = Callable[[DeadLetter], bool]


def read_letter(delivery: Delivery) -> DeadLetter:
    headers = delivery.headers or {}
    origin, error = _origin_and_error(headers)
    digest = hashlib.sha256(f"{origin}\n".encode() + delivery.body).hexdigest()
    error = error or delivery.damage or "no cause is recorded"
    return DeadLetter(digest[:ID_CHARACTERS], origin, error, delivery, _limit_reached(headers))


def copy_of(letter: DeadLetter) -> Outgoing:
    """Returns a message for `dueline.dead` that reads as the same letter."""
    delivery = letter.delivery
    headers = _plain_headers(delivery) | sender_header(delivery)
    headers[topology.ERROR_HEADER] = letter.error
    if letter.origin is not None:
        headers[topology.ORIGIN_HEADER] = letter.origin
    if letter.limit_reached is not None:
        headers[_LIMIT_TIME_HEADER], headers[DELIVERIES_HEADER] = letter.limit_reached
    return Outgoing(
        topology.DIRECT,
        topology.DEAD_QUEUE,
        delivery.body,
        delivery.content_type,
        delivery.type,
        delivery.message_id,
        delivery.correlation_id,
        delivery.reply_to,
        headers,
    )


def replay_of(letter: DeadLetter) -> Outgoing | None:
    """Returns the message for the letter's origin, if it names one.

    It has no `reply_to`: nobody waits any more, and a second refusal must come here rather than be lost.
    It names its first sender or nobody, so it gains no rights from whoever replays it.
    """
    if letter.origin is None or letter.origin == topology.DEAD_QUEUE:
        return None
    queue, delivery = _QUEUE_OF_EXCHANGE.get(letter.origin, letter.origin), letter.delivery
    headers = {name: value for name, value in _plain_headers(delivery).items() if not name.startswith("x-")}
    headers |= sender_header(delivery)
    return Outgoing(
        topology.DIRECT,
        queue,
        delivery.body,
        delivery.content_type,
        BATCH_TYPE if topology.carries_only_batches(queue) else delivery.type,
        message_id=_text(headers.get("run_id")) if delivery.type == "start" else None,
        headers=headers,
    )


def sender_header(delivery: Delivery) -> dict[str, str | int]:
    """Returns the header in which a node has vouched for the message's sender, if it has one."""
    value = _text((delivery.headers or {}).get(topology.SENDER_HEADER))
    return {topology.SENDER_HEADER: value[:_MAX_SENDER_CHARACTERS]} if value else {}


def _plain_headers(delivery: Delivery) -> dict[str, str | int]:
    """Returns the texts and whole numbers, apart from those that say how the letter came here."""
    headers, room = {}, _MAX_COPIED_HEADER_CHARACTERS
    for name, value in (delivery.headers or {}).items():
        if isinstance(value, str | int) and not name.startswith(("x-dueline-", "x-death", "x-delivery-")):
            size = len(name) + len(str(value)) + 10
            if size <= room:
                headers[name], room = value, room - size
    return headers


def _limit_reached(headers: Mapping[str, object]) -> LimitReached | None:
    earlier = _count(headers.get(DELIVERIES_HEADER))
    if "x-death" not in headers:
        time = _count(headers.get(_LIMIT_TIME_HEADER))
        return LimitReached(time, earlier) if time else None
    death = _latest_death(headers)
    if death.get("reason") == "delivery_limit" and isinstance(when := death.get("time"), datetime):
        deliveries = _count(headers.get("x-delivery-count")) or _ASSUMED_DELIVERIES
        return LimitReached(int(when.timestamp()), earlier + deliveries)
    return None


def _latest_death(headers: Mapping[str, object]) -> Mapping[str, object]:
    deaths = headers["x-death"]
    return deaths[0] if isinstance(deaths, list) and deaths and isinstance(deaths[0], dict) else {}


def _origin_and_error(headers: Mapping[str, object]) -> tuple[str | None, str | None]:
    # The broker's own headers come first. What it moves here keeps its sender's headers, so a worker could
    # otherwise name dueline.commands as the origin of an event, and have a replay make a command of it.
    if "x-death" in headers:
        latest = _latest_death(headers)
        reason = _text(latest.get("reason"))
        return _text(latest.get("queue")), reason and _BROKER_REASONS.get(reason, reason)
    return _text(headers.get(topology.ORIGIN_HEADER)), _text(headers.get(topology.ERROR_HEADER))


def _text(value: object) -> str | None:
    return value if isinstance(value, str) and value else None


def _count(value: object) -> int:
    return min(max(value, 0), 2**40) if isinstance(value, int) else 0


class LetterScan:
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

    async def pages(
        self, is_chosen: LetterFilter, limit: int | None
    ) -> AsyncGenerator[list[DeadLetter], None]:
        """Yields the chosen letters, a page at a time. Close it, so that what it holds is let go."""
        try:
            # Only as many as are there now: copies, and letters that die again, join the queue behind them.
            deliveries, unread = await self._fetch()
            wanted = unread + 1 if limit is None else limit
            # Only a scan to the end keeps the order.
            reads_to_end = unread < _MAX_ORDERED_LETTERS
            # Letters that are still held were refused by a full queue, in which reading on makes room.
            while deliveries or (unread > 0 and (wanted or reads_to_end or self._held)):
                more = await self._take(min(unread, _PAGE_LETTERS - len(deliveries)))
                if not (deliveries := deliveries + more):
                    break
                unread -= len(more)
                letters = [read_letter(delivery) for delivery in deliveries]
                self._held.update(zip(deliveries, letters, strict=True))
                chosen = [letter for letter in letters if is_chosen(letter)][:wanted]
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
        """Sends letters to their origins. Returns for each why it is kept, or None if it is removed."""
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
        """Takes `count` letters, or fewer if somebody else has taken the rest."""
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


async def handle_dead_letters(transport: Transport, request: DeadLetterRequest) -> DeadLetterResult:
    """Lists, counts, replays or purges dead letters, on a session of its own. Raises BrokerError."""
    session = await transport.connect("dueline dead")
    try:
        has_other_consumer = await _has_consumer(session)
        result = await _work(session, request)
        result.has_other_consumer = has_other_consumer
        await _check_alive(session)
        return result
    finally:
        await session.close()


async def _has_consumer(session: Session) -> bool:
    try:
        depth = await session.depth(topology.DEAD_QUEUE)
    except Forbidden:
        return False
    return bool(depth and depth.consumers)


async def _check_alive(session: Session) -> None:
    """Raises BrokerError if the session has ended, since it would have dropped acknowledgements silently."""
    try:
        await _has_consumer(session)
    except BrokerError as error:
        raise BrokerError(f"{error}; see what is left with `dueline dead list`") from None


async def _work(session: Session, request: DeadLetterRequest) -> DeadLetterResult:
    result, counts, listed_bytes = DeadLetterResult(), Counter[str](), 0
    # One more than is listed tells whether there are more.
    limit = request.limit and request.limit + (request.type == "list")
    scan = LetterScan(session)
    # A purge of everything publishes nothing, so it also works while a disk alarm blocks publishers.
    if request != DeadLetterRequest(type="purge"):
        await scan.check_can_keep()
    async with contextlib.aclosing(scan.pages(_letter_filter(request), limit)) as pages:
        async for page in pages:
            match request.type:
                case "list":
                    for letter in page:
                        if len(result.items) == request.limit or listed_bytes > _MAX_LISTED_BYTES:
                            result.more = True
                            break
                        result.items.append(_listed(letter))
                        listed_bytes += len(letter.delivery.body)
                case "survey":
                    counts.update(letter.id for letter in page)
                case "replay":
                    problems = await scan.replay(page)
                    result.count += problems.count(None)
                    outcomes = zip(page, problems, strict=True)
                    result.kept += [KeptLetter(letter.id, why) for letter, why in outcomes if why]
                case "purge":
                    scan.remove(page)
                    result.count += len(page)
    result.counts = dict(counts)
    return result


def _letter_filter(request: DeadLetterRequest) -> LetterFilter:
    ids, text, left = set(request.ids or ()), (request.match or "").casefold(), Counter(request.among)

    def chooses(letter: DeadLetter) -> bool:
        if (ids and letter.id not in ids) or text not in letter.error.casefold():
            return False
        left[letter.id] -= 1
        return request.among is None or left[letter.id] >= 0

    return chooses


def _listed(letter: DeadLetter) -> Letter:
    return Letter(letter.id, letter.origin, letter.error, letter.delivery.content_type, letter.delivery.body)
