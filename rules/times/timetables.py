"""Finds and counts a spec's nominal times, through a `Timetable` that equal specs share."""

import weakref
from bisect import bisect_left, bisect_right
from datetime import datetime
from functools import cache, lru_cache
from hashlib import blake2b
from typing import TypeVar
from zoneinfo import ZoneInfo

from msgspec import msgpack

from ...messages.definition import TimeSpec
from ...messages.limits import FIRST_YEAR, LAST_YEAR
from ...messages.zones import load_zone
from .caches import SizedCache
from .day_kinds import nearby_days
from .recurrence import KeptRecurrence, parse_recurrence
from .searches import DaySearch, IntervalSearch

_Search = DaySearch | IntervalSearch
T = TypeVar("T")

# The schedules that share a spec come due together, and all ask the same questions.
_RECENT_ANSWERS = 16_384
# Past this many `at` times, sorting all days once is cheaper than looking at the days around each.
_MAX_SINGLE_LOOKUPS = 16

# A spec's size also tells how costly its timetable is to make again.
# This is about twenty tables. Below this, whatever a cache has dropped is made again in about a millisecond.
_LARGE_SPEC_BYTES = 16 * 1024

_BASE_BYTES = 800
_PATTERN_BYTES = 700
_NUMBER_BYTES = 50


class Timetable:
    """The nominal times of one spec, in whole Unix seconds. Threads may share it."""

    __slots__ = ("__weakref__", "_at", "_first", "_last", "_nearby", "_search", "zone")

    def __init__(self, spec: TimeSpec, is_large: bool) -> None:
        self.zone: ZoneInfo = load_zone(spec.timezone)
        first, last = _horizon(self.zone)
        self._first = first if spec.start is None else max(first, spec.start)
        self._last = last if spec.end is None else min(last, spec.end)

        recurrence = parse_recurrence(spec)
        kept = KeptRecurrence(recurrence, spec if is_large else None)
        self._nearby = nearby_days(kept)
        by_days = DaySearch(kept, self.zone, self._nearby)
        self._search: _Search | None = by_days
        if not recurrence.patterns and not recurrence.intervals:
            self._search = None
        elif not recurrence.patterns and not recurrence.excludes_times and len(recurrence.intervals) == 1:
            self._search = IntervalSearch(*recurrence.intervals[0])

        repeating = self._search
        if len(spec.at) > _MAX_SINGLE_LOOKUPS:
            by_days = DaySearch(kept, self.zone, None)
            repeating = by_days if isinstance(repeating, DaySearch) else repeating
        # Only the instants that add something, so that counts are a plain sum.
        self._at = tuple(
            instant
            for instant in sorted(set(spec.at))
            if self._first <= instant <= self._last
            and not (recurrence.excludes_times and by_days.skips(instant))
            and (repeating is None or repeating.earliest(instant, instant) is None)
        )

    @property
    def worked_out_bytes(self) -> int:
        """Estimates what a large spec's timetable holds at present."""
        return self._nearby.size_bytes + len(self._at) * _NUMBER_BYTES

    def next_after(self, instant: int) -> int | None:
        first = max(instant + 1, self._first)
        if first > self._last:
            return None
        found = None if self._search is None else _earliest(weakref.ref(self._search), first, self._last)
        if self._at and first <= self._at[-1]:
            once = self._at[bisect_left(self._at, first)]
            return once if found is None else min(once, found)
        return found

    def neighbours_after(self, instant: int) -> tuple[int | None, int, int] | None:
        """Returns the next time between those before and after it, or None unless two times are left."""
        return _neighbours(weakref.ref(self), instant)

    def times_after(self, instant: int, count: int) -> list[int]:
        """Returns the next `count` times, or fewer if they run out."""
        times: list[int] = []
        while len(times) < count and (following := self.next_after(instant)) is not None:
            times.append(instant := following)
        return times

    def previous_before(self, instant: int) -> int | None:
        last = min(instant - 1, self._last)
        if last < self._first:
            return None
        found = None if self._search is None else _latest(weakref.ref(self._search), self._first, last)
        if self._at and last >= self._at[0]:
            once = self._at[bisect_right(self._at, last) - 1]
            return once if found is None else max(once, found)
        return found

    def count_between(self, after: int, until: int) -> int:
        """Returns the exact number of times later than `after` and no later than `until`."""
        first, last = max(after + 1, self._first), min(until, self._last)
        if first > last:
            return 0
        repeating = 0 if self._search is None else _total(weakref.ref(self._search), first, last)
        return repeating + bisect_right(self._at, last) - bisect_left(self._at, first)


