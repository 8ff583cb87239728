"""The invoker's waiting work, when there is more than a turn of it.

Due times join the line at their instant. So what came before a burst is applied before it, and the burst's
own confirms and completions wait until its starts are out.
"""

import math
from collections.abc import Iterable, Iterator
from itertools import chain, compress

from msgspec.structs import replace

from ...messages.events import RunEvent
from ...messages.internal import Due, Item, Marker, Published, Requested, StartOrder
from ...rules.runs.effects import Transition
from ..runtime.barrier import MAX_SETTLING_SECONDS
from ..runtime.sharded_writer import WorkBatch
from ..runtime.timer_queue import TimerQueue
from .priority import Waiting, burst_seconds, choose

_DUE_TIMES_A_BATCH = 50
# Less than it takes for a start whose confirm is waiting here to be ordered again.
# In a burst that lasts longer, both are put off until its end.
_MAX_WAIT_SECONDS = 15.0
# The commands before a shard's first marker are applied before it settles without them.
_MAX_MARKER_AGE_SECONDS = MAX_SETTLING_SECONDS - 2.0
_MAY_FREE_A_SLOT = (Requested, Published)


def fallen_due(upcoming: TimerQueue[Due], shard: int, now: float) -> Iterator[WorkBatch]:
    """Takes the prepared times whose instant has come."""
    due_times = list(upcoming.take(now))
    for first in range(0, len(due_times), _DUE_TIMES_A_BATCH):
        yield WorkBatch(shard, due_times[first : first + _DUE_TIMES_A_BATCH])


def postpone_resends(transition: Transition, until: float) -> None:
    """Gives the starts that a transition orders until the end of the burst to be confirmed.

    Their confirms will wait behind the burst, so they would otherwise be taken for lost and sent twice.
    """
    for place, order in enumerate(transition.orders):
        if type(order) is StartOrder and order.not_after < until:
            run = transition.runs[order.run_id]
            transition.orders[place] = replace(order, not_after=min(until, run.expires_at or until))
            if run.state == "dispatching":
                run.resend_time = max(until, run.resend_time or until)
                if run.stop is None:  # or it has other timers too, and waking early does no harm
                    run.wake_time = run.resend_time


class PendingWork:
    def __init__(self) -> None:
        self._line: list[tuple[WorkBatch, Waiting]] = []
        # By shard: the schedules that the line holds a request or a confirm for.
        self._with_news: dict[int, set[str]] = {}
        # As of the latest turn.
        self.burst_seconds = 0.0

    def __bool__(self) -> bool:
        return bool(self._line)

    def add(self, delivered: list[WorkBatch], fallen_due: Iterable[WorkBatch], now: float) -> None:
        for work_batch in delivered:
            if not _has_due_times(work_batch):
                self._join(
                    work_batch, _hurry_time(work_batch, now, max(_MAX_WAIT_SECONDS, self.burst_seconds))
                )
                keys = [item.key for item in work_batch.items if isinstance(item, _MAY_FREE_A_SLOT)]
                self._with_news.setdefault(work_batch.shard, set()).update(keys)
        # Due times that were just delivered may continue from those that have just fallen due.
        for work_batch in chain(fallen_due, filter(_has_due_times, delivered)):
            self._join(work_batch, math.inf)

    def forget(self, shard: int, *, keep_deliveries: bool) -> None:
        self._line = [
            (work_batch, waiting)
            for work_batch, waiting in self._line
            if work_batch.shard != shard or (keep_deliveries and work_batch.delivery)
        ]

    def take(self, now: float) -> list[WorkBatch]:
        line = self._line
        chosen = choose(
            [waiting for _, waiting in line], now, lambda place: self._has_news(line[place][0], now)
        )
        commanded = {} if all(chosen) else _commanded(compress(line, chosen))
        self._line, taken = [], []
        for (work_batch, waiting), is_taken in zip(line, chosen, strict=True):
            if is_taken:
                taken.append(work_batch)
                if not waiting.are_starts:
                    self._with_news.pop(work_batch.shard, None)
            elif waiting.are_starts and work_batch.shard in commanded:
                # Or a trigger would take the slot from a time that was due before it.
                along, rest = _split(work_batch, commanded[work_batch.shard])
                if along:
                    taken.append(WorkBatch(work_batch.shard, along))
                self._line.append((work_batch._replace(items=rest), waiting._replace(size=len(rest))))
            else:
                self._line.append((work_batch, waiting))
        self.burst_seconds = burst_seconds(waiting for _, waiting in self._line)
        return taken

    def _join(self, work_batch: WorkBatch, hurry_time: float) -> None:
        are_starts, is_delivery = _has_due_times(work_batch), work_batch.delivery is not None
        self._line.append(
            (
                work_batch,
                Waiting(work_batch.shard, len(work_batch.items), are_starts, is_delivery, hurry_time),
            )
        )

    def _has_news(self, due_times: WorkBatch, now: float) -> bool:
        keys = self._with_news.get(due_times.shard)
        return keys is not None and any(
            type(due) is Due and due.key in keys and due.time <= now for due in due_times.items
        )


def _has_due_times(work_batch: WorkBatch) -> bool:
    """The generator mixes them with nothing else."""
    return bool(work_batch.items) and type(work_batch.items[0]) is Due


def _commanded(entries: Iterable[tuple[WorkBatch, Waiting]]) -> dict[int, set[str]]:
    """By shard: the schedules that these hold a command for."""
    keys: dict[int, set[str]] = {}
    for work_batch, waiting in entries:
        for item in () if waiting.are_starts else work_batch.items:
            if type(item) is Requested and not isinstance(item.request, RunEvent):
                keys.setdefault(work_batch.shard, set()).add(item.key)
    return keys


def _split(due_times: WorkBatch, keys: set[str]) -> tuple[list[Item], list[Item]]:
    theirs: list[Item] = []
    rest: list[Item] = []
    for due in due_times.items:
        (theirs if type(due) is Due and due.key in keys else rest).append(due)
    return theirs, rest


def _hurry_time(work_batch: WorkBatch, now: float, max_wait_seconds: float) -> float:
    """At once if someone is waiting for it."""
    time = now + max_wait_seconds
    for item in work_batch.items:
        if type(item) is Requested:
            if item.ticket is not None or not isinstance(item.request, RunEvent):
                return now
        elif type(item) is Marker:
            if item.for_monitor:
                return now
            time = min(time, item.time + _MAX_MARKER_AGE_SECONDS)
    return time
