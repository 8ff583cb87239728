"""Encodes and decodes the few AMQP 0-9-1 frames that are sent or received for each message.

The client library takes several times the CPU (benchmarks/amqp_frames.py), and cannot read some properties
that the broker lets through.
"""

import struct
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

import pamqp.decode

from ..transport import Outgoing

METHOD, HEADER, BODY = 1, 2, 3
# A frame is its type, channel and payload size, then the payload, then an end mark.
FRAME_START = struct.Struct(">BHI")
FRAME_OVERHEAD = FRAME_START.size + 1
HEARTBEAT_FRAME = b"\x08\x00\x00\x00\x00\x00\x00\xce"

# A method's payload begins with its class and its number.
CONNECTION_CLOSE = b"\x00\x0a\x00\x32"
CHANNEL_OPEN = b"\x00\x14\x00\x0a"
CHANNEL_OPEN_OK = b"\x00\x14\x00\x0b"
CHANNEL_CLOSE = b"\x00\x14\x00\x28"
CANCEL = b"\x00\x3c\x00\x1e"
PUBLISH = b"\x00\x3c\x00\x28"
RETURN = b"\x00\x3c\x00\x32"
DELIVER = b"\x00\x3c\x00\x3c"
GET = b"\x00\x3c\x00\x46"
GET_OK = b"\x00\x3c\x00\x47"
GET_EMPTY = b"\x00\x3c\x00\x48"
ACK = b"\x00\x3c\x00\x50"
NACK = b"\x00\x3c\x00\x78"
CONFIRM_SELECT = b"\x00\x55\x00\x0a"

_END = b"\xce"
_BASIC_CLASS = 60
_PERSISTENT = b"\x02"
_ACK_FRAME = struct.Struct(">BHI4sQ?c")
# The frame's start, then class, weight, body size and property flags.
_HEADER_FRAME_START = struct.Struct(">BHIHHQH")
_HEADER_FIELDS_BYTES = _HEADER_FRAME_START.size - FRAME_START.size
_CONFIRM = struct.Struct(">4xQB")
_UINT32 = struct.Struct(">I")
_INT64 = struct.Struct(">q")
_UINT64 = struct.Struct(">Q")
_LENGTHS = [bytes([length]) for length in range(256)]

# Properties are present as their flags say, in this order.
_CONTENT_TYPE = 0x8000
_CONTENT_ENCODING = 0x4000
_HEADERS = 0x2000
_DELIVERY_MODE = 0x1000
_PRIORITY = 0x0800
_CORRELATION_ID = 0x0400
_REPLY_TO = 0x0200
_EXPIRATION = 0x0100
_MESSAGE_ID = 0x0080
_TIMESTAMP = 0x0040
_TYPE = 0x0020
_USER_ID = 0x0010

# The year 10000 in milliseconds, the finest unit that AMQP clients can read.
_MAX_TIMESTAMP = 253_402_300_800_000


class Properties(NamedTuple):
    """The last fields of a `Delivery`, in the same order."""

    content_type: str | None
    type: str | None
    correlation_id: str | None
    reply_to: str | None
    headers: Mapping[str, object] | None
    damage: str | None
    message_id: str | None
    user_id: str | None


class PublishEncoder:
    def __init__(self, channel: int, max_frame_bytes: int) -> None:
        self._channel = channel
        self._max_payload_bytes = max_frame_bytes - FRAME_OVERHEAD
        # A batch mostly goes to one place, so the last method frame is kept.
        self._route: tuple[str, str, bool] | None = None
        self._method_frame = b""

    def encode(self, message: Outgoing) -> bytes:
        """Returns all the frames of one publish. Raises ValueError if AMQP cannot carry it."""
        try:
            route = (message.exchange, message.routing_key, message.mandatory)
            if route != self._route:
                arguments = _short(message.exchange) + _short(message.routing_key) + _LENGTHS[route[2]]
                self._method_frame = _frame(METHOD, self._channel, PUBLISH + b"\x00\x00" + arguments)
                self._route = route
            flags, properties = _encode_properties(message)
        except (IndexError, struct.error) as error:
            raise ValueError("a name or a property is out of range") from error
        body, limit = message.body, self._max_payload_bytes
        header_bytes = _HEADER_FIELDS_BYTES + len(properties)
        if header_bytes > limit:
            raise ValueError("the properties do not fit in a frame")
        header = _HEADER_FRAME_START.pack(
            HEADER, self._channel, header_bytes, _BASIC_CLASS, 0, len(body), flags
        )
        if 0 < len(body) <= limit:
            body_start = FRAME_START.pack(BODY, self._channel, len(body))
            return b"".join((self._method_frame, header, properties, _END, body_start, body, _END))
        pieces = [_frame(BODY, self._channel, body[at : at + limit]) for at in range(0, len(body), limit)]
        return b"".join((self._method_frame, header, properties, _END, *pieces))


