"""Undoes what a policy does to Dueline's queues, since a policy beats a queue's own arguments."""

import asyncio
import contextlib
import math
import time
from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from ..messages.identities import Signer, user_identity
from . import topology
from .dead_letters import DELIVERIES_HEADER, DeadLetter, LetterScan, replay_of
from .transport import Delivery, Outgoing, Session, acknowledge

# A full quorum queue takes publishes again once it is down to four fifths.
_TRIMMED_SHARE = 0.78
_TRIM_AT_ONCE_SHARE = 0.02
_TRIM_SECONDS = 5.0
# An older letter may be a command that nobody wants any more.
_MAX_RESCUED_AGE_SECONDS = 3_600.0
_SEARCH_ANYWAY_SECONDS = 600.0
# Searching a long queue takes no more than one part in this many of the time.
_SEARCH_PAUSE_FACTOR = 20


async def trim_full_queues(session: Session) -> dict[str, int]:
    """Drops the oldest messages of queues that should keep the newest, and returns how many from each.

    Such a queue exceeds its length only under `overflow: reject-publish`, and then refuses all that is new.
    """
    dropped: dict[str, int] = {}
    for queue, length in topology.KEPT_NEWEST.items():
        most = length
        # In small batches, since another node may be trimming too.
        while (depth := await session.depth(queue)) and depth.ready > most:
            most = int(length * _TRIMMED_SHARE)
            count = min(depth.ready - most, math.ceil(length * _TRIM_AT_ONCE_SHARE))
            dropped[queue] = dropped.get(queue, 0) + await _drop_oldest(session, queue, count)
    return dropped


async def _drop_oldest(session: Session, queue: str, count: int) -> int:
    taken: list[Delivery] = []
    is_full = asyncio.Event()

    def receive(delivery: Delivery) -> None:
        taken.append(delivery)
        if len(taken) >= count:
            is_full.set()

    subscription = await session.subscribe(queue, receive, count)
    try:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(is_full.wait(), _TRIM_SECONDS)
        await subscription.pause()
        acknowledge(taken)
    finally:
        await subscription.close()
    return len(taken)


class Rescuer:
    """Sends back to their queues the messages that a policy's low `delivery-limit` made dead letters of.

    A busy worker, a handover and a restart all give sound messages back, and each return counts.
    """

    def __init__(
        self, session: Session, count_own_letters: Callable[[], int], signer: Signer | None = None
    ) -> None:
        """Makes a rescuer. `count_own_letters` counts this node's dead letters, which call for no search."""
        self._session = session
        self._count_own_letters = count_own_letters
        self._signer = signer
        self._others_letters = 0
        self._search_time = time.monotonic()
        self._pause_seconds = 0.0

    async def rescue(self) -> int:
        """Searches `dueline.dead` if it has grown, and returns how many messages were sent back."""
        depth = await self._session.depth(topology.DEAD_QUEUE)
        seconds = time.monotonic() - self._search_time
        if depth is None or depth.consumers or seconds < self._pause_seconds:
            return 0
        before, self._others_letters = self._others_letters, depth.ready - self._count_own_letters()
        # A purge can hide growth, hence the search once in a while.
        if not depth.ready or (self._others_letters <= before and seconds < _SEARCH_ANYWAY_SECONDS):
            return 0
        began, scan, count = time.monotonic(), LetterScan(self._session), 0
        await scan.check_can_keep()
        async with contextlib.aclosing(scan.pages(_is_rescued, None)) as pages:
            async for page in pages:
                count += (await scan.replay(page, partial(_sent_back, self._signer))).count(None)
        self._others_letters -= count
        self._search_time = time.monotonic()
        self._pause_seconds = (self._search_time - began) * _SEARCH_PAUSE_FACTOR
        return count


def _is_rescued(letter: DeadLetter) -> bool:
    return (
        letter.limit_reached is not None
        and letter.limit_reached.deliveries <= topology.DELIVERY_LIMIT
        and time.time() - letter.limit_reached.time < _MAX_RESCUED_AGE_SECONDS
        and (letter.origin or "").startswith("dueline.")
    )


def _sent_back(signer: Signer | None, letter: DeadLetter) -> Outgoing | None:
    """Returns the replay with its deliveries so far, so that Dueline's limit still ends a poisonous one."""
    message, delivery = replay_of(letter), letter.delivery
    # Only its own user may publish a user_id, so the node vouches for the one that the broker has kept.
    user = user_identity(delivery.user_id)
    sender = {topology.SENDER_HEADER: signer.sign(user, delivery.body)} if signer and user else {}
    return message and replace(
        message,
        headers={
            **sender,
            **(message.headers or {}),
            DELIVERIES_HEADER: letter.limit_reached.deliveries if letter.limit_reached else 0,
        },
        correlation_id=delivery.correlation_id,
        reply_to=delivery.reply_to,
        # It was at the head of its queue, and should not wait behind a backfill.
        priority=topology.REGULAR_PRIORITY if delivery.type == "start" else None,
    )
