"""Reads replies, and turns their results into the SDK's records, even those from a newer node."""

from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin

import msgspec

from ...messages.codec import decode
from ...messages.errors import Refusal

Shape = TypeVar("Shape")


class ReplyError(msgspec.Struct, frozen=True):
    code: str
    message: str


class Reply(msgspec.Struct, frozen=True):
    result: Any = None
    error: ReplyError | None = None

    @property
    def is_final(self) -> bool:
        return self.error is None or self.error.code != "unavailable"


def read_replies(body: bytes) -> list[Reply] | Reply:
    """Returns the reply in a msgpack body, or the replies to a list. Raises ValueError."""
    try:
        replies: list[Reply] | Reply = msgspec.convert(decode(body, "msgpack"), list[Reply] | Reply)
    except (Refusal, msgspec.DecodeError, RecursionError, OverflowError, TypeError) as error:
        raise ValueError(str(error)) from None
    return replies


def read_result(result: object, shape: type[Shape]) -> Shape:
    """Converts a result as `msgspec.convert` does, but keeps an unknown state, reason or other word as text.

    The records' types list this release's words, since its schemas are made from them. So a result that
    they refuse is taken apart until the word is found. Any other fault still raises.
    """
    try:
        return msgspec.convert(result, shape)
    except msgspec.ValidationError:
        read: Shape | None = _read_parts(result, shape)
        if read is None:
            raise
        return read


def _read_parts(value: object, shape: Any) -> Any:
    """Converts a value part by part, or returns None if it does not have the shape's outline."""
    kind, arguments = get_origin(shape) or shape, get_args(shape)
    if kind is Literal and isinstance(value, str):
        return value
    if kind in (Union, UnionType):
        parts = (_read_parts(value, each) for each in arguments if each is not NoneType)
        return next((part for part in parts if part is not None), None)
    if kind is list and isinstance(value, list):
        return [read_result(item, arguments[0]) for item in value]
    if kind is dict and isinstance(value, dict):
        return {
            read_result(key, arguments[0]): read_result(item, arguments[1]) for key, item in value.items()
        }
    if isinstance(kind, type) and issubclass(kind, msgspec.Struct) and isinstance(value, dict):
        given = [field for field in _fields(shape) if field.required or field.encode_name in value]
        if all(field.encode_name in value for field in given):
            return kind(**{field.name: read_result(value[field.encode_name], field.type) for field in given})
    return None


_fields = cache(msgspec.structs.fields)
