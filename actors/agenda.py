"""The invoker's waiting work, when there is more than a turn of it.

Due times join the line at their instant. So what came before a burst is applied before it, and the burst's
own confirms and completions wait until its starts are out.
"""

import math
from collections.abc import Callable, Iterable, Iterator

from ..messages.events import RunEvent
from ..messages.internal import Due, Item, Marker, Requested
from ..rules.precedence import Waiting, burst_seconds, choose
from . import mail
from .hearing import MAX_WAIT_SECONDS
from .sharded import Parcel
from .timeline import Timeline

_DUE_TIMES_A_PARCEL = 50
# Less than it takes for a start whose confirm is waiting here to be ordered again.
# In a burst that lasts longer, both are put off until its end.
_MAX_WAIT_SECONDS = 15.0
# A marker, and the events before it, are applied before the shard gives up on it and judges without them.
_MAX_MARKER_AGE_SECONDS = MAX_WAIT_SECONDS - 2.0


def fallen_due(
    upcoming: Timeline[Due], shard: int, now: float, is_slot_free: Callable[[str], bool]
) -> Iterator[Parcel]:
    """One whose slot is taken goes round through the queue, where the holder's completion may be."""
    free: list[Item] = []
    contended: list[Item] = []
    for due in upcoming.take(now):
        (free if is_slot_free(due.key) else contended).append(due)
    if contended:
        yield Parcel(shard, (), messages=list(mail.to_invoker(shard, contended)))
    for first in range(0, len(free), _DUE_TIMES_A_PARCEL):
        yield Parcel(shard, free[first : first + _DUE_TIMES_A_PARCEL])


class Agenda:
    def __init__(self) -> None:
        self._line: list[tuple[Parcel, Waiting]] = []
        # As of the latest turn.
        self.burst_seconds = 0.0

    def __bool__(self) -> bool:
        return bool(self._line)

    def add(
        self,
        delivered: list[Parcel],
        fallen_due: Iterable[Parcel],
        now: float,
        is_contended: Callable[[Parcel], bool] = lambda _: False,
    ) -> None:
        """Due times that contend for a slot go with their shard's other messages, which may free it."""
        for parcel in delivered:
            if not _has_due_times(parcel):
                self._join(
                    parcel, False, _hurry_time(parcel, now, max(_MAX_WAIT_SECONDS, self.burst_seconds))
                )
        for parcel in fallen_due:
            self._join(parcel, _has_due_times(parcel), math.inf)
        # Due times that were just delivered may continue from those that have just fallen due.
        for parcel in filter(_has_due_times, delivered):
            self._join(parcel, not is_contended(parcel), math.inf)

    def forget(self, shard: int, *, keep_deliveries: bool) -> None:
        self._line = [
            (parcel, waiting)
            for parcel, waiting in self._line
            if parcel.shard != shard or (keep_deliveries and parcel.delivery)
        ]

    def take(self, now: float) -> list[Parcel]:
        line = self._line
        chosen = choose([waiting for _, waiting in line], now)
        self._line = [entry for entry, is_taken in zip(line, chosen, strict=True) if not is_taken]
        self.burst_seconds = burst_seconds(waiting for _, waiting in self._line)
        return [parcel for (parcel, _), is_taken in zip(line, chosen, strict=True) if is_taken]

    def _join(self, parcel: Parcel, are_starts: bool, hurry_time: float) -> None:
        self._line.append((parcel, Waiting(parcel.shard, len(parcel.items), are_starts, hurry_time)))


def _has_due_times(parcel: Parcel) -> bool:
    """The generator mixes them with nothing else."""
    return bool(parcel.items) and type(parcel.items[0]) is Due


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
