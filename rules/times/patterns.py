"""Holds parsed cron text as small values, and expands them on demand into sets of days and of seconds."""

import calendar
from datetime import date
from functools import cache, lru_cache
from typing import NamedTuple

from ...messages.limits import FIRST_YEAR, LAST_YEAR
from . import bits

DAY_SECONDS = 86_400
SUNDAY, SATURDAY = 0, 6
LAST = -1  # as the n of an nth weekday


def day_number(year: int, month: int, day: int) -> int:
    """Returns the days since 1970-01-01."""
    return (date(year, month, day) - date(FIRST_YEAR, 1, 1)).days


ALL_YEARS = range(FIRST_YEAR, LAST_YEAR + 1)
ALL_DAYS = bits.between(0, day_number(LAST_YEAR, 12, 31))
ALL_SECONDS = bits.between(0, DAY_SECONDS - 1)


class MonthDay(NamedTuple):
    """A day that moves with the month: `L`, `L-3`, `LW` or `15W`."""

    number: int  # counted back from the last day, which is 0, if not positive
    nearest_weekday: bool


class DatePattern(NamedTuple):
    month_days: int
    moving_days: frozenset[MonthDay]
    weekdays: int
    nth_weekdays: frozenset[tuple[int, int]]  # weekday and n
    either_day: bool  # whether one of the two day fields is enough
    months: int
    years: int  # bit 0 is the first year


class ClockPattern(NamedTuple):
    seconds: int
    minutes: int
    hours: int


class Cycle(NamedTuple):
    """The first `open_days` of every so many `days`, from `first_day` on."""

    days: int
    first_day: int
    open_days: int


class Pattern(NamedTuple):
    dates: DatePattern
    clock: ClockPattern
    # A fixed time fires once on the day of a clock change. Any other fires whenever the clock shows it.
    fixed: bool
    business_days: tuple[int, ...] = ()
    cycle: Cycle | None = None


class Interval(NamedTuple):
    period: int
    offset: int


# Room for every minute of the day, at 12 kB each at most.
@lru_cache(maxsize=2_048)
def seconds_of(clock: ClockPattern) -> int:
    """Returns the matching seconds of a day, counted from midnight."""
    in_an_hour = sum(clock.seconds << 60 * minute for minute in bits.members(clock.minutes))
    in_a_day = 0
    for hour in bits.members(clock.hours):
        in_a_day |= in_an_hour << 3_600 * hour
    return in_a_day


@lru_cache(maxsize=1024)
def days_of(dates: DatePattern) -> int:
    """Returns the matching day numbers of all years."""
    # A year is one of 14 shapes and a month one of 28, so each is worked out once.
    by_year_shape: dict[tuple[int, bool], int] = {}
    by_month_shape: dict[tuple[int, int], int] = {}
    days = 0
    for year_index in bits.members(dates.years):
        new_year, shape = _year(FIRST_YEAR + year_index)
        if shape not in by_year_shape:
            by_year_shape[shape] = 0
            for month in bits.members(dates.months):
                first, length = month_span(FIRST_YEAR + year_index, month)
                month_shape = (_weekday(first), length)
                if month_shape not in by_month_shape:
                    by_month_shape[month_shape] = _days_in_month(dates, *month_shape) >> 1
                by_year_shape[shape] |= by_month_shape[month_shape] << first - new_year
        days |= by_year_shape[shape] << new_year
    return days


@cache
def _year(year: int) -> tuple[int, tuple[int, bool]]:
    new_year = day_number(year, 1, 1)
    return new_year, (_weekday(new_year), calendar.isleap(year))


@cache
def month_span(year: int, month: int) -> tuple[int, int]:
    """Returns the number of the month's first day, and its length."""
    return day_number(year, month, 1), calendar.monthrange(year, month)[1]


def _weekday(day: int) -> int:
    return (day + 4) % 7  # 1970 began on a Thursday


def _days_in_month(dates: DatePattern, first_weekday: int, length: int) -> int:
    by_number = dates.month_days
    for moving in dates.moving_days:
        day = moving.number if moving.number > 0 else length + moving.number
        if 1 <= day <= length:
            by_number |= 1 << (
                _nearest_weekday(day, first_weekday, length) if moving.nearest_weekday else day
            )

    five_weeks = dates.weekdays * bits.multiples(7, 42)
    by_weekday = five_weeks >> first_weekday << 1
    for weekday, nth in dates.nth_weekdays:
        occurrences = range(1 + (weekday - first_weekday) % 7, length + 1, 7)
        if nth <= len(occurrences):
            by_weekday |= 1 << occurrences[nth if nth == LAST else nth - 1]

    return (by_number | by_weekday if dates.either_day else by_number & by_weekday) & bits.between(1, length)


def _nearest_weekday(day: int, first_weekday: int, length: int) -> int:
    """Returns the closest Monday to Friday within the same month."""
    weekday = (first_weekday + day - 1) % 7
    if weekday == SATURDAY:
        return day - 1 if day > 1 else day + 2
    if weekday == SUNDAY:
        return day + 1 if day < length else day - 2
    return day
