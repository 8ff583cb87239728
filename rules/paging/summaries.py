"""Limits how many incidents page one by one, and tells of the rest in a summary."""

import math
from itertools import islice

from msgspec import Struct

from ...messages.amounts import counted
from ...messages.notices import IncidentSubject
from .pages import Action, Page, Severity
from .reading import ReceivedNotice
from .wording import heading, page_for, quiet_close

_MAX_SINGLE_PAGES = 5
_WINDOW_SECONDS = 60.0
# A summary waits this long for the rest of a burst.
GATHER_SECONDS = 5.0
# Its updates begin at the first of these paces, and slow down to the second.
_UPDATE_SECONDS = (30.0, 300.0)
_MAX_LINES = 10
MAX_NAMES = 100
_TROUBLES = {"runs": "failed or missed runs", "deadlines": "deadlines missed or at risk"}


class Summary(Struct):
    """A target's incidents of one subject that have no page of their own. It is one incident itself."""

    key: str
    subject: IncidentSubject
    # When the latest incidents were paged singly, and the latest all-clears for incidents that were unknown.
    single_times: list[float] = []
    stray_times: list[float] = []
    # The open incidents, each with its schedule's name.
    members: dict[str, str] = {}
    total: int = 0
    join_time: float | None = None
    severity: Severity = "warning"
    # What the next page is to say: a title by incident, and a count of the repeats.
    news: dict[str, str] = {}
    first_body: str = ""  # that of the first in `news`. A burst often has one cause
    repeats: int = 0
    news_time: float = 0.0
    repeat_time: float = 0.0
    sources: list[str] = []
    opened_time: float | None = None  # None until its first page
    paged_time: float = 0.0
    must_reopen: bool = False
    # The titles of the all-clears that were too many to page, by the ids of their notices.
    strays: dict[str, str] = {}
    stray_time: float = 0.0
    has_closed_earlier: bool = False

    def admits_single(self, now: float) -> bool:
        """Says whether a new incident gets a page of its own, and counts that page."""
        return not self._is_in_burst(now) and _take_place(self.single_times, now)

    def add(self, notice: ReceivedNotice, now: float) -> None:
        """Takes in a new incident, or a new problem of a member."""
        if notice.incident not in self.members:
            # A pager wakes nobody for an incident that is open, so a new burst must open it anew.
            self.must_reopen |= self.opened_time is not None and not self._is_in_burst(now)
            self.members[notice.incident], self.join_time = notice.name, now
            self.total += 1
        if self.severity == "warning" and not notice.is_warning:
            self.severity, self.must_reopen = "failure", self.opened_time is not None
        if not self.news:
            self.news_time, self.first_body = now, page_for(notice, "open").body
        self.news[notice.incident] = heading(notice)[1]
        self.sources.append(notice.id)

    def count_repeat(self, now: float) -> None:
        if not self.repeats:
            self.repeat_time = now
        self.repeats += 1

    def remove(self, incident: str, *sources: str) -> list[Page]:
        """Takes a member's all-clear, and closes the summary after the last."""
        self.members.pop(incident, None)
        if self.members:
            return []
        self.sources += sources
        return [] if self.news else [self._close()]

    def admits_stray(self, notice: ReceivedNotice, now: float) -> bool:
        """Says whether the all-clear of an unknown incident gets a page. If not, one page tells of many."""
        if not self.strays and _take_place(self.stray_times, now):
            return True
        if not self.strays:
            self.stray_time = now + _UPDATE_SECONDS[0]
        self.strays[notice.id] = heading(notice)[1]
        return False

    def close_earlier(self, notice: ReceivedNotice) -> list[Page]:
        """Closes, once, a summary that may have been open when the state was lost."""
        if self.has_closed_earlier or self.opened_time is not None:
            return []
        self.has_closed_earlier = True
        return [quiet_close(self.key, "Its schedules are now followed one by one.", (notice.id,))]

    def wake_time(self, remind_seconds: float) -> float:
        return min(self._page_time(remind_seconds), self.stray_time if self.strays else math.inf)

    def due(self, now: float, remind_seconds: float) -> list[Page]:
        pages = []
        if self._page_time(remind_seconds) <= now:
            if self.must_reopen:
                pages.append(quiet_close(self.key, "A new summary takes its place."))
            pages.append(self._tell(now))
            if not self.members:
                pages.append(self._close(pages[-1].sources))
        if self.strays and self.stray_time <= now:
            title = f"All clear: {counted(len(self.strays), 'more schedule')}"
            lines = listed(list(self.strays.values()), len(self.strays))
            pages.append(self._page(f"{self.key}#earlier", "close", title, lines, tuple(self.strays)))
            self.strays = {}
        return pages

    def _is_in_burst(self, now: float) -> bool:
        return self.join_time is not None and 0 <= now - self.join_time < _WINDOW_SECONDS

    def _page_time(self, remind_seconds: float) -> float:
        if not self.news:
            remind_time = max(self.paged_time + remind_seconds, self.repeat_time + GATHER_SECONDS)
            return remind_time if self.repeats else math.inf
        if self.opened_time is None or self.must_reopen:
            return self.news_time + GATHER_SECONDS
        return next_update_time(self.news_time, self.opened_time, self.paged_time)

    def _tell(self, now: float) -> Page:
        action: Action = "open" if self.opened_time is None or self.must_reopen else "remind"
        count = len(self.members.keys() | self.news.keys())
        title = f"Summary: {counted(count, 'schedule')} with {_TROUBLES[self.subject]}"
        if self.news:
            lines = listed(list(islice(self.news.values(), _MAX_LINES)), len(self.news))
            if earlier := count - len(self.news):
                lines.append(f"{earlier:,} from earlier pages have not recovered.")
        else:
            lines = listed(list(islice(self.members.values(), _MAX_LINES)), count)
        if self.repeats:
            lines.append(f"{counted(self.repeats, 'repeat')} since the last page.")
        if self.news:
            lines += ["The first of them:", self.first_body.partition("\nNext: ")[0]]
        page = self._page(
            self.key, action, title, [*lines, "Next: dueline doctor"], tuple(self.sources), count
        )
        if action == "open":
            self.opened_time = now
        self.paged_time, self.must_reopen = now, False
        self.news, self.repeats, self.sources = {}, 0, []
        return page

    def _close(self, sources: tuple[str, ...] = ()) -> Page:
        title = f"All clear: the summary of {_TROUBLES[self.subject]}"
        lines = [f"It covered {counted(self.total, 'incident')}, and none is open any more."]
        page = self._page(self.key, "close", title, lines, (*sources, *self.sources))
        self.opened_time = self.join_time = None
        self.total, self.repeats, self.sources, self.severity = 0, 0, [], "warning"
        self.has_closed_earlier = True
        return page

    def _page(
        self, key: str, action: Action, title: str, lines: list[str], sources: tuple[str, ...], count: int = 0
    ) -> Page:
        body = "\n".join(lines)
        names = list(islice(self.members.values(), MAX_NAMES if count else 0))
        notice = {
            "type": "SUMMARY",
            "message": body,
            "subject": self.subject,
            "count": count,
            "schedules": names,
        }
        severity = "success" if action == "close" else self.severity
        return Page(key, action, severity, title, body, notice, sources=sources)


def next_update_time(news_time: float, opened_time: float, paged_time: float) -> float:
    """Returns when to tell the news of an open incident. The longer it lasts, the rarer its updates are."""
    pause = min(max(paged_time - opened_time, _UPDATE_SECONDS[0]), _UPDATE_SECONDS[1])
    return max(news_time + GATHER_SECONDS, paged_time + pause)


def _take_place(times: list[float], now: float) -> bool:
    times[:] = [time for time in times if 0 <= now - time < _WINDOW_SECONDS]
    if has_place := len(times) < _MAX_SINGLE_PAGES:
        times.append(now)
    return has_place


def listed(lines: list[str], count: int) -> list[str]:
    return lines[:_MAX_LINES] + ([f"… and {count - _MAX_LINES:,} more"] if count > _MAX_LINES else [])
