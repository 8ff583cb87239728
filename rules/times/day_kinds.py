"""Sorts all days into kinds, such that the same patterns and skips apply to every day of a kind.

A long search then looks at a few sets of bits, and never tries and rejects candidates one by one. A short one
works out the kinds of single days, so that it costs the same however many kinds there are.
"""

import math
import weakref
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import islice, product
from typing import NamedTuple

from ...messages.definition import NO_HOLIDAYS, Holidays
from ...messages.errors import Refusal
from ...messages.limits import FIRST_YEAR
from . import bits
from .caches import SizedCache
from .holiday_calendars import business_days, date_of, holiday_days
from .patterns import (
    ALL_DAYS,
    ALL_SECONDS,
    ALL_YEARS,
    DAY_SECONDS,
    ClockPattern,
    Cycle,
    DatePattern,
    Interval,
    Pattern,
    day_number,
    days_of,
    month_span,
    seconds_of,
)
from .recurrence import KeptRecurrence, Recurrence

MAX_DAY_KINDS = 512
_MAX_COMPARISONS = 20_000  # of one effect on one kind
_KIND_BYTES = 500  # beside its sets
_LAST_DAY = bits.highest(ALL_DAYS)
_WHOLE_DAY = ClockPattern(bits.between(0, 59), bits.between(0, 59), bits.between(0, 23))
_EFFECT_BYTES = 250
# Enough for both sides of a midnight or a new year, and for a backfill beside them.
_KEPT_YEARS = 3
_KEPT_KINDS = 4

# What a pattern does to a day: its role, which is "skipped", "fixed" or "wildcard", and at which seconds.
Effect = tuple[str, ClockPattern]


class OpenTicks(NamedTuple):
    """Tells without building a day's set of seconds whether any tick of an interval escapes the skips."""

    interval: Interval
    by_phase: bytes  # the open seconds, modulo the period
    grain: int  # from day to day, ticks shift by multiples of this
    by_grain: int  # the open seconds, modulo the grain

    def on_day(self, midnight: int) -> bool:
        """Returns whether a tick is left on the day that begins at `midnight`."""
        phase = (self.interval.offset - midnight) % self.interval.period
        return phase >> 3 < len(self.by_phase) and bool(self.by_phase[phase >> 3] >> (phase & 7) & 1)

    def on_any_day(self, utc_offset: int) -> bool:
        return bool(self.by_grain >> (self.interval.offset + utc_offset) % self.grain & 1)


class DayKind(NamedTuple):
    """The times of a kind of day, as sets of seconds from local midnight, without those that are skipped."""

    open_seconds: int
    fixed_seconds: int
    wildcard_seconds: int
    ticks: tuple[OpenTicks, ...]

    @property
    def size_bytes(self) -> int:
        sets = [self.fixed_seconds, self.wildcard_seconds, *(ticks.by_grain for ticks in self.ticks)]
        if self.open_seconds is not ALL_SECONDS:
            sets.append(self.open_seconds)
        return _KIND_BYTES + sum(map(bits.size_bytes, sets)) + sum(len(each.by_phase) for each in self.ticks)


class _PartialKind(NamedTuple):
    days: int
    skipped: int = 0
    fixed: int = 0
    wildcard: int = 0


def sort_days(recurrence: Recurrence) -> tuple[tuple[int, DayKind], ...]:
    """Returns each kind after its days. Holidays, and days that are skipped whole, belong to none."""
    return tuple((kind.days, _finish(kind, recurrence.intervals)) for kind in _partial_kinds(recurrence))


def check_day_kinds(recurrence: Recurrence) -> None:
    """Refuses a recurrence that has too many kinds of day."""
    # Each pattern can at most double them.
    if 2 ** (len(recurrence.patterns) + len(recurrence.skips)) > MAX_DAY_KINDS:
        _partial_kinds(recurrence)


def _kind_with(effects: Iterable[Effect], intervals: tuple[Interval, ...]) -> DayKind:
    """Returns the kind of a day to which just these effects apply."""
    seconds: dict[str, int] = {}
    for role, clock in effects:
        seconds[role] = seconds[role] | seconds_of(clock) if role in seconds else seconds_of(clock)
    return _finish(_PartialKind(0, **seconds), intervals)


def _days_by_effect(recurrence: Recurrence, years: range) -> dict[Effect, int]:
    """Returns the days of those years to which each effect applies.

    Patterns that do the same to a day act as one, so a list of dates does not make a kind of each.
    """
    days: defaultdict[Effect, int] = defaultdict(int)
    for skip in recurrence.skips:
        days["skipped", skip.clock] |= _matching_days(skip, recurrence.holidays, years)
    for pattern in recurrence.patterns:
        role = "fixed" if pattern.fixed else "wildcard"
        days[role, pattern.clock] |= _matching_days(pattern, recurrence.holidays, years)
    return days


def _partial_kinds(recurrence: Recurrence) -> list[_PartialKind]:
    holidays = recurrence.holidays
    kinds = [_PartialKind(ALL_DAYS & ~holiday_days(holidays) if holidays else ALL_DAYS)]
    comparisons = 0
    # What applies to all days splits nothing, so it is cheapest while there is still one kind.
    effects = sorted(_days_by_effect(recurrence, ALL_YEARS).items(), key=lambda effect: effect[1] != ALL_DAYS)
    for (role, clock), days in effects:
        seconds = seconds_of(clock)
        split = []
        for kind in kinds:
            inside = kind.days & days
            if not inside:
                split.append(kind)
                continue
            if inside != kind.days:
                split.append(kind._replace(days=kind.days ^ inside))
            else:
                inside = kind.days  # the same set, but shared rather than a copy
            changed = kind._replace(days=inside, **{role: getattr(kind, role) | seconds})
            if changed.skipped != ALL_SECONDS:
                split.append(changed)
        comparisons += len(kinds)
        if len(split) > MAX_DAY_KINDS or comparisons > _MAX_COMPARISONS:
            raise Refusal(
                f"{'skip' if role == 'skipped' else 'cron'}: the times and skips combine into too many "
                "kinds of day to search quickly; divide them among several schedules"
            )
        kinds = split
    return kinds


