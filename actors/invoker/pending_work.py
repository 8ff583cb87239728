"""The invoker's waiting work, when there is more than a turn of it.

Due times join the line at their instant. So what came before a burst is applied before it, and the burst's
own confirms and completions wait until its starts are out.
"""

import math
from collections.abc import Iterable, Iterator
from itertools import chain, compress

from ...messages.events import RunEvent
from ...messages.internal import Due, Item, Marker, Published, Requested
from ..runtime.barrier import MAX_SETTLING_SECONDS
from ..runtime.sharded_writer import Parcel
from ..runtime.timer_queue import Timeline
from .priority import Waiting, burst_seconds, choose

_DUE_TIMES_A_PARCEL = 50
# Less than it takes for a start whose confirm is waiting here to be ordered again.
# In a burst that lasts longer, both are put off until its end.
_MAX_WAIT_SECONDS = 15.0
# The commands before a shard's first marker are applied before it settles without them.
_MAX_MARKER_AGE_SECONDS = MAX_SETTLING_SECONDS - 2.0
_MAY_FREE_A_SLOT = (Requested, Published)


def fallen_due(upcoming: Timeline[Due], shard: int, now: float) -> Iterator[Parcel]:
    """Takes the prepared times whose instant has come."""
    due_times = list(upcoming.take(now))
    for first in range(0, len(due_times), _DUE_TIMES_A_PARCEL):
        yield Parcel(shard, due_times[first : first + _DUE_TIMES_A_PARCEL])


class Agenda:
    def __init__(self) -> None:
        self._line: list[tuple[Parcel, Waiting]] = []
        # By shard: the schedules that the line holds a request or a confirm for.
        self._with_news: dict[int, set[str]] = {}
        # As of the latest turn.
        self.burst_seconds = 0.0

    def __bool__(self) -> bool:
        return bool(self._line)

    def add(self, delivered: list[Parcel], fallen_due: Iterable[Parcel], now: float) -> None:
        for parcel in delivered:
            if not _has_due_times(parcel):
                self._join(parcel, _hurry_time(parcel, now, max(_MAX_WAIT_SECONDS, self.burst_seconds)))
                keys = [item.key for item in parcel.items if isinstance(item, _MAY_FREE_A_SLOT)]
                self._with_news.setdefault(parcel.shard, set()).update(keys)
        # Due times that were just delivered may continue from those that have just fallen due.
        for parcel in chain(fallen_due, filter(_has_due_times, delivered)):
            self._join(parcel, math.inf)

    def forget(self, shard: int, *, keep_deliveries: bool) -> None:
        self._line = [
            (parcel, waiting)
            for parcel, waiting in self._line
            if parcel.shard != shard or (keep_deliveries and parcel.delivery)
        ]

    def take(self, now: float) -> list[Parcel]:
        line = self._line
        chosen = choose(
            [waiting for _, waiting in line], now, lambda place: self._has_news(line[place][0], now)
        )
        commanded = {} if all(chosen) else _commanded(compress(line, chosen))
        self._line, taken = [], []
        for (parcel, waiting), is_taken in zip(line, chosen, strict=True):
            if is_taken:
                taken.append(parcel)
                if not waiting.are_starts:
                    self._with_news.pop(parcel.shard, None)
            elif waiting.are_starts and parcel.shard in commanded:
                # Or a trigger would take the slot from a time that was due before it.
                along, rest = _split(parcel, commanded[parcel.shard])
                if along:
                    taken.append(Parcel(parcel.shard, along))
                self._line.append((parcel._replace(items=rest), waiting._replace(size=len(rest))))
            else:
                self._line.append((parcel, waiting))
        self.burst_seconds = burst_seconds(waiting for _, waiting in self._line)
        return taken

    def _join(self, parcel: Parcel, hurry_time: float) -> None:
        are_starts, is_delivery = _has_due_times(parcel), parcel.delivery is not None
        self._line.append(
            (parcel, Waiting(parcel.shard, len(parcel.items), are_starts, is_delivery, hurry_time))
        )

    def _has_news(self, due_times: Parcel, now: float) -> bool:
        keys = self._with_news.get(due_times.shard)
        return keys is not None and any(
            type(due) is Due and due.key in keys and due.time <= now for due in due_times.items
        )


def _has_due_times(parcel: Parcel) -> bool:
    """The generator mixes them with nothing else."""
    return bool(parcel.items) and type(parcel.items[0]) is Due


def _commanded(entries: Iterable[tuple[Parcel, Waiting]]) -> dict[int, set[str]]:
    """By shard: the schedules that these hold a command for."""
    keys: dict[int, set[str]] = {}
    for parcel, waiting in entries:
        for item in () if waiting.are_starts else parcel.items:
            if type(item) is Requested and not isinstance(item.request, RunEvent):
                keys.setdefault(parcel.shard, set()).add(item.key)
    return keys


def _split(due_times: Parcel, keys: set[str]) -> tuple[list[Item], list[Item]]:
    theirs: list[Item] = []
    rest: list[Item] = []
    for due in due_times.items:
        (theirs if type(due) is Due and due.key in keys else rest).append(due)
    return theirs, rest


def _hurry_time(parcel: Parcel, now: float, max_wait_seconds: float) -> float:
    """At once if someone is waiting for it."""
    time = now + max_wait_seconds
    for item in parcel.items:
        if type(item) is Requested:
            if item.ticket is not None or not isinstance(item.request, RunEvent):
                return now
        elif type(item) is Marker:
            if item.for_monitor:
                return now
            time = min(time, item.time + _MAX_MARKER_AGE_SECONDS)
    return time
