"""What a message in `dueline.dead` says of itself, and the messages that are made from it."""

import hashlib
from collections.abc import Mapping
from datetime import datetime
from typing import NamedTuple

from ..messages.internal import BATCH_TYPE
from . import topology
from .transport import Delivery, Outgoing

ID_CHARACTERS = 12
# How often a message was delivered before it was last published.
DELIVERIES_HEADER = "x-dueline-deliveries"

_LIMIT_TIME_HEADER = "x-dueline-limit-time"
# For a letter that does not say how often it was delivered. It is RabbitMQ's default limit.
_ASSUMED_DELIVERIES = 20
# A message's properties must fit in one frame.
_MAX_COPIED_HEADER_CHARACTERS = 16_000
_QUEUE_OF_EXCHANGE = {exchange: queue for queue, exchange in topology.EXCHANGE_OF_QUEUE.items()}
_BROKER_REASONS = {
    "rejected": "a consumer rejected it",
    "delivery_limit": "it was delivered too many times",
    "expired": "it expired in its queue",
    "maxlen": "its queue was full",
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


def read_letter(delivery: Delivery) -> DeadLetter:
    headers = delivery.headers or {}
    origin, error = _origin_and_error(headers)
    digest = hashlib.sha256(f"{origin}\n".encode() + delivery.body).hexdigest()
    error = error or delivery.damage or "no cause is recorded"
    return DeadLetter(digest[:ID_CHARACTERS], origin, error, delivery, _limit_reached(headers))


def copy_of(letter: DeadLetter) -> Outgoing:
    """Returns a message for `dueline.dead` that reads as the same letter."""
    delivery = letter.delivery
    headers = _plain_headers(delivery)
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
    """
    if letter.origin is None or letter.origin == topology.DEAD_QUEUE:
        return None
    queue, delivery = _QUEUE_OF_EXCHANGE.get(letter.origin, letter.origin), letter.delivery
    headers = {name: value for name, value in _plain_headers(delivery).items() if not name.startswith("x-")}
    return Outgoing(
        topology.DIRECT,
        queue,
        delivery.body,
        delivery.content_type,
        BATCH_TYPE if topology.carries_only_batches(queue) else delivery.type,
        message_id=_text(headers.get("run_id")) if delivery.type == "start" else None,
        headers=headers,
    )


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
    # The broker's word comes first. What it moves here keeps its sender's headers, so a worker could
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
