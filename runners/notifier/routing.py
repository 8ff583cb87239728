"""Opens the targets of plain URLs and of a routes file, and joins them in one set of routes."""

import hashlib
import os
from collections.abc import Sequence
from typing import NamedTuple

from ...definitions.routes_file import RoutesFile, TargetEntry
from ...definitions.variables import fill_in
from ...messages.errors import Refusal, located
from ...rules.paging.routes import DEFAULT_ROUTE, Route
from .targets import Target, open_target

_ROUTE_OF_URLS = "URL…"


class Routing(NamedTuple):
    # Incidents and waiting pages are stored under these names, so they hold no secret and outlast a restart.
    targets: dict[str, Target]
    routes: list[Route]


def open_routing(urls: Sequence[str], file: RoutesFile | None = None) -> Routing:
    """Returns the file's routes, and one that sends everything to `urls`. Refuses with every bad target."""
    targets, problems = {}, []
    numbers = {url: urls.index(url) + 1 for url in urls}
    # Not by its position, which changes when another URL is put before it.
    names = {url: f"url-{hashlib.sha256(os.fsencode(url)).hexdigest()[:8]}" for url in numbers}
    for url, number in numbers.items():
        try:
            targets[names[url]] = open_target(url, names[url], f"URL {number}")
        except Refusal as refusal:
            problems += _located(f"URL {number}", refusal)
    for name, entry in file.targets.items() if file else ():
        try:
            targets[name] = open_entry(name, entry)
        except Refusal as refusal:
            problems += _located(f"target {name}", refusal)
    if problems:
        raise Refusal(*problems)
    route_of_urls = Route(name=_ROUTE_OF_URLS if file else DEFAULT_ROUTE, targets=tuple(names.values()))
    return Routing(targets, [*(file.routes if file else ()), *([route_of_urls] if urls else ())])


def open_entry(name: str, entry: TargetEntry) -> Target:
    """Opens a target of a routes file, with its secrets from the environment. Raises Refusal."""
    target = open_target(fill_in(entry.url, os.environ), name, name)
    return target._replace(remind_seconds=entry.remind_seconds)


def _located(place: str, refusal: Refusal) -> list[str]:
    """Returns a target's problems, but raises a missing Apprise, which is no target's fault."""
    if refusal.code == "unavailable":
        raise refusal
    return located(place, refusal)
