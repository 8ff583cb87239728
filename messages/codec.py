"""Encodes and decodes the bodies that outsiders send and receive: msgpack or JSON."""

import json
from typing import Any, Literal, NoReturn

import msgpack
import msgspec

from .errors import Refusal, quoted
from .limits import MAX_BODY_BYTES, MAX_LIST_ITEMS, MAX_NESTING

Encoding = Literal["msgpack", "json"]

CONTENT_TYPES: dict[Encoding, str] = {"msgpack": "application/msgpack", "json": "application/json"}

_ENCODINGS: dict[str, Encoding] = {
    "application/msgpack": "msgpack",
    "application/x-msgpack": "msgpack",
    "application/vnd.msgpack": "msgpack",
    "application/json": "json",
    "text/plain": "json",
    "": "json",
}


def encoding_of(content_type: str | None) -> Encoding:
    media_type = (content_type or "").partition(";")[0].strip().lower()
    if media_type not in _ENCODINGS:
        raise Refusal(
            f"content type: expected application/msgpack or application/json, got {quoted(content_type)}"
        )
    return _ENCODINGS[media_type]


def encode(message: object, encoding: Encoding) -> bytes:
    """Encodes a message. Datetimes become timestamps in msgpack and RFC 3339 in JSON."""
    return msgspec.msgpack.encode(message) if encoding == "msgpack" else msgspec.json.encode(message)


def decode(body: bytes, encoding: Encoding) -> Any:
    """Reads a body that Dueline wrote."""
    return msgspec.msgpack.decode(body) if encoding == "msgpack" else msgspec.json.decode(body)


def decode_request(body: bytes, encoding: Encoding, max_bytes: int = MAX_BODY_BYTES) -> Any:
    """Decodes an outsider's body. A fault within one item of a list is left for that item's own check."""
    if len(body) > max_bytes:
        raise Refusal(f"body: {len(body):,} bytes is over the limit of 4 MiB", code="too_large")
    try:
        if encoding == "msgpack":
            decoded = msgpack.unpackb(body, strict_map_key=False, unicode_errors="surrogateescape")
        else:
            decoded = json.loads(_json_text(body), parse_constant=_refuse_constant)
    except (RecursionError, msgpack.StackError):
        raise Refusal(f"body: is nested deeper than the limit of {MAX_NESTING}", code="too_large") from None
    except (ValueError, TypeError, msgpack.UnpackException) as error:
        name = "msgpack" if encoding == "msgpack" else "JSON (msgpack needs its content type)"
        raise Refusal(f"body: is not valid {name}: {str(error) or type(error).__name__}") from None
    if isinstance(decoded, list) and len(decoded) > MAX_LIST_ITEMS:
        raise Refusal(
            f"body: {len(decoded):,} items is over the limit of {MAX_LIST_ITEMS:,}", code="too_large"
        )
    return decoded


def encode_again(item: object, encoding: Encoding) -> bytes:
    """Returns one item from `decode_request` as a body of its own, whatever is wrong with it."""
    if encoding == "json":
        return json.dumps(item).encode()
    packed: bytes = msgpack.packb(item, unicode_errors="surrogateescape")
    return packed


def _json_text(body: bytes) -> str:
    """Decodes a body. Bytes that are not UTF-8 become lone surrogates, which spoil only their own field."""
    encoding = json.detect_encoding(body)
    return body.decode(encoding, "surrogateescape" if encoding.startswith("utf-8") else "surrogatepass")


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON number")
