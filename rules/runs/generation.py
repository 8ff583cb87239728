"""Works out which times are due: past a schedule's cursor, or within a backfill."""

import bisect
import math
from collections.abc import Container
from itertools import pairwise

from ...messages.definition import Definition
from ...messages.internal import BackfillTimes, BackfillWanted, DroppedTimes, Due, DueTime
from ...messages.states import Reason
from ..times import actual_time, timetable
from .model import MAX_WAITING_STARTS

# A backfill of only the unsuccessful times may pass over many that need nothing.
_MAX_BACKFILL_CANDIDATES = 2_000
_LISTED_STARTS = 2


class Times:
    """One schedule's nominal times, with their jitter."""

    __slots__ = ("at", "jitter_seconds", "key", "table")

    def __init__(self, key: str, definition: Definition) -> None:
        self.key = key
        self.table = timetable(definition.times)
        self.jitter_seconds = definition.jitter_seconds
        self.at = definition.times.at

    def actual(self, nominal_time: int) -> float:
        if not self.jitter_seconds:
            return float(nominal_time)
        return actual_time(self.key, nominal_time, self.jitter_seconds, self.table)

    def next_actual(self, cursor: int) -> float | None:
        following = self.table.next_after(cursor)
        return None if following is None else self.actual(following)

    def only_one(self, cursor: int, window_start: float, now: float) -> tuple[DueTime, float] | None:
        """Returns the due time and the next actual time, if just one is due and it is within its window."""
        neighbours = self.table.neighbours_after(cursor)
        if neighbours is None:
            return None
        previous, first, following = neighbours
        actual = self.actual(first)
        if window_start < actual <= now < following:
            return DueTime(first, actual, previous), self.actual(following)
        return None

    def last_reached(self, cursor: int, instant: float, jittered: bool) -> int:
        """Returns the last nominal time that `instant` has reached, or the cursor if none is past it."""
        if instant < cursor + 1:
            return cursor
        last = self.table.previous_before(math.floor(instant) + 1)
        # Jitter is below the gap, so only the very last one can still be ahead.
        if last is not None and jittered and self.actual(last) > instant:
            last = self.table.previous_before(last)
        return cursor if last is None else max(cursor, last)

    def take(self, cursor: int, until: int, most: int) -> list[DueTime]:
        """Returns up to `most` due times past the cursor, through `until`."""
        taken: list[DueTime] = []
        nominal_time = self.table.next_after(cursor)
        previous = None if nominal_time is None else self.table.previous_before(nominal_time)
        while nominal_time is not None and nominal_time <= until and len(taken) < most:
            taken.append(DueTime(nominal_time, self.actual(nominal_time), previous))
            previous, nominal_time = nominal_time, self.table.next_after(nominal_time)
        return taken

    def nth_after(self, cursor: int, count: int, until: int) -> int:
        """Returns the time that is `count` times past the cursor, which must be no later than `until`."""
        seconds = range(cursor, until + 1)
        return cursor + bisect.bisect_left(seconds, count, key=lambda t: self.table.count_between(cursor, t))

    def drop(self, reason: Reason, cursor: int, last: int) -> list[DroppedTimes]:
        """Returns the times past the cursor, through `last`, as ranges that are dropped.

        Each `at` begins a range, since only a row under its own id keeps it from being put again.
        """
        ends = {self.last_reached(cursor, at - 1, jittered=False) for at in self.at if cursor < at <= last}
        return [
            DroppedTimes(reason, self.take(after, end, 1)[0], end, self.table.count_between(after, end))
            for after, end in pairwise(sorted({cursor, *ends, last}))
        ]


def next_due_time(key: str, definition: Definition, cursor: int) -> float | None:
    """Returns the actual time of the first due time past the cursor."""
    return Times(key, definition).next_actual(cursor)


def generate(
    key: str,
    revision: int,
    definition: Definition,
    cursor: int,
    now: float,
    *,
    ignore_jitter: bool = False,
    until: int | None = None,
) -> Due:
    """Returns all that is due past the cursor as one batch, in little time however long the gap.

    Past the first two, times are only counted, as overruns. The invoker lists those that it has room for.
    `ignore_jitter` takes every nominal time up to now, even one whose actual time is still to come.
    `until` ends the batch at that nominal time instead.
    """
    times = Times(key, definition)
    if until is None and (lone := times.only_one(cursor, now - definition.catchup_window_seconds, now)):
        start, next_time = lone
        return Due(key, revision, cursor, start.nominal_time, next_time, now, [start], [])
    last = times.last_reached(cursor, now, jittered=not ignore_jitter) if until is None else until
    dropped: list[DroppedTimes] = []

    # A watched job has run regardless, and each of its times needs a row for its events to count.
    is_watched = not definition.capabilities.is_sent
    takes_all = is_watched and times.table.count_between(cursor, last) <= MAX_WAITING_STARTS
    window_start = cursor if takes_all else now - definition.catchup_window_seconds
    position = min(last, times.last_reached(cursor, window_start, jittered=True))
    if position > cursor:
        dropped += times.drop("not_buffered", cursor, position)

    if definition.catchup == "latest" and not takes_all:
        before_last = times.last_reached(position, last - 1, jittered=False)
        if before_last > position:
            dropped += times.drop("coalesced", position, before_last)
            position = before_last

    starts = times.take(position, last, _LISTED_STARTS)
    if starts and starts[-1].nominal_time < last:
        dropped += times.drop("buffer_overrun", starts[-1].nominal_time, last)
    return Due(key, revision, cursor, last, times.next_actual(last), now, starts, dropped)


def backfill_candidates(wanted: BackfillWanted, definition: Definition) -> list[DueTime]:
    """Returns the next times of a backfill, and one more, which shows whether it goes on."""
    most = wanted.room if wanted.only == "all" else _MAX_BACKFILL_CANDIDATES
    return Times(wanted.key, definition).take(wanted.cursor, wanted.until, most + 1)


def choose_backfill_times(
    wanted: BackfillWanted, candidates: list[DueTime], needless: Container[int]
) -> BackfillTimes:
    """Returns as many of the candidates as there is room for, passing over the needless ones."""
    starts: list[DueTime] = []
    cursor = wanted.cursor
    for candidate in candidates[:_MAX_BACKFILL_CANDIDATES]:
        if len(starts) == wanted.room:
            break
        cursor = candidate.nominal_time
        if cursor not in needless:
            starts.append(candidate)
    finished = not candidates or cursor == candidates[-1].nominal_time
    return BackfillTimes(wanted.key, wanted.suffix, wanted.cursor, cursor, finished, starts)
