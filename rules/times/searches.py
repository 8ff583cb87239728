"""Finds and counts the times of a recurrence between two instants, both included."""

import weakref
from collections.abc import Generator, Iterator
from typing import NamedTuple
from zoneinfo import ZoneInfo

from . import bits
from .caches import SizedCache
from .clock_changes import Span, spans, utc_offset
from .day_kinds import DayKind, NearbyDays, sort_days
from .patterns import DAY_SECONDS, Interval
from .recurrence import KeptRecurrence

# A search looks at days one by one until it has seen this many, or gone this far. Then it sorts all days.
_MAX_NEARBY_DAYS = 64
_MAX_NEARBY_SECONDS = 370 * DAY_SECONDS

# Only long searches use these, so a spec with many kinds drops nothing that a coming due time needs.
_SORTED_DAYS: SizedCache[object, tuple[tuple[int, DayKind], ...]] = SizedCache(32 * 2**20)


class IntervalSearch:
    """Searches one interval with nothing skipped, by arithmetic alone."""

    __slots__ = ("__weakref__", "offset", "period")

    def __init__(self, period: int, offset: int) -> None:
        self.period = period
        self.offset = offset

    def earliest(self, first: int, last: int) -> int | None:
        found = first + (self.offset - first) % self.period
        return found if found <= last else None

    def latest(self, first: int, last: int) -> int | None:
        found = last - (last - self.offset) % self.period
        return found if found >= first else None

    def total(self, first: int, last: int) -> int:
        return (last - self.offset) // self.period - (first - 1 - self.offset) // self.period


class _DayPart(NamedTuple):
    """The part of one local day that lies in one span."""

    span: Span
    kind: DayKind
    midnight: int  # the instant at which a clock with the span's offset shows 00:00


