"""Turns a client's arguments into a command, refusing here what the wire could not carry."""

from collections.abc import Mapping
from datetime import timedelta

import msgspec

from ..messages.codec import encode
from ..messages.errors import Refusal
from ..messages.limits import MAX_BODY_BYTES, MAX_VALUE_BYTES
from ..messages.values import pack_value
from .batches import MAX_ITEM_BYTES

_PLAIN_TYPES = frozenset((str, int, float, bool))
_NO_TABLE: dict[str, object] = {}


def command_body(fields: Mapping[str, object]) -> bytes:
    """Raises Refusal."""
    body = _plain_body(fields) or encode(_packed_fields(fields), "msgpack")
    if len(body) > MAX_ITEM_BYTES:
        raise Refusal(f"body: {len(body):,} bytes is over the limit of 4 MiB", code="too_large")
    return body


def _plain_body(fields: Mapping[str, object]) -> bytes | None:
    """None if any value needs converting or checking. Most commands hold only text and numbers."""
    definition = fields.get("definition", _NO_TABLE)
    if type(definition) is not dict or "input" in fields or "input" in definition:
        return None
    types = {type(value) for key, value in fields.items() if key != "definition"}
    if not _PLAIN_TYPES.issuperset((*types, *map(type, definition.values()))):
        return None
    try:
        body = encode(fields, "msgpack")
    except (TypeError, ValueError, OverflowError):
        return None
    return body if len(body) <= MAX_ITEM_BYTES else None


def _packed_fields(fields: Mapping[str, object]) -> dict[str, object]:
    # Field by field, so that an error names its key and an input's depth is counted from the input.
    return {key: _packed(key, value) for key, value in fields.items() if value is not None}


def _packed(key: str, value: object) -> object:
    if key == "definition" and isinstance(value, Mapping):
        return _packed_fields(value)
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