def _finish(kind: _PartialKind, intervals: tuple[Interval, ...]) -> DayKind:
    open_seconds, fixed, wildcard = ALL_SECONDS, kind.fixed, kind.wildcard
    if kind.skipped:
        open_seconds ^= kind.skipped
        fixed &= open_seconds
        wildcard &= open_seconds
    ticks = tuple(_open_ticks(interval, open_seconds) for interval in intervals)
    return DayKind(open_seconds, fixed, wildcard, ticks)


def _open_ticks(interval: Interval, open_seconds: int) -> OpenTicks:
    by_phase = bits.remainders(open_seconds, interval.period)
    grain = math.gcd(interval.period, DAY_SECONDS)
    as_bytes = by_phase.to_bytes(by_phase.bit_length() // 8 + 1, "little")
    return OpenTicks(interval, as_bytes, grain, bits.remainders(by_phase, grain))


def _matching_days(pattern: Pattern, holidays: Holidays, years: range) -> int:
    """Returns the day numbers in those years that meet all of the pattern's conditions on dates."""
    wanted_years = pattern.dates.years & bits.between(years[0] - FIRST_YEAR, years[-1] - FIRST_YEAR)
    if not wanted_years:
        return 0
    days = days_of(pattern.dates._replace(years=wanted_years))
    if pattern.cycle:
        days &= _cycle_days(pattern.cycle)
    if pattern.business_days:
        counted = 0
        for nth in pattern.business_days:
            counted |= _nth_business_days(holidays, nth, years)
        days &= counted
    return days


def _cycle_days(cycle: Cycle) -> int:
    beginnings = bits.multiples(cycle.days, ALL_DAYS.bit_length())
    return beginnings * bits.between(0, cycle.open_days - 1) << cycle.first_day


@lru_cache(maxsize=1024)
def _nth_business_days(holidays: Holidays, nth: int, years: range) -> int:
    """Returns that day of each month that has so many. A negative `nth` counts from the month's end."""
    all_business_days = business_days(holidays)
    days = 0
    for year, month in product(years, range(1, 13)):
        first, length = month_span(year, month)
        in_order = bits.members(bits.window(all_business_days, first, first + length - 1), descending=nth < 0)
        for index in islice(in_order, abs(nth) - 1, abs(nth)):
            days |= 1 << first + index
    return days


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
_NO_TIMES = DayKind(ALL_SECONDS, 0, 0, ())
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
            kind = _kind_with(effects, self._recurrence.intervals)
            self._keep(recent._replace(kinds=dict([*recent.kinds.items(), (key, kind)][-_KEPT_KINDS:])))
        return kind

    def _recent(self) -> _Recent:
        return self._own or _SHARED.get(weakref.ref(self)) or _NOTHING

    def _keep(self, recent: _Recent) -> None:
        if self._own:
            self._own = recent
        else:
            _SHARED.put(weakref.ref(self), recent, recent.size_bytes)


class _DaysOfOnePattern(NearbyDays):
    """Serves a lone pattern, the usual recurrence, from caches that all with its dates or clock share."""

    __slots__ = ("_pattern",)

    def __init__(self, recurrence: KeptRecurrence, pattern: Pattern) -> None:
        super().__init__(recurrence)
        self._pattern = pattern

    def _year(self, number: int) -> _Year:
        return _year_of_dates(self._pattern.dates, number)

    def _kind(self, year: _Year, index: int) -> DayKind:
        is_due = year.candidate_days >> index & 1
        return _kind_of_clock(self._pattern.clock, self._pattern.fixed) if is_due else _NO_TIMES


def nearby_days(kept: KeptRecurrence) -> NearbyDays:
    """Returns the cheapest `NearbyDays` that can serve a recurrence."""
    if not kept.compressed_bytes and not kept.intervals and not (recurrence := kept.parsed()).excludes_times:
        match recurrence.patterns:
            case [Pattern(business_days=(), cycle=None) as pattern]:
                return _DaysOfOnePattern(kept, pattern)
    return NearbyDays(kept)


@lru_cache(maxsize=8_192)
def _year_of_dates(dates: DatePattern, number: int) -> _Year:
    pattern = Pattern(dates, _WHOLE_DAY, fixed=False)
    return _work_out_year(Recurrence((pattern,), (), (), NO_HOLIDAYS), number)


@lru_cache(maxsize=2_048)  # room for every minute of the day
def _kind_of_clock(clock: ClockPattern, is_fixed: bool) -> DayKind:
    return _kind_with([("fixed" if is_fixed else "wildcard", clock)], ())


def _work_out_year(recurrence: Recurrence, number: int) -> _Year:
    first_day, last_day = day_number(number, 1, 1), day_number(number, 12, 31)
    open_days = bits.between(0, last_day - first_day)
    if recurrence.holidays:
        open_days &= ~(holiday_days(recurrence.holidays) >> first_day)
    due_days = open_days if recurrence.intervals else 0
    effects = []
    for (role, clock), all_days in _days_by_effect(recurrence, range(number, number + 1)).items():
        if not (days := all_days >> first_day):
            continue
        if role != "skipped":
            due_days |= days
        elif clock == _WHOLE_DAY:
            open_days &= ~days
            continue
        effects.append(((role, clock), days))
    return _Year(first_day, open_days, due_days & open_days, tuple(effects))
