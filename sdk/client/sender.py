"""What all of a client's commands share: the namespace, request ids, pages and errors."""

import asyncio
import math
import uuid
from collections.abc import AsyncIterator, Mapping, Sequence
from datetime import date
from typing import Any, TypedDict, TypeVar

from ...messages.errors import Refusal
from ...messages.replies import Page
from ..batches import MAX_ITEMS
from ..errors import DuelineError, error_for
from .command_bodies import command_body
from .replies import read_result
from .requester import Requester

Item = TypeVar("Item")

_LISTS_AT_ONCE = 4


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


class Sender:
    def __init__(self, requester: Requester, namespace: str) -> None:
        self._requester = requester
        self._namespace = namespace

    async def close(self) -> None:
        await self._requester.close()

    async def change(self, kind: str, options: ChangeOptions, **fields: object) -> Any:
        if unknown := options.keys() - ChangeOptions.__optional_keys__:
            raise TypeError(f"{kind}() got an unexpected keyword argument {min(unknown)!r}")
        request_id = options.get("request_id") or uuid.uuid4().hex
        return await self.send({"type": kind, **fields, **options, "request_id": request_id})

    async def page(
        self, kind: str, shape: type[Page[Item]], filters: Filters, page: str | None
    ) -> Page[Item]:
        # A node ignores a field that it does not know, and would answer with everything.
        if unknown := filters.keys() - Filters.__optional_keys__:
            raise TypeError(f"{kind}() got an unexpected keyword argument {min(unknown)!r}")
        return read_result(await self.send({"type": kind, **filters, "page": page}), shape)

    async def items(self, kind: str, shape: type[Page[Item]], filters: Filters) -> AsyncIterator[Item]:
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
        """As `send_all`, with several lists under way, so that the node never waits for the next."""
        size = max(MAX_ITEMS, math.ceil(len(commands) / _LISTS_AT_ONCE))
        shares = (commands[first : first + size] for first in range(0, len(commands), size))
        return [result for share in await asyncio.gather(*map(self.send_all, shares)) for result in share]

    async def send_all(self, commands: Sequence[Mapping[str, Any]]) -> list[Any]:
        """For each command, its result or its DuelineError."""
        results: list[Any] = [None] * len(commands)
        bodies: dict[int, bytes] = {}
        for position, command in enumerate(commands):
            try:
                namespace = command.get("namespace") or self._namespace
                bodies[position] = command_body({**command, "namespace": namespace})
            except Refusal as refusal:
                results[position] = error_for(refusal.code, str(refusal))
        replies = await self._requester.request(list(bodies.values()))
        for position, reply in zip(bodies, replies, strict=True):
            error, request_id = reply.error, commands[position].get("request_id")
            results[position] = error_for(error.code, error.message, request_id) if error else reply.result
        return results
