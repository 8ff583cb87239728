"""Looks up holiday calendars by code, and gives their holidays and weekends as sets of day numbers.

The `holidays` package is imported only once a schedule names a calendar.
"""

import difflib
import re
import warnings
from collections.abc import Iterable, Mapping
from datetime import date, timedelta
from functools import cache, lru_cache
from typing import TYPE_CHECKING

from ...messages.definition import Holidays
from ...messages.errors import Refusal, quoted
from ...messages.limits import FIRST_YEAR, LAST_YEAR
from ...messages.scalars import tidy
from . import bits
from .patterns import ALL_DAYS, ALL_YEARS, day_number

_DAY_COUNT = ALL_DAYS.bit_length()
# 1970 began on a Thursday, so its first weekend was the days 2 and 3.
_SATURDAYS_AND_SUNDAYS = bits.multiples(7, _DAY_COUNT) * 0b1100

if TYPE_CHECKING:
    from holidays import HolidayBase

_MAX_CHARACTERS = 100
_SEPARATORS = re.compile(r"[ _./:-]+")
_MAX_LISTED = 20
_LONGEST_CODE = 4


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
    """Returns the days on which all of the calendars are open. With none, the week is Monday to Friday."""
    days_off = holiday_days(holidays) | (0 if holidays.codes else _SATURDAYS_AND_SUNDAYS)
    for code in holidays.codes:
        days_off |= _weekends_of(code)
    return ALL_DAYS & ~days_off


def holiday_on(holidays: Holidays, day: date) -> str | None:
    """Returns in words which holiday the day is, or None."""
    for code in holidays.codes:
        if name := _open_calendar(code, [day.year]).get(day):
            return f"{name}, a holiday of {code}"
    return "one of its own holidays" if day_number(day.year, day.month, day.day) in holidays.days else None


def covered_years(code: str) -> range:
    """Returns the years whose holidays the package knows. Outside them no day is skipped."""
    calendar = _open_calendar(code)
    return range(max(calendar.start_year, FIRST_YEAR), min(calendar.end_year, LAST_YEAR) + 1)


# A calendar takes long to read and 6 kB to keep, and the package has only so many.
@cache
def _holidays_of(code: str) -> int:
    return _day_set(_open_calendar(code, ALL_YEARS))


@cache
def _weekends_of(code: str) -> int:
    """Returns a country's weekend days, which may have moved, less those worked to make up a holiday."""
    calendar = _open_calendar(code, ALL_YEARS)
    weekends = _day_set(filter(calendar.is_weekend, map(date_of, range(_DAY_COUNT))))
    return weekends & ~_day_set(calendar.weekend_workdays)


def _day_set(days: Iterable[date]) -> int:
    first = date_of(0).toordinal()
    numbers = {day.toordinal() - first for day in days}
    return sum(1 << number for number in numbers if 0 <= number < _DAY_COUNT)


def read_holiday_code(written: str) -> str:
    """Returns the proper code of a country, a market or a subdivision: "de by" is "DE-BY"."""
    return _proper_code(tidy(written[:_MAX_CHARACTERS]))


def _open_calendar(code: str, years: Iterable[int] = ()) -> "HolidayBase":
    """Returns a new calendar each time, since one changes as it is read and threads cannot share it."""
    import holidays

    entity, _, subdivision = code.partition("-")
    # A language keeps the names of holidays from following the host's locale.
    calendar: HolidayBase = getattr(holidays, entity)(
        subdiv=subdivision or None, years=years, language="en_US", expand=False
    )
    return calendar


@lru_cache(maxsize=1024)
def _proper_code(written: str) -> str:
    entities = _entities()
    first, *rest = _SEPARATORS.split(written, maxsplit=1)
    whole = _squeeze(written)
    # Only a name has several words. "US-NY" and "AR-G" are subdivisions, though "USNY" and "ARG" are codes.
    if whole in entities and (not rest or len(whole) > _LONGEST_CODE):
        return entities[whole]
    if rest and (code := entities.get(_squeeze(first))):
        return _with_subdivision(code, rest[0], written)
    if nearest := _nearest(written, entities) or _nearest(first, entities):
        raise Refusal(f'{quoted(written)} is unknown; did you mean "{nearest}"?')
    raise Refusal(f'{quoted(written)} is unknown; expected a code such as "US", "DE-BY" or "NYSE"')


def _with_subdivision(country: str, part: str, written: str) -> str:
    calendar = _open_calendar(country)
    names = {**calendar.subdivisions_aliases, **{code: code for code in calendar.subdivisions}}
    known = {_squeeze(name): code for name, code in names.items()}
    if code := known.get(_squeeze(part)):
        return f"{country}-{code}"
    if not known:
        raise Refusal(f'{quoted(written)} is unknown; {country} has no subdivisions, so write "{country}"')
    if nearest := _nearest(part, known):
        raise Refusal(f'{quoted(written)} is unknown; did you mean "{country}-{nearest}"?')
    listed = ", ".join(calendar.subdivisions[:_MAX_LISTED]) + ", …" * (
        len(calendar.subdivisions) > _MAX_LISTED
    )
    raise Refusal(f"{quoted(written)} is unknown; the subdivisions of {country} are {listed}")


def _nearest(written: str, known: Mapping[str, str]) -> str | None:
    close = difflib.get_close_matches(_squeeze(written), known, n=1, cutoff=0.7)
    return known[close[0]] if close else None


@cache
def _entities() -> dict[str, str]:
    """Maps each code to itself, and each name to its first code."""
    from holidays.registry import COUNTRIES, FINANCIAL

    entities = {}
    for name, *codes in (*COUNTRIES.values(), *FINANCIAL.values()):
        entities[_squeeze(name)] = codes[0]
        entities |= {_squeeze(code): code for code in codes}
    return entities


def _squeeze(text: str) -> str:
    return _SEPARATORS.sub("", text).casefold()


# All years are read at once, and some calendars warn of each one for which their data is incomplete.
warnings.filterwarnings("ignore", module=rf"holidays\b|{re.escape(__name__)}")
