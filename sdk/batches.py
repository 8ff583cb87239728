"""Packs many commands or events into few messages."""

from collections.abc import Iterator, Sequence

import msgspec

from ..messages.codec import CONTENT_TYPES, encode
from ..messages.limits import MAX_BODY_BYTES

CONTENT_TYPE = CONTENT_TYPES["msgpack"]
MAX_ITEM_BYTES = MAX_BODY_BYTES - 5  # a msgpack list's header takes up to five

# Well under the protocol's limit, so that one list does not keep a node from its other work.
MAX_ITEMS = 1_000


def batches(items: Sequence[bytes]) -> Iterator[range]:
    """Yields the positions of `items`, in ranges that each fit one body."""
    first = size = 0
    for position, item in enumerate(items):
        if position > first and (position - first == MAX_ITEMS or size + len(item) > MAX_ITEM_BYTES):
            yield range(first, position)
            first, size = position, 0
        size += len(item)
    if items:
        yield range(first, len(items))


def list_body(items: Sequence[bytes]) -> bytes:
    """Returns one body that lists items which are each msgpack already."""
    return encode([msgspec.Raw(item) for item in items], "msgpack")
