"""Matches the due times of a dependant with those of its upstream, in both directions.

A run due at T, whose previous due time is P, needs the upstream's due times in (P, T]. If there is none, it
needs the latest before T.
"""

import heapq
from collections.abc import Iterator
from itertools import groupby

from msgspec import Struct

from ...messages.definition import Upstream
from ...messages.names import schedule_key, split_key
from ..times import timetable
from .history import BEGINNING, END, Era, History


class Needed(Struct, frozen=True):
    """The due times of an upstream that one run needs. With none, the run waits for there to be one."""

    eras: tuple[Era, ...] = ()  # each has a due time

    def __bool__(self) -> bool:
        return bool(self.eras)

    def __contains__(self, time: int) -> bool:
        return next(self.times(after=time - 1), None) == time

    @property
    def first(self) -> int | None:
        return self.eras[0].first() if self.eras else None

    @property
    def last(self) -> int | None:
        return self.eras[-1].last() if self.eras else None

    @property
    def count(self) -> int:
        return sum(timetable(era.times).count_between(era.after, era.until) for era in self.eras)

    def times(self, after: int = BEGINNING) -> Iterator[int]:
        for era in self.eras:
            yield from era.cut(after, END).due_times()


def upstream_key(dependant_key: str, link: Upstream) -> str:
    return schedule_key(link.namespace or split_key(dependant_key)[0], link.schedule)


def name_beside(other_key: str, key: str) -> str:
    """Returns a schedule's name, with its namespace if that is not the other schedule's."""
    return key.removeprefix(f"{split_key(other_key)[0]}/")


def needed_times(
    upstream: History | None, link: Upstream, time: int, previous: int | None, *, is_backfill: bool = False
) -> Needed:
    """Returns what the run due at `time` needs of one upstream. `previous` is the due time before it."""
    if upstream is None:
        return Needed()
    until = time + link.offset_seconds
    window = () if previous is None else upstream.between(previous + link.offset_seconds, until)
    eras = [era for era in window if era.first() is not None]
    if not is_backfill:
        eras = [era for era in eras if era.existed] or eras
    if eras and link.match == "all":
        return Needed(tuple(eras))
    last = eras[-1].last() if eras else upstream.previous_before(until + 1)
    return Needed() if last is None else Needed(tuple(upstream.between(last - 1, last)))


def dependant_times(
    dependant_key: str,
    dependant: History,
    key: str,
    upstream: History,
    time: int,
    *,
    is_backfill: bool = False,
) -> Iterator[int]:
    """Yields, in order, the dependant's due times that need the due time `time` of the upstream `key`.

    They never end if that is the upstream's last. They include those from before the dependant was created.
    """
    following = upstream.next_after(time)

    def matches(era: Era, link: Upstream) -> Iterator[int]:
        for candidate in era.cut(time - link.offset_seconds - 1, END).due_times():
            previous = dependant.previous_before(candidate)
            if time in needed_times(upstream, link, candidate, previous, is_backfill=is_backfill):
                yield candidate
            if following is not None and candidate + link.offset_seconds >= following:
                return

    streams = [
        matches(era, link)
        for era in dependant.eras
        for link in era.upstreams
        if upstream_key(dependant_key, link) == key
    ]
    return (each for each, _ in groupby(heapq.merge(*streams)))
