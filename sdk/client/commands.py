"""Turns a client's calls into encoded commands, and their replies into results, pages or errors."""

import asyncio
import contextlib
import math
import uuid
from collections.abc import AsyncIterator, Mapping, Sequence
from datetime import date, timedelta
from typing import Any, TypedDict, TypeVar

import msgspec

from ...messages.codec import encode
from ...messages.errors import Refusal
from ...messages.limits import MAX_BODY_BYTES, MAX_VALUE_BYTES
from ...messages.replies import Page
from ...messages.values import pack_value
from ..batches import MAX_ITEM_BYTES, MAX_ITEMS
from ..errors import DuelineError, error_for
from .replies import read_result
from .retries import Requester

Item = TypeVar("Item")

_LISTS_AT_ONCE = 4
_OF_NO_NAMESPACE = ("create_token", "grant_user")
_PLAIN_TYPES = (str, int, float, bool)

# A datetime, a date, RFC 3339 text or Unix seconds.
TimeLike = date | str | float


class ChangeOptions(TypedDict, total=False):
    """What every command that changes something takes. Without a `request_id`, each call makes its own."""

    namespace: str | None
    request_id: str | None


class Filters(TypedDict, total=False):
    """What every listing takes. The namespace "*" covers all, and `limit` is the size of a page."""

    namespace: str | None
    schedule: str | None
    labels: Mapping[str, str] | None
    state: str | list[str] | None
    since: TimeLike | None
    until: TimeLike | None
    limit: int | None


class HistoryFilters(TypedDict, total=False):
    """What `list_history` takes. `kind` is "schedule", "pool", "window" or "access"."""

    namespace: str | None
    schedule: str | None
    labels: Mapping[str, str] | None
    by: str | None
    kind: str | None
    since: TimeLike | None
    until: TimeLike | None
    limit: int | None


class Sender:
    """Adds what all of a client's commands share: the namespace and a request id."""

    def __init__(self, requester: Requester, namespace: str) -> None:
        self._requester = requester
        self._namespace = namespace

    async def change(self, kind: str, options: ChangeOptions, **fields: object) -> Any:
        _check_keywords(kind, options, ChangeOptions.__optional_keys__)
        request_id = options.get("request_id") or uuid.uuid4().hex
        return await self.send({"type": kind, **fields, **options, "request_id": request_id})

    async def change_access(self, kind: str, **fields: object) -> None:
        await self.send({"type": kind, **fields, "request_id": uuid.uuid4().hex})

    async def page(
        self, kind: str, shape: type[Page[Item]], filters: Filters | HistoryFilters, page: str | None
    ) -> Page[Item]:
        known = HistoryFilters if kind == "list_history" else Filters
        _check_keywords(kind, filters, known.__optional_keys__)
        return read_result(await self.send({"type": kind, **filters, "page": page}), shape)

    async def items(
        self, kind: str, shape: type[Page[Item]], filters: Filters | HistoryFilters
    ) -> AsyncIterator[Item]:
        next_page = None
        while True:
            page = await self.page(kind, shape, filters, next_page)
            for item in page.items:
                yield item
            if (next_page := page.next_page) is None:
                return

    async def send(self, command: Mapping[str, Any]) -> Any:
        [result] = await self.send_all([command])
        if isinstance(result, DuelineError):
            raise result
        return result

    async def send_in_any_order(self, commands: Sequence[Mapping[str, Any]]) -> list[Any]:
        """Does as `send_all`, with several lists under way, so that the node never waits for the next."""
        size = max(MAX_ITEMS, math.ceil(len(commands) / _LISTS_AT_ONCE))
        shares = (commands[first : first + size] for first in range(0, len(commands), size))
        return [result for share in await asyncio.gather(*map(self.send_all, shares)) for result in share]

    async def send_all(self, commands: Sequence[Mapping[str, Any]]) -> list[Any]:
        """Returns each command's result or DuelineError, in order."""
        results: list[Any] = [None] * len(commands)
        bodies: dict[int, bytes] = {}
        for position, command in enumerate(commands):
            try:
                usual = None if command.get("type") in _OF_NO_NAMESPACE else self._namespace
                namespace = command.get("namespace") or usual
                bodies[position] = command_body({**command, "namespace": namespace})
            except Refusal as refusal:
                results[position] = error_for(refusal.code, str(refusal))
        replies = await self._requester.request(list(bodies.values()))
        for position, reply in zip(bodies, replies, strict=True):
            error, request_id = reply.error, commands[position].get("request_id")
            results[position] = error_for(error.code, error.message, request_id) if error else reply.result
        return results


def _check_keywords(kind: str, given: Mapping[str, object], known: frozenset[str]) -> None:
    """Raises TypeError for an unknown keyword, which a node would ignore without a word."""
    if unknown := given.keys() - known:
        raise TypeError(f"{kind}() got an unexpected keyword argument {min(unknown)!r}")


def command_body(fields: Mapping[str, object]) -> bytes:
    """Returns a command as msgpack. Raises Refusal, naming the key, for what the wire cannot carry."""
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
