"""Reads the definitions that a page needs in their normal form."""

from collections.abc import Iterable

from ..messages.commands import ListWindows
from ..messages.definition import Definition
from ..messages.names import schedule_key
from ..messages.replies import Page
from ..messages.windows import WindowDefinition, WindowStatus
from ..rules.runs.commands import no_such_schedule
from ..store.store import Store
from .windows import list_windows


def present_definition(store: Store, namespace: str, schedule: str) -> Definition:
    key = schedule_key(namespace, schedule)
    if found := present_definitions(store, [key]):
        return found[key]
    raise no_such_schedule(key)


def present_definitions(store: Store, keys: Iterable[str]) -> dict[str, Definition]:
    """Returns them by key. Those of schedules that do not exist are left out."""
    return store.upstreams.definitions(list(keys))


def defined_windows(
    store: Store, query: ListWindows, now: float
) -> Page[tuple[WindowStatus, WindowDefinition]]:
    found, windows = list_windows(store, query, now), store.windows.read()
    terms = windows.current if windows else {}
    return Page(
        [(each, terms[each.namespace, each.window].definition) for each in found.items], found.next_page
    )
