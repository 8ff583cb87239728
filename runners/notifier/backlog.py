"""Holds the pages that wait for one target, and decides which goes next."""

import heapq
from collections import deque
from collections.abc import Iterator

from msgspec import Struct, structs

from ...rules.paging.pages import Page

_TRIES_IN_A_ROW = 3


class WaitingPage(Struct):
    number: int  # grows with each page, over all targets
    page: Page
    failures: int = 0
    refusals: int = 0  # the failures in which the target blamed the page itself


class Backlog:
    """Gives the oldest page first, and one incident's in order. No call but iteration walks all pages.

    A page that keeps failing lets other incidents' pages pass, since the target may refuse only that one.
    """

    def __init__(self) -> None:
        self._incidents: dict[str, deque[WaitingPage]] = {}
        # The first page of each incident, except the one that has been taken.
        self._firsts: list[tuple[int, int, str]] = []
        self._count = 0

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[WaitingPage]:
        return (waiting for pages in self._incidents.values() for waiting in pages)

    def add(self, number: int, page: Page) -> None:
        """Adds a page. A reminder replaces a like one that waits, so that an outage does not pile them up."""
        pages = self._incidents.setdefault(page.incident, deque())
        if pages and pages[-1].page == page:
            return
        # Never the first, which may be on its way.
        if len(pages) > 1 and _is_repeat(pages[-1].page, page):
            pages[-1].page = structs.replace(page, sources=pages[-1].page.sources + page.sources)
            return
        pages.append(WaitingPage(number, page))
        self._count += 1
        if len(pages) == 1:
            self._offer(pages[0])

    def take(self) -> WaitingPage | None:
        """Returns the page to try now. It stays here, and must be passed to `remove` or `put_back`."""
        return self._incidents[heapq.heappop(self._firsts)[-1]][0] if self._firsts else None

    def remove(self, taken: WaitingPage) -> None:
        pages = self._incidents[taken.page.incident]
        pages.popleft()
        self._count -= 1
        if pages:
            self._offer(pages[0])
        else:
            del self._incidents[taken.page.incident]

    def put_back(self, taken: WaitingPage, *, is_refused: bool) -> None:
        taken.failures += 1
        taken.refusals += is_refused
        self._offer(taken)

    def has_untried_next(self) -> bool:
        return bool(self._firsts) and not self._incidents[self._firsts[0][-1]][0].failures

    def blocks_newer_problem(self, taken: WaitingPage) -> bool:
        """Says whether a page that the target keeps refusing holds up later word of a problem."""
        pages = self._incidents[taken.page.incident]
        return taken.refusals >= _TRIES_IN_A_ROW and any(
            waiting is not taken and waiting.page.action != "close" for waiting in pages
        )

    def _offer(self, first: WaitingPage) -> None:
        rounds = first.refusals + (first.failures - first.refusals) // _TRIES_IN_A_ROW
        heapq.heappush(self._firsts, (rounds, first.number, first.page.incident))


def _is_repeat(earlier: Page, later: Page) -> bool:
    return earlier.action == later.action == "remind" and earlier.notice.get("type") == later.notice.get(
        "type"
    )
