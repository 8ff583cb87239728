"""A dead letter's body, in a form that can be shown. It may be anything at all."""

import base64
import json
import math
from typing import Literal

import msgpack

from ...messages.codec import decode_request, encoding_of
from ...messages.dead_letters import Letter
from ...messages.errors import Refusal
from ...messages.instants import format_instant
from ...messages.limits import MAX_NESTING

BodyFormat = Literal["json", "msgpack", "text", "base64"]


def readable_body(letter: Letter) -> tuple[BodyFormat, object]:
    """Decoded if it can be; else its text; else its bytes. The value always suits JSON."""
    try:
        encoding = encoding_of(letter.content_type)
        return encoding, _plain(decode_request(letter.body, encoding), 2 * MAX_NESTING)
    except (Refusal, ValueError, OverflowError):
        pass
    try:
        return "text", letter.body.decode()
    except UnicodeDecodeError:
        return "base64", base64.b64encode(letter.body).decode()


def _plain(value: object, depth_left: int) -> object:
    if not depth_left:
        raise ValueError("nested too deeply")
    if isinstance(value, dict):
        return {_key(_plain(k, depth_left - 1)): _plain(v, depth_left - 1) for k, v in value.items()}
    if isinstance(value, list):
        return [_plain(item, depth_left - 1) for item in value]
    if isinstance(value, str):
        return value.encode(errors="backslashreplace").decode()
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, msgpack.Timestamp):
        return format_instant(value.to_unix())
    if value is None or isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    return repr(value)


def _key(key: object) -> str:
    return key if isinstance(key, str) else json.dumps(key)
