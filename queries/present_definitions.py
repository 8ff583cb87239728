"""Reads the definitions that a page needs for their time zones or their steps."""

from collections.abc import Iterable

from ..messages.definition import Definition
from ..store.store import Store


def present_definitions(store: Store, keys: Iterable[str]) -> dict[str, Definition]:
    """Returns them by key. Those of schedules that do not exist are left out."""
    return store.upstreams.definitions(list(keys))
