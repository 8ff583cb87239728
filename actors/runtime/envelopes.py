"""Builds and opens the batches that actors send each other, and builds dead letters."""

from collections.abc import Iterable, Iterator, Sequence

import structlog
from msgspec.structs import replace

from ...broker import topology
from ...broker.dead_letters import sender_header
from ...broker.transport import Delivery, Outgoing
from ...messages.codec import CONTENT_TYPES
from ...messages.errors import Refusal
from ...messages.identities import Signer
from ...messages.internal import BATCH_TYPE, Batch, FollowRerun, Item, Published, decode_batch, encode_batch
from ...messages.names import shard_of
from ..metrics import Metrics

log = structlog.get_logger()

_MAX_BATCH_ITEMS = 500
_MAX_BATCH_BYTES = 1024 * 1024
_MAX_ERROR_CHARACTERS = 2_000


def batch(queue: str, shard: int, items: Sequence[Item], *, mandatory: bool = True) -> Outgoing:
    body = encode_batch(shard, items)
    return Outgoing(topology.DIRECT, queue, body, CONTENT_TYPES["msgpack"], BATCH_TYPE, mandatory=mandatory)


def batches(queue: str, shard: int, items: Sequence[Item], *, mandatory: bool = True) -> Iterator[Outgoing]:
    """Yields the items in order, in as few messages as keep each one small."""
    for first in range(0, len(items), _MAX_BATCH_ITEMS):
        part = items[first : first + _MAX_BATCH_ITEMS]
        message = batch(queue, shard, part, mandatory=mandatory)
        if len(message.body) <= _MAX_BATCH_BYTES or len(part) == 1:
            yield message
        else:
            for half in (part[: len(part) // 2], part[len(part) // 2 :]):
                yield from batches(queue, shard, half, mandatory=mandatory)


def to_invoker(shard: int, items: Sequence[Item]) -> Iterator[Outgoing]:
    return batches(topology.shard_queue("invoker", shard), shard, items)


def to_owners(items: Iterable[Published | FollowRerun], shard_count: int) -> Iterator[Outgoing]:
    """Yields the batches that take each item to the invoker of its schedule."""
    by_shard: dict[int, list[Item]] = {}
    for item in items:
        by_shard.setdefault(shard_of(item.key, shard_count), []).append(item)
    for shard, its_items in by_shard.items():
        yield from to_invoker(shard, its_items)


def dead_letter(body: bytes, content_type: str | None, origin: str, error: str, metrics: Metrics) -> Outgoing:
    """Logs, counts and returns a dead letter. Its properties are fresh, as the original's may be at fault."""
    error = error[:_MAX_ERROR_CHARACTERS].encode(errors="replace").decode()
    log.warning("dead_letter", origin=origin, error=error)
    metrics.dead_letters.inc()
    headers = {topology.ERROR_HEADER: error, topology.ORIGIN_HEADER: origin}
    return Outgoing(topology.DIRECT, topology.DEAD_QUEUE, body, content_type, headers=headers)


def from_sender(letter: Outgoing, identity: str | None, signer: Signer) -> Outgoing:
    """Returns a dead letter that names its sender, whose roles a replay is checked against."""
    if identity is None:
        return letter
    return replace(
        letter, headers={**(letter.headers or {}), topology.SENDER_HEADER: signer.sign(identity, letter.body)}
    )


def dead_delivery(delivery: Delivery, error: str, metrics: Metrics) -> Outgoing:
    origin = topology.EXCHANGE_OF_QUEUE.get(delivery.queue, delivery.queue)
    letter = dead_letter(delivery.body, delivery.content_type, origin, error, metrics)
    letter = replace(letter, headers={**(letter.headers or {}), **sender_header(delivery)})
    # Replayed without its type, a batch would be read as an outsider's message.
    return replace(letter, type=BATCH_TYPE) if delivery.type == BATCH_TYPE else letter


def open_batch(delivery: Delivery, dead: list[Outgoing], metrics: Metrics) -> Batch | None:
    """Returns the batch in a delivery. For anything else it adds a dead letter to `dead` and returns None."""
    try:
        return decode_batch(delivery.body)
    except Refusal as refusal:
        dead.append(dead_delivery(delivery, str(refusal), metrics))
        return None
