"""Reads which schedules a listing is about, and keeps the totals of such selections for reuse."""

from collections import Counter
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, Concatenate, ParamSpec, TypeVar

import msgspec
from starlette.requests import Request

from ..messages.commands import Selection
from ..messages.names import ALL_NAMESPACES, DEFAULT_NAMESPACE
from ..queries.dashboard import count_schedules
from ..queries.search import list_namespaces
from .site import Site, caller_of
from .store_reads import ReadCache

P = ParamSpec("P")
T = TypeVar("T")


class Selections:
    def __init__(self, site: Site) -> None:
        self._site = site
        self._answers = ReadCache[Any]()
        self._slow_answers = ReadCache[Any]()

    def notice_change(self) -> None:
        self._answers.forget()

    async def read(
        self, query: Callable[Concatenate[Any, P], T], *arguments: P.args, **options: P.kwargs
    ) -> T:
        """Does as `Site.read`, but reuses a costly answer until a button is pressed."""
        key = _key(query, arguments, options)
        answer: T = await self._answers.get(key, lambda: self._site.read(query, *arguments, **options))
        return answer

    async def read_totals(
        self, query: Callable[Concatenate[Any, P], T], *arguments: P.args, **options: P.kwargs
    ) -> T:
        """Does as `read`, for totals that no button changes."""
        key = _key(query, arguments, options)
        answer: T = await self._slow_answers.get(key, lambda: self._site.read(query, *arguments, **options))
        return answer

    async def read_long_totals(
        self, query: Callable[Concatenate[Any, P], T], *arguments: P.args, **options: P.kwargs
    ) -> T:
        """Does as `read_totals`, for those that may take minutes and must not hold up other pages."""
        read = partial(self._site.read_slowly, query, *arguments, **options)
        answer: T = await self._slow_answers.get(_key(query, arguments, options), read)
        return answer

    async def count(self, query: Selection, words: list[str]) -> Counter[str]:
        selection = Selection(namespace=query.namespace, namespaces=query.namespaces, labels=query.labels)
        return await self.read(count_schedules, selection, words)

    async def namespaces(self, request: Request) -> list[str]:
        """Returns the namespaces that the caller may pick from."""
        scope = caller_of(request).principal.scope("read")
        return await self.read_totals(list_namespaces) if scope is None else sorted(scope)

    async def place(self, request: Request) -> tuple[dict[str, object], list[str]]:
        """Returns the address's namespace, in any case, and schedule, with the namespaces to pick from."""
        given, choices = request.query_params, await self.namespaces(request)
        schedule = given.get("schedule", "")
        typed = given.get("namespace", "").strip() or (DEFAULT_NAMESPACE if schedule else ALL_NAMESPACES)
        alike = (each for each in choices if each.lower() == typed.lower())
        return {"namespace": typed if typed in choices else next(alike, typed), "schedule": schedule}, choices


def _key(query: Hashable, *arguments: object) -> Hashable:
    return query, msgspec.msgpack.encode(arguments)
