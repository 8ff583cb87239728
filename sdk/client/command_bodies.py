"""Turns a client's arguments into a command, refusing here what the wire could not carry."""

import contextlib
from collections.abc import Mapping
from datetime import timedelta

import msgspec

from ...messages.codec import encode
from ...messages.errors import Refusal
from ...messages.limits import MAX_BODY_BYTES, MAX_VALUE_BYTES
from ...messages.values import pack_value
from ..batches import MAX_ITEM_BYTES

_PLAIN_TYPES = (str, int, float, bool)


def command_body(fields: Mapping[str, object]) -> bytes:
    """Raises Refusal."""
    with contextlib.suppress(ValueError, OverflowError):
        body = encode(_packed_fields(fields, unchecked=_PLAIN_TYPES), "msgpack")
        if len(body) <= MAX_ITEM_BYTES:
            return body
    # Something is wrong. Checking each field finds the key to blame.
    body = encode(_packed_fields(fields, unchecked=()), "msgpack")
    if len(body) > MAX_ITEM_BYTES:
        raise Refusal(f"body: {len(body):,} bytes is over the limit of 4 MiB", code="too_large")
    return body


def _packed_fields(fields: Mapping[str, object], unchecked: tuple[type, ...]) -> dict[str, object]:
    # Field by field, so that an error names its key and an input's depth is counted from the input.
    return {
        key: value if type(value) in unchecked and key != "input" else _packed(key, value, unchecked)
        for key, value in fields.items()
        if value is not None
    }


def _packed(key: str, value: object, unchecked: tuple[type, ...]) -> object:
    if key == "definition" and isinstance(value, Mapping):
        return _packed_fields(value, unchecked)
    if key == "input":
        return msgspec.Raw(pack_value(value, key, MAX_VALUE_BYTES) or b"")
    return msgspec.Raw(pack_value(_plain(value), key, MAX_BODY_BYTES) or b"")


def _plain(value: object) -> object:
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, Mapping):
        return {
            key: item.total_seconds() if isinstance(item, timedelta) else item for key, item in value.items()
        }
    return value
