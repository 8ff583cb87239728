"""Packs users' own data: inputs, results and progress. Dueline carries them, and never looks inside."""

from datetime import date, datetime, time
from typing import Any

import msgpack

from .errors import Refusal, quoted
from .instants import LATEST_INSTANT, parse_instant
from .limits import MAX_NESTING, MAX_VALUE_BYTES


def pack_value(value: object, key: str, max_bytes: int = MAX_VALUE_BYTES) -> bytes | None:
    """Packs a value that both msgpack and JSON can carry, or says why it is not one."""
    if value is None:
        return None
    try:
        packed: bytes = msgpack.packb(_portable(value, key, depth=1), datetime=True)
    except UnicodeEncodeError:
        raise Refusal(f"{key}: holds text that is not valid Unicode") from None
    if len(packed) > max_bytes:
        raise Refusal(
            f"{key}: {len(packed):,} bytes is over the limit of {max_bytes // 1024} KiB", code="too_large"
        )
    return packed


def unpack_value(packed: bytes | None) -> Any:
    return None if packed is None else msgpack.unpackb(packed, timestamp=3)


def _portable(value: object, key: str, depth: int) -> object:
    if value is None or isinstance(value, str | float | bytes):
        return value
    if isinstance(value, int):
        if not -(2**63) <= value < 2**64:
            raise Refusal(f"{key}: holds an integer of more than 64 bits; send it as text")
        return value
    if isinstance(value, dict | list | tuple) and not isinstance(value, msgpack.ExtType):
        if depth > MAX_NESTING:
            raise Refusal(f"{key}: is nested deeper than the limit of {MAX_NESTING}", code="too_large")
        if isinstance(value, dict):
            return {_text_key(name, key): _portable(item, key, depth + 1) for name, item in value.items()}
        return [_portable(item, key, depth + 1) for item in value]
    if isinstance(value, msgpack.Timestamp):
        try:
            parse_instant(value)
        except Refusal:
            raise Refusal(f"{key}: holds a timestamp outside the years 1970 to 9999") from None
        return value
    if isinstance(value, datetime) and value.tzinfo and 0 <= value.timestamp() <= LATEST_INSTANT:
        return value
    if isinstance(value, date | time):
        return value.isoformat()
    raise Refusal(f"{key}: holds a {type(value).__name__}, which neither JSON nor msgpack can carry")


def _text_key(name: object, key: str) -> str:
    if not isinstance(name, str):
        raise Refusal(f"{key}: the keys of a map must be text, got {quoted(name)}")
    return name