def encode_ack(channel: int, tag: int, multiple: bool) -> bytes:
    return _ACK_FRAME.pack(METHOD, channel, _ACK_FRAME.size - FRAME_OVERHEAD, ACK, tag, multiple, _END)


def encode_get(channel: int, queue: str) -> bytes:
    return _frame(METHOD, channel, GET + b"\x00\x00" + _short(queue) + b"\x00")


def encode_confirm_channel(channel: int) -> bytes:
    """Returns the frames that open a channel and enable its confirms without asking for an answer."""
    return _frame(METHOD, channel, CHANNEL_OPEN + b"\x00") + _frame(METHOD, channel, CONFIRM_SELECT + b"\x01")


def _frame(kind: int, channel: int, payload: bytes) -> bytes:
    return FRAME_START.pack(kind, channel, len(payload)) + payload + _END


def _short(text: str) -> bytes:
    encoded = text.encode()
    return _LENGTHS[len(encoded)] + encoded


# For the few texts that are in every message.
_name = lru_cache(maxsize=256)(_short)


def _encode_properties(message: Outgoing) -> tuple[int, bytes]:
    flags, encoded = _DELIVERY_MODE, b""
    if message.content_type is not None:
        flags |= _CONTENT_TYPE
        encoded = _name(message.content_type)
    if message.headers:
        flags |= _HEADERS
        encoded += _encode_table(message.headers)
    encoded += _PERSISTENT
    if message.priority is not None:
        flags |= _PRIORITY
        encoded += bytes([message.priority])
    if message.correlation_id is not None:
        flags |= _CORRELATION_ID
        encoded += _short(message.correlation_id)
    if message.reply_to is not None:
        flags |= _REPLY_TO
        encoded += _short(message.reply_to)
    if message.message_id is not None:
        flags |= _MESSAGE_ID
        encoded += _short(message.message_id)
    if message.type is not None:
        flags |= _TYPE
        encoded += _name(message.type)
    if message.user_id is not None:
        flags |= _USER_ID
        encoded += _name(message.user_id)
    return flags, encoded


def _encode_table(table: Mapping[str, str | int]) -> bytes:
    parts: list[bytes] = []
    for key, value in table.items():
        if isinstance(value, str):
            text = value.encode()
            parts += (_name(key), b"S", _UINT32.pack(len(text)), text)
        elif isinstance(value, bool):
            parts += (_name(key), b"t", _LENGTHS[value])
        else:
            parts += (_name(key), b"l", _INT64.pack(value))
    encoded = b"".join(parts)
    return _UINT32.pack(len(encoded)) + encoded


def decode_confirm(method: bytes) -> tuple[int, bool]:
    """Returns the sequence number of an ack or a nack, and whether it covers all before it."""
    number, bits = _CONFIRM.unpack_from(method)
    return number, bool(bits & 1)


def decode_close(method: bytes) -> tuple[int, str]:
    """Returns the code and the text of a close. The broker may cut the text short within a character."""
    return int.from_bytes(method[4:6]), method[7 : 7 + method[6]].decode(errors="replace")


def decode_deliver(method: bytes) -> tuple[int, str | None]:
    """Returns the delivery tag, and what is wrong with the routing key."""
    at = 5 + method[4]
    tag: int = _UINT64.unpack_from(method, at)[0]
    at += 9
    at += 1 + method[at]
    try:
        method[at + 1 :].decode()
    except UnicodeDecodeError:
        return tag, "the routing key is not UTF-8"
    return tag, None


