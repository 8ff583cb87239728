"""Holidays and weekends, as sets of day numbers."""

from collections.abc import Iterable
from datetime import date, timedelta
from functools import cache, lru_cache

from ...messages.definition import Holidays
from ...messages.limits import FIRST_YEAR, LAST_YEAR
from . import bits
from .holiday_codes import open_calendar
from .patterns import ALL_DAYS, ALL_YEARS, day_number

_DAY_COUNT = ALL_DAYS.bit_length()
# 1970 began on a Thursday, so its first weekend was the days 2 and 3.
_SATURDAYS_AND_SUNDAYS = bits.multiples(7, _DAY_COUNT) * 0b1100


def date_of(day: int) -> date:
    return date(FIRST_YEAR, 1, 1) + timedelta(day)


@lru_cache(maxsize=256)
def holiday_days(holidays: Holidays) -> int:
    days = sum(1 << day for day in holidays.days)
    for code in holidays.codes:
        days |= _holidays_of(code)
    return days


@lru_cache(maxsize=256)
def business_days(holidays: Holidays) -> int:
    """The days on which all of the calendars are open. With none, the week is Monday to Friday."""
    days_off = holiday_days(holidays) | (0 if holidays.codes else _SATURDAYS_AND_SUNDAYS)
    for code in holidays.codes:
        days_off |= _weekends_of(code)
    return ALL_DAYS & ~days_off


def holiday_on(holidays: Holidays, day: date) -> str | None:
    """Which holiday the day is, in words."""
    for code in holidays.codes:
        if name := open_calendar(code, [day.year]).get(day):
            return f"{name}, a holiday of {code}"
    return "one of its own holidays" if day_number(day.year, day.month, day.day) in holidays.days else None


def covered_years(code: str) -> range:
    """Outside these years the package knows no holiday, so none is skipped."""
    calendar = open_calendar(code)
    return range(max(calendar.start_year, FIRST_YEAR), min(calendar.end_year, LAST_YEAR) + 1)


# A calendar takes long to read and 6 kB to keep, and the package has only so many.
@cache
def _holidays_of(code: str) -> int:
    return _day_set(open_calendar(code, ALL_YEARS))


@cache
def _weekends_of(code: str) -> int:
    """A country's weekend may have moved, and some make up for a holiday by working on a weekend day."""
    calendar = open_calendar(code, ALL_YEARS)
    weekends = _day_set(filter(calendar.is_weekend, map(date_of, range(_DAY_COUNT))))
    return weekends & ~_day_set(calendar.weekend_workdays)


def _day_set(days: Iterable[date]) -> int:
    first = date_of(0).toordinal()
    numbers = {day.toordinal() - first for day in days}
    return sum(1 << number for number in numbers if 0 <= number < _DAY_COUNT)
