"""Sorts all days into kinds, such that the same patterns and skips apply to every day of a kind.

A long search then looks at a few sets of bits, and never tries and rejects candidates one by one.
"""

import math
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from itertools import islice, product
from typing import NamedTuple

from ...messages.definition import Holidays
from ...messages.errors import Refusal
from ...messages.limits import FIRST_YEAR
from . import bits
from .holiday_calendars import business_days, holiday_days
from .patterns import (
    ALL_DAYS,
    ALL_SECONDS,
    ALL_YEARS,
    DAY_SECONDS,
    ClockPattern,
    Cycle,
    Interval,
    Pattern,
    days_of,
    month_span,
    seconds_of,
)
from .recurrence import Recurrence

MAX_DAY_KINDS = 512
_MAX_COMPARISONS = 20_000  # of one effect on one kind
_KIND_BYTES = 500  # beside its sets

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


def kind_with(effects: Iterable[Effect], intervals: tuple[Interval, ...]) -> DayKind:
    """Returns the kind of a day to which just these effects apply."""
    seconds: dict[str, int] = {}
    for role, clock in effects:
        seconds[role] = seconds[role] | seconds_of(clock) if role in seconds else seconds_of(clock)
    return _finish(_PartialKind(0, **seconds), intervals)


def days_by_effect(recurrence: Recurrence, years: range) -> dict[Effect, int]:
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
    effects = sorted(days_by_effect(recurrence, ALL_YEARS).items(), key=lambda effect: effect[1] != ALL_DAYS)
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