def decode_get_ok(method: bytes) -> tuple[int, int]:
    """Returns the delivery tag, and how many messages are left in the queue."""
    return _UINT64.unpack_from(method, 4)[0], int.from_bytes(method[-4:])


def decode_return(method: bytes) -> tuple[str, str]:
    """Returns the exchange and the routing key of a returned message."""
    exchange_at = 7 + method[6]
    key_at = exchange_at + 1 + method[exchange_at]
    return method[exchange_at + 1 : key_at].decode(), method[key_at + 1 :].decode()


def decode_header(header: bytes) -> tuple[int, bytes]:
    """Returns the size of the body, and the properties as bytes."""
    return int.from_bytes(header[4:12]), header[12:]


def decode_properties(encoded: bytes) -> Properties:
    """Reads the properties, and never raises. What cannot be read is left out and named in `damage`."""
    content_type = kind = message_id = correlation_id = reply_to = headers = user_id = None
    problems: list[str] = []
    flags, at = int.from_bytes(encoded[:2]), 2
    try:
        if flags & _CONTENT_TYPE:
            content_type, at = _read_short(encoded, at, "content_type", problems)
        if flags & _CONTENT_ENCODING:
            at += 1 + encoded[at]
        if flags & _HEADERS:
            headers, at = _read_table(encoded, at, problems)
        if flags & _DELIVERY_MODE:
            at += 1
        if flags & _PRIORITY:
            at += 1
        if flags & _CORRELATION_ID:
            correlation_id, at = _read_short(encoded, at, "correlation_id", problems)
        if flags & _REPLY_TO:
            reply_to, at = _read_short(encoded, at, "reply_to", problems)
        if flags & _EXPIRATION:
            at += 1 + encoded[at]
        if flags & _MESSAGE_ID:
            message_id, at = _read_short(encoded, at, "message_id", problems)
        if flags & _TIMESTAMP:
            if _UINT64.unpack_from(encoded, at)[0] >= _MAX_TIMESTAMP:
                problems.append("timestamp is out of range; expected Unix seconds")
            at += 8
        if flags & _TYPE:
            kind, at = _read_short(encoded, at, "type", problems)
        if flags & _USER_ID:
            user_id, at = _read_short(encoded, at, "user_id", [])  # one that is not UTF-8 names nobody
    except (IndexError, struct.error):
        problems.append("the properties are cut short")
    damage = "; ".join(problems) or None
    return Properties(content_type, kind, correlation_id, reply_to, headers, damage, message_id, user_id)


def _read_short(encoded: bytes, at: int, name: str, problems: list[str]) -> tuple[str | None, int]:
    end = at + 1 + encoded[at]
    try:
        return encoded[at + 1 : end].decode(), end
    except UnicodeDecodeError:
        problems.append(f"{name} is not UTF-8")
        return None, end


def _read_table(encoded: bytes, at: int, problems: list[str]) -> tuple[Mapping[str, object] | None, int]:
    end = at + 4 + _UINT32.unpack_from(encoded, at)[0]
    try:
        return _read_texts(encoded, at + 4, end) or pamqp.decode.field_table(encoded[at:end])[1], end
    except UnicodeDecodeError:
        problems.append("a key of the headers is not UTF-8")
    except (ValueError, ArithmeticError, OSError, RecursionError):
        problems.append("the headers hold a value that is out of range or nested too deeply")
    return None, end


def _read_texts(encoded: bytes, at: int, end: int) -> dict[str, object] | None:
    """Returns a table that holds only ASCII text, as a start's does, or None for any other."""
    table: dict[str, object] = {}
    text = encoded.decode("latin-1")
    while at < end <= len(text):
        kind_at = at + 1 + encoded[at]
        if text[kind_at : kind_at + 3] != "S\0\0" or kind_at + 5 > end:
            return None
        value_end = kind_at + 5 + (encoded[kind_at + 3] << 8) + encoded[kind_at + 4]
        key, value = text[at + 1 : kind_at], text[kind_at + 5 : value_end]
        if not (key.isascii() and value.isascii()):
            return None
        table[key], at = value, value_end
    return table if at == end else None
