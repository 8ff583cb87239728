"""Folds the incidents of a root's dependants into one incident, at one target.

That is the root's own, if the target has been paged for it. Otherwise it is the first dependant's. Each
dependant's incident is followed as any other, and only its pages are gathered here.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest
from typing import Protocol, get_args

from msgspec import Struct
from msgspec.structs import replace

from ...messages.amounts import counted
from ...messages.names import name_of
from ...messages.notices import IncidentSubject, incident_key
from .pages import Page, Severity
from .reading import root_of
from .summaries import GATHER_SECONDS, MAX_NAMES, listed, next_update_time
from .wording import quiet_close

# After the owner's all-clear, those of its dependants get this long to follow before anyone is told.
_SETTLE_SECONDS = 15.0


class Followed(Protocol):
    """What a group needs to know of an incident."""

    @property
    def shown(self) -> str | None: ...

    is_warning: bool
    is_inherited: bool


class Group(Struct, omit_defaults=True):
    """The incidents that one root holds up."""

    root: str  # a schedule's key
    # The incident whose key the group's pages have. None until there has been a page.
    owner: str | None = None
    owner_title: str = ""
    is_warning: bool = False
    # The other open incidents, each with the title of its latest page.
    members: dict[str, str] = {}
    # By incident, the pages that nobody has been told of, and the all-clears that have followed them.
    news: dict[str, Page] = {}
    closes: dict[str, Page] = {}
    news_time: float | None = None  # of the first that is no reminder
    opened_time: float = 0.0
    paged_time: float = 0.0
    # The owner's, which waits for the members'.
    all_clear: Page | None = None
    settle_time: float | None = None


class TargetGroups:
    def __init__(
        self, groups: dict[str, Group], incidents: Mapping[str, Followed], remind_seconds: float
    ) -> None:
        self._groups = groups
        self._incidents = incidents
        self._remind_seconds = remind_seconds
        self._by_incident = {
            key: group for group in groups.values() for key in (group.owner, *group.members) if key
        }

    def has_page_for(self, root: str) -> bool:
        """Says whether a dependant of `root` would join an incident, and so needs no page of its own."""
        return self._find(root) is not None or self._paged_incident(root) is not None

    def fold(self, pages: Sequence[Page], now: float) -> list[Page]:
        """Takes the pages of single incidents, and returns those to send now."""
        sent: list[Page] = []
        for page, following in zip_longest(pages, pages[1:]):
            group = self._by_incident.get(page.incident)
            is_reopened = following is not None and (following.incident, following.action) == (
                page.incident,
                "open",
            )
            if group is None:
                sent += self._take_new(page, now) if page.action == "open" else [page]
            elif page.incident == group.owner:
                sent += [page] if is_reopened and page.is_quiet else self._take_owners(group, page, now)
            elif not (is_reopened and page.is_quiet):
                sent += self._take_members(group, page, now)
        return sent

    def wake_time(self) -> float:
        times = (
            min(self._news_time(group), group.settle_time or math.inf) for group in self._groups.values()
        )
        return min(times, default=math.inf)

    def due(self, now: float) -> list[Page]:
        pages = []
        for group in list(self._groups.values()):
            if self._news_time(group) <= now:
                pages += self._tell(group, now) + self._close_if_over(group)
            if group.all_clear and (group.settle_time or math.inf) <= now:
                pages += [_still_open(group, group.all_clear)] if group.members else []
                group.settle_time = None
        return pages

    def held_notices(self) -> Iterator[str]:
        for group in self._groups.values():
            for page in (*group.news.values(), *group.closes.values(), group.all_clear):
                yield from page.sources if page else ()

    def _find(self, root: str) -> Group | None:
        """Returns the root's group or, if the root is only held up itself, the group that it is in."""
        joined = (self._by_incident.get(key) for key in _incidents_of(root))
        return self._groups.get(root) or next(filter(None, joined), None)

    def _paged_incident(self, root: str) -> str | None:
        known = (key for key in _incidents_of(root) if key in self._incidents)
        return next((key for key in known if self._incidents[key].shown == "singly"), None)

    def _take_new(self, page: Page, now: float) -> list[Page]:
        if root := root_of(page.notice):
            self._add(self._find(root) or self._begin(root, page.incident, now), page, now)
            return []
        group = self._groups.get(page.incident.rpartition("#")[0])
        if group is None or group.owner == incident_key(group.root, "runs"):
            return [page]
        return self._hand_over(group, page, now)

    def _begin(self, root: str, first: str, now: float) -> Group:
        group = self._groups[root] = Group(root)
        if (owner := self._paged_incident(root)) and owner != first:
            group.owner, group.owner_title, group.opened_time = owner, name_of(root), now
            group.is_warning, self._by_incident[owner] = self._incidents[owner].is_warning, group
        return group

    def _add(self, group: Group, page: Page, now: float) -> None:
        earlier = group.news.get(page.incident)
        # A reminder is news too if it brings its incident from another root.
        is_news = "repeats" not in page.notice or self._by_incident.get(page.incident) is not group
        group.news[page.incident] = replace(
            page, sources=(*(earlier.sources if earlier else ()), *page.sources)
        )
        group.members[page.incident], self._by_incident[page.incident] = page.title, group
        group.closes.pop(page.incident, None)
        if is_news and group.news_time is None:
            group.news_time = now

    def _hand_over(self, group: Group, page: Page, now: float) -> list[Page]:
        """Makes the root's own page, which came after its dependants', that of the whole group."""
        pages = []
        if group.owner is not None:
            if not group.is_warning and page.severity == "warning":
                return [page]
            pages.append(quiet_close(group.owner, "The incident of its root takes its place."))
            if group.all_clear:
                del self._by_incident[group.owner]
            else:
                group.members[group.owner] = group.owner_title
        group.all_clear, group.settle_time = None, None
        return [*pages, self._open(group, page, now), *self._close_if_over(group)]

    def _take_owners(self, group: Group, page: Page, now: float) -> list[Page]:
        if page.action == "close":
            group.all_clear, group.settle_time = page, now + _SETTLE_SECONDS
            return self._close_if_over(group)
        if page.action != "open":
            return [page]
        # A pager wakes nobody for an incident that is open, as this one still is for the members' sake.
        pages = [quiet_close(page.incident, "A new incident takes its place.")] if group.all_clear else []
        group.all_clear, group.settle_time = None, None
        return [*pages, self._open(group, page, now), *self._close_if_over(group)]

    def _take_members(self, group: Group, page: Page, now: float) -> list[Page]:
        root = root_of(page.notice)
        if page.action != "close" and root and self._find(root) is group:
            self._add(group, page, now)
            return []
        key = page.incident
        del group.members[key], self._by_incident[key]
        if page.action != "close":  # it has another problem now
            group.news.pop(key, None)
            return self._close_if_over(group) + self._take_new(replace(page, action="open"), now)
        if key in group.news:
            group.closes[key] = page
        is_inherited = key in self._incidents and self._incidents[key].is_inherited
        return [*([replace(page, is_quiet=True)] if is_inherited else []), *self._close_if_over(group)]

    def _news_time(self, group: Group) -> float:
        if not group.news:
            return math.inf
        if group.news_time is None:
            return group.paged_time + self._remind_seconds
        if not group.paged_time or _escalates(group):
            return group.news_time + GATHER_SECONDS
        return next_update_time(group.news_time, group.opened_time, group.paged_time)

    def _tell(self, group: Group, now: float) -> list[Page]:
        first = min(
            group.news.values(), key=lambda page: (page.incident in group.closes, page.severity == "warning")
        )
        if group.owner is None:
            group.members.pop(first.incident, None)
            group.all_clear = group.closes.get(first.incident)
            return [self._open(group, group.news.pop(first.incident), now)]
        reopens = _escalates(group)
        group.is_warning &= not reopens
        page = _update(group, first)
        _clear_news(group, now)
        if reopens:
            return [quiet_close(group.owner, "A new incident takes its place."), replace(page, action="open")]
        return [page]

    def _open(self, group: Group, page: Page, now: float) -> Page:
        """Makes the page's incident the group's owner, and returns the page with the dependants listed."""
        group.owner, group.owner_title, group.opened_time = page.incident, page.title, now
        self._by_incident[page.incident] = group
        if titles := _titles(group):
            is_worse = any(each.severity != "warning" for each in group.news.values())
            page = replace(
                _with_lines(page, [f"Also held up by {name_of(group.root)}:", *listed(titles, len(titles))]),
                severity="failure" if is_worse else page.severity,
                notice=page.notice | {"dependants": _names(group)[:MAX_NAMES]},
                sources=(*page.sources, *_sources(group)),
            )
        group.is_warning = page.severity == "warning"
        _clear_news(group, now)
        return replace(page, action="open")

    def _close_if_over(self, group: Group) -> list[Page]:
        """Ends a group that has no member left. An owner that is still open goes on by itself."""
        if group.members or (group.news and (group.all_clear is None or _escalates(group))):
            return []
        if group.news and group.all_clear:
            # An update would come after all that it tells of is over, and keep the all-clear waiting.
            titles = _titles(group)
            page = _with_lines(
                group.all_clear, ["Also held up, and now clear:", *listed(titles, len(titles))]
            )
            group.all_clear = replace(page, sources=(*page.sources, *_sources(group)))
        del self._groups[group.root]
        self._by_incident.pop(group.owner or "", None)
        return [group.all_clear] if group.all_clear else []


