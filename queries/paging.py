"""Checks the filters of a listing, and cuts its rows into pages."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import TypeVar

import msgspec

from ..messages.commands import Listing, ListViolations
from ..messages.errors import Refusal, quoted, unknown
from ..messages.replies import Page

Item = TypeVar("Item")

# Inputs and results can be large, so a page may end before its limit.
_MAX_PAGE_BYTES = 4 * 1024 * 1024
# For the same reason, a page is not read from the store all at once.
_ROWS_A_READ = 64


def chosen_states(listing: Listing | ListViolations, choices: Collection[str]) -> list[str]:
    states = [listing.state] if isinstance(listing.state, str) else listing.state or []
    for state in states:
        if state not in choices:
            raise Refusal(f"state: {unknown(state, choices)}")
    return sorted(set(states))


def bad_page(listing: Listing | ListViolations) -> Refusal:
    return Refusal(f"page: expected the next_page of an earlier reply, got {quoted(listing.page)}")


def in_parts(read: Callable[[Item | None, int], Sequence[Item]], count: int) -> Iterator[Item]:
    """Yields up to `count` rows, reading each part only when it is needed.

    `read` takes the last row so far, and the number of rows to return after it.
    """
    last = None
    for done in range(0, count, _ROWS_A_READ):
        rows = read(last, min(_ROWS_A_READ, count - done))
        yield from rows
        if len(rows) < _ROWS_A_READ:
            return
        last = rows[-1]


def page_of(found: Iterable[Item], limit: int, token_of: Callable[[Item], str]) -> Page[Item]:
    """Returns the first page of `found`, which must hold one item more than the limit if there is one."""
    items: list[Item] = []
    size = 0
    for item in found:
        if len(items) == limit or size > _MAX_PAGE_BYTES:
            return Page(items, token_of(items[-1]))
        items.append(item)
        size += len(msgspec.msgpack.encode(item))
    return Page(items)
