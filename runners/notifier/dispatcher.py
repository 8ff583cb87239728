"""Chooses the targets of a notice, and hands each page to its target's sender."""

import asyncio
import itertools
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

import structlog

from ...rules.paging.pages import Page
from ...rules.paging.routes import DEFAULT_ROUTE, choose_routes, targets_of
from .routing import Routing
from .target_sender import TargetSender

log = structlog.get_logger()


class PageCounts(NamedTuple):
    waiting: int
    delivered: int
    failed_tries: int


class Dispatcher:
    """Keeps a backlog and a sender for each target, so that no target waits for another."""

    def __init__(self, routing: Routing) -> None:
        self._routes = routing.routes
        self._senders = {name: TargetSender(target) for name, target in routing.targets.items()}
        self._default_targets = targets_of([route for route in self._routes if route.name == DEFAULT_ROUTE])
        self._labels = {name: target.label for name, target in routing.targets.items()}
        self._numbers = itertools.count()
        self._gone_targets: set[str] = set()
        self.remind_seconds = {name: target.remind_seconds for name, target in routing.targets.items()}

    def choose(self, namespace: str, labels: Mapping[str, str], kind: str) -> list[str]:
        """Returns the names of the targets that hear of such a notice."""
        return targets_of(choose_routes(self._routes, namespace, labels, kind))

    def add(self, target: str, page: Page) -> None:
        """Queues a page. That of a target which has been removed or renamed goes to the default route."""
        is_gone = target not in self._senders
        # A quiet page says nothing to people, and could close an incident of the default route's own.
        if is_gone and page.is_quiet:
            return
        if is_gone and target not in self._gone_targets:
            self._gone_targets.add(target)
            log.warning("target_gone", target=target, effect="its pages go to the default route")
        for name in self._default_targets if is_gone else [target]:
            self._senders[name].add(next(self._numbers), page)

    def count(self) -> int:
        return sum(len(sender.backlog) for sender in self._senders.values())

    def counts(self) -> dict[str, PageCounts]:
        """Returns the counts of each target, by a label that shows no secret."""
        return {
            self._labels[name]: PageCounts(len(sender.backlog), sender.delivered_count, sender.failed_count)
            for name, sender in self._senders.items()
        }

    def pending(self) -> list[tuple[str, Page]]:
        """Returns each page that has not been delivered, with its target, oldest first."""
        waiting = [(each, name) for name, sender in self._senders.items() for each in sender.backlog]
        return [(name, each.page) for each, name in sorted(waiting, key=lambda pair: pair[0].number)]

    def restore(self, pending: Iterable[tuple[str, Page]]) -> None:
        for target, page in pending:
            self.add(target, page)

    async def run(self, on_delivery: Callable[[], None]) -> None:
        """Sends pages until it is cancelled, and calls `on_delivery` whenever one has left `pending`."""
        async with asyncio.TaskGroup() as group:
            for sender in self._senders.values():
                group.create_task(sender.run(on_delivery))
