"""Works out the kinds of single days, so that a short search costs the same however many kinds there are."""

import weakref
from collections.abc import Iterator
from typing import NamedTuple

from . import bits
from .caches import SizedCache
from .day_kinds import DayKind, Effect, days_by_effect, kind_with
from .holiday_calendars import date_of, holiday_days
from .patterns import ALL_DAYS, ClockPattern, day_number
from .recurrence import KeptRecurrence, Recurrence

_LAST_DAY = bits.highest(ALL_DAYS)
_WHOLE_DAY = ClockPattern(bits.between(0, 59), bits.between(0, 59), bits.between(0, 23))
_EFFECT_BYTES = 250
# Enough for both sides of a midnight or a new year, and for a backfill beside them.
_KEPT_YEARS = 3
_KEPT_KINDS = 4


class _Year(NamedTuple):
    """One year of a recurrence. Each set of days counts from `first_day`."""

    first_day: int
    open_days: int  # neither holidays nor skipped whole by one table
    candidate_days: int  # the open days on which a pattern or an interval may be due
    effects: tuple[tuple[Effect, int], ...]  # each with its days


class _Recent(NamedTuple):
    """What one recurrence has needed lately, oldest first. It is replaced whole, so threads may share it."""

    years: dict[int, _Year]
    kinds: dict[tuple[int, int], DayKind]  # by the year's first day and the set of its effects that apply

    @property
    def size_bytes(self) -> int:
        effects = sum(len(year.effects) + 1 for year in self.years.values())
        return effects * _EFFECT_BYTES + sum(kind.size_bytes for kind in self.kinds.values())


_NOTHING = _Recent({}, {})
_SHARED: SizedCache[object, _Recent] = SizedCache(32 * 2**20)


class NearbyDays:
    """Remembers a few years and kinds: in the shared cache, or in itself if they are costly to work out."""

    __slots__ = ("__weakref__", "_own", "_recurrence")

    def __init__(self, recurrence: KeptRecurrence) -> None:
        self._recurrence = recurrence
        self._own = _NOTHING if recurrence.compressed_bytes else None

    @property
    def size_bytes(self) -> int:
        return self._recurrence.compressed_bytes + self._recent().size_bytes

    def kind_of(self, day: int) -> DayKind | None:
        """Returns the day's kind. It is None for a holiday, and may be for a day that is skipped whole."""
        return next((kind for _, kind in self.kinds_between(day, day, True, False)), None)

    def kinds_between(
        self, first_day: int, last_day: int, all_open: bool, descending: bool
    ) -> Iterator[tuple[int, DayKind]]:
        """Yields each day that may have times, or with `all_open` each that is open, and its kind."""
        first_day, last_day = max(first_day, 0), min(last_day, _LAST_DAY)
        if first_day > last_day:
            return
        for number in range(date_of(first_day).year, date_of(last_day).year + 1)[:: -1 if descending else 1]:
            year = self._year(number)
            days = year.open_days if all_open else year.candidate_days
            days &= bits.between(max(first_day - year.first_day, 0), last_day - year.first_day)
            for index in bits.members(days, descending=descending):
                yield year.first_day + index, self._kind(year, index)

    def _year(self, number: int) -> _Year:
        recent = self._recent()
        if (year := recent.years.get(number)) is None:
            year = _work_out_year(self._recurrence.parsed(), number)
            self._keep(recent._replace(years=dict([*recent.years.items(), (number, year)][-_KEPT_YEARS:])))
        return year

    def _kind(self, year: _Year, index: int) -> DayKind:
        day, recent = 1 << index, self._recent()
        key = year.first_day, sum(1 << place for place, (_, days) in enumerate(year.effects) if days & day)
        if (kind := recent.kinds.get(key)) is None:
            effects = (effect for effect, days in year.effects if days & day)
            kind = kind_with(effects, self._recurrence.intervals)
            self._keep(recent._replace(kinds=dict([*recent.kinds.items(), (key, kind)][-_KEPT_KINDS:])))
        return kind

    def _recent(self) -> _Recent:
        return self._own or _SHARED.get(weakref.ref(self)) or _NOTHING

    def _keep(self, recent: _Recent) -> None:
        if self._own:
            self._own = recent
        else:
            _SHARED.put(weakref.ref(self), recent, recent.size_bytes)


def _work_out_year(recurrence: Recurrence, number: int) -> _Year:
    first_day, last_day = day_number(number, 1, 1), day_number(number, 12, 31)
    open_days = bits.between(0, last_day - first_day)
    if recurrence.holidays:
        open_days &= ~(holiday_days(recurrence.holidays) >> first_day)
    due_days = open_days if recurrence.intervals else 0
    effects = []
    for (role, clock), all_days in days_by_effect(recurrence, range(number, number + 1)).items():
        if not (days := all_days >> first_day):
            continue
        if role != "skipped":
            due_days |= days
        elif clock == _WHOLE_DAY:
            open_days &= ~days
            continue
        effects.append(((role, clock), days))
    return _Year(first_day, open_days, due_days & open_days, tuple(effects))