# A large timetable is weighed whenever it is found, which the first time is before it has done any work.
_MIN_LARGE_BYTES = 64 * 1024

_SMALL: SizedCache[TimeSpec, Timetable] = SizedCache(24 * 2**20)
# For large specs that nobody holds between uses, as when the generator reads one for each due time.
_LARGE: SizedCache[bytes, Timetable] = SizedCache(48 * 2**20)
_LARGE_IN_USE: weakref.WeakValueDictionary[bytes, Timetable] = weakref.WeakValueDictionary()


def timetable(spec: TimeSpec) -> Timetable:
    """Returns the timetable that equal specs share.

    A large spec's is costly to make, so the spec itself holds it, and no cache can take it away.
    """
    return getattr(spec, "timetable", None) or _SMALL.get(spec) or _find_or_make(spec)


def _find_or_make(spec: TimeSpec) -> Timetable:
    size = _size_bytes(spec)
    if size <= _LARGE_SPEC_BYTES:
        _SMALL.put(spec, table := Timetable(spec, is_large=False), size)
        return table
    key = digest(spec)
    if (large := _LARGE_IN_USE.get(key)) is None:
        _LARGE_IN_USE[key] = large = Timetable(spec, is_large=True)
    _LARGE.put(key, large, max(large.worked_out_bytes, _MIN_LARGE_BYTES))
    vars(spec)["timetable"] = large
    return large


@cache
def _horizon(zone: ZoneInfo) -> tuple[int, int]:
    first, beyond = (
        int(datetime(year, 1, 1, tzinfo=zone).timestamp()) for year in (FIRST_YEAR, LAST_YEAR + 1)
    )
    return max(first, 0), beyond - 1


def _alive(reference: weakref.ref[T]) -> T:
    """Returns what a caller holds. The caches of answers refer to it weakly, to keep only numbers."""
    found = reference()
    assert found is not None
    return found


@lru_cache(maxsize=4_096)
def _neighbours(reference: weakref.ref[Timetable], instant: int) -> tuple[int | None, int, int] | None:
    table = _alive(reference)
    first = table.next_after(instant)
    following = None if first is None else table.next_after(first)
    return None if first is None or following is None else (table.previous_before(first), first, following)


@lru_cache(maxsize=_RECENT_ANSWERS)
def _earliest(search: weakref.ref[_Search], first: int, last: int) -> int | None:
    return _alive(search).earliest(first, last)


@lru_cache(maxsize=_RECENT_ANSWERS)
def _latest(search: weakref.ref[_Search], first: int, last: int) -> int | None:
    return _alive(search).latest(first, last)


@lru_cache(maxsize=_RECENT_ANSWERS)
def _total(search: weakref.ref[_Search], first: int, last: int) -> int:
    return _alive(search).total(first, last)


def digest(spec: TimeSpec) -> bytes:
    """Returns a key that stands for a spec without keeping it in memory."""
    return blake2b(msgpack.encode(spec), digest_size=32).digest()


def _size_bytes(spec: TimeSpec) -> int:
    """Estimates the memory of the spec together with its parsed form."""
    patterns = len(spec.cron) + len(spec.calendar) + len(spec.skip)
    numbers = len(spec.at) + len(spec.holidays.days)
    return _BASE_BYTES + patterns * _PATTERN_BYTES + numbers * _NUMBER_BYTES + len(msgpack.encode(spec))