class DaySearch:
    """Goes from one day that has times to the next, so its cost never depends on how many are skipped."""

    __slots__ = ("__weakref__", "_nearby", "_recurrence", "_zone")

    def __init__(self, recurrence: KeptRecurrence, zone: ZoneInfo, nearby: NearbyDays | None) -> None:
        """Makes a search. Without `nearby` it sorts all days, which suits questions about scattered ones."""
        self._recurrence = recurrence
        self._zone = zone
        self._nearby = nearby

    def earliest(self, first: int, last: int) -> int | None:
        for part in self._parts(first, last):
            start, due = self._due(part)
            if due:
                return start + bits.lowest(due)
        return None

    def latest(self, first: int, last: int) -> int | None:
        for part in self._parts(first, last, descending=True):
            start, due = self._due(part)
            if due:
                return start + bits.highest(due)
        return None

    def total(self, first: int, last: int) -> int:
        periods = [interval.period for interval in self._recurrence.intervals]
        # The kind is kept beside its count, so that no other can take its id.
        by_likeness: dict[tuple[int, ...], tuple[int, DayKind]] = {}
        total = 0
        for part in self._parts(first, last):
            span, kind, midnight = part
            if span.repeated or midnight < span.first or midnight + DAY_SECONDS > span.last:
                total += self._due(part)[1].bit_count()
                continue
            # Whole days of one kind have the same times wherever their intervals are in phase.
            likeness = (id(kind), *[midnight % period for period in periods])
            if likeness not in by_likeness:
                by_likeness[likeness] = self._due(part)[1].bit_count(), kind
            total += by_likeness[likeness][0]
        return total

    def skips(self, instant: int) -> bool:
        day, second = divmod(instant + utc_offset(self._zone, instant), DAY_SECONDS)
        kind = self._kind_of(day)
        return kind is None or not kind.open_seconds >> second & 1

    def _kind_of(self, day: int) -> DayKind | None:
        if self._nearby:
            return self._nearby.kind_of(day)
        return next((kind for days, kind in self._sorted_days() if day >= 0 and days >> day & 1), None)

    def _sorted_days(self) -> tuple[tuple[int, DayKind], ...]:
        kinds = _SORTED_DAYS.get(key := weakref.ref(self))
        if kinds is None:
            kinds = sort_days(self._recurrence.parsed())
            size_bytes = sum(bits.size_bytes(days) + kind.size_bytes for days, kind in kinds)
            _SORTED_DAYS.put(key, kinds, size_bytes)
        return kinds

    def _parts(self, first: int, last: int, descending: bool = False) -> Iterator[_DayPart]:
        """Yields every part of a day that may hold a time."""
        if self._nearby:
            first, last = yield from self._nearby_parts(self._nearby, first, last, descending)
        if first <= last:
            yield from self._sorted_parts(first, last, descending)

    def _nearby_parts(
        self, nearby: NearbyDays, first: int, last: int, descending: bool
    ) -> Generator[_DayPart, None, tuple[int, int]]:
        """Yields the parts of the nearest days, and returns the instants that are left to search."""
        if descending:
            near_first, near_last = max(first, last - _MAX_NEARBY_SECONDS), last
        else:
            near_first, near_last = first, min(last, first + _MAX_NEARBY_SECONDS)
        seen = 0
        for span in spans(self._zone, near_first, near_last, descending=descending):
            first_day, last_day = _days_of(span)
            for day, kind in nearby.kinds_between(first_day, last_day, span.jumped_seconds > 0, descending):
                midnight = day * DAY_SECONDS - span.offset
                if _is_certain(kind, span) or any(ticks.on_day(midnight) for ticks in kind.ticks):
                    yield _DayPart(span, kind, midnight)
                seen += 1
                if seen == _MAX_NEARBY_DAYS:
                    if descending:
                        return first, max(midnight, span.first) - 1
                    return min(midnight + DAY_SECONDS, span.last + 1), last
        return (first, near_first - 1) if descending else (near_last + 1, last)

    def _sorted_parts(self, first: int, last: int, descending: bool) -> Iterator[_DayPart]:
        kinds = self._sorted_days()
        for span in spans(self._zone, first, last, descending=descending):
            first_day, last_day = _days_of(span)
            candidates = []
            days = 0
            for all_days, kind in kinds:
                certain = _is_certain(kind, span)
                possible = certain or any(ticks.on_any_day(span.offset) for ticks in kind.ticks)
                if possible and (kind_days := bits.window(all_days, first_day, last_day)):
                    candidates.append((kind_days, kind, certain))
                    days |= kind_days
            for index in bits.members(days, descending=descending):
                midnight = (first_day + index) * DAY_SECONDS - span.offset
                for kind_days, kind, certain in candidates:
                    if kind_days >> index & 1:
                        if certain or any(ticks.on_day(midnight) for ticks in kind.ticks):
                            yield _DayPart(span, kind, midnight)
                        break

    def _due(self, part: _DayPart) -> tuple[int, int]:
        """Returns the part's first instant, and its due seconds counted from there."""
        span, kind, midnight = part
        first_second = max(span.first - midnight, 0)
        due = kind.wildcard_seconds
        if kind.fixed_seconds and not span.repeated:
            due = due | kind.fixed_seconds if due else kind.fixed_seconds
        for interval in self._recurrence.intervals:
            due |= _ticks(interval, midnight) & kind.open_seconds
        if span.jumped_seconds and self._recurrence.makes_up_fixed_time and self._jumps_over_fixed_time(span):
            due |= 1 << first_second & kind.open_seconds
        if span.last - midnight < DAY_SECONDS - 1:
            due &= bits.between(0, span.last - midnight)
        return midnight + first_second, due >> first_second if first_second else due

    def _jumps_over_fixed_time(self, jump: Span) -> bool:
        last = jump.first + jump.offset - 1
        first = last - jump.jumped_seconds + 1
        for day in range(first // DAY_SECONDS, last // DAY_SECONDS + 1):
            unseen = bits.between(max(first - day * DAY_SECONDS, 0), last - day * DAY_SECONDS)
            if (kind := self._kind_of(day)) and kind.fixed_seconds & unseen:
                return True
        return False


def _days_of(span: Span) -> tuple[int, int]:
    return (span.first + span.offset) // DAY_SECONDS, (span.last + span.offset) // DAY_SECONDS


def _is_certain(kind: DayKind, span: Span) -> bool:
    """Returns whether a day of this kind is worth a look whatever its intervals do."""
    return bool(kind.fixed_seconds or kind.wildcard_seconds or span.jumped_seconds)


def _ticks(interval: Interval, midnight: int) -> int:
    phase = (interval.offset - midnight) % interval.period
    return bits.multiples(interval.period, DAY_SECONDS) << phase if phase < DAY_SECONDS else 0