def _incidents_of(root: str) -> list[str]:
    return [incident_key(root, subject) for subject in get_args(IncidentSubject)]


def _escalates(group: Group) -> bool:
    """Says whether the news is more urgent than the page that opened the incident."""
    return group.is_warning and any(page.severity != "warning" for page in group.news.values())


def _titles(group: Group) -> list[str]:
    """Returns a line for each dependant, with the news first."""
    news = {key: page.title for key, page in group.news.items()}
    return list((news | group.members).values())


def _names(group: Group) -> list[str]:
    return list(dict.fromkeys(name_of(key.rpartition("#")[0]) for key in (*group.news, *group.members)))


def _sources(group: Group) -> tuple[str, ...]:
    return tuple(source for page in group.news.values() for source in page.sources)


def _clear_news(group: Group, now: float) -> None:
    group.news, group.closes, group.news_time, group.paged_time = {}, {}, None, now


def _with_lines(page: Page, lines: list[str]) -> Page:
    text, found, command = page.body.rpartition("\nNext: ")
    return replace(page, body="\n".join([text if found else page.body, *lines]) + (found and found + command))


def _update(group: Group, first: Page) -> Page:
    titles = _titles(group)
    lines = [*listed(titles, len(titles)), "The first of them:"] if titles[1:] else titles
    return _reminder(group, "Held up by", "\n".join([*lines, first.body]))


def _still_open(group: Group, all_clear: Page) -> Page:
    titles = _titles(group)
    lines = [all_clear.body, "The incident stays open for:", *listed(titles, len(titles))]
    return _reminder(group, "Not yet clear after", "\n".join([*lines, "Next: dueline doctor"]))


def _reminder(group: Group, opening: str, body: str) -> Page:
    assert group.owner is not None
    root, names = name_of(group.root), _names(group)
    notice = {"type": "DEPENDANTS", "message": body, "root": root, "count": len(names)}
    severity: Severity = "warning" if group.is_warning else "failure"
    title = f"{opening} {root}: {counted(len(names), 'schedule')}"
    notice |= {"dependants": names[:MAX_NAMES]}
    return Page(group.owner, "remind", severity, title, body, notice, sources=_sources(group))
