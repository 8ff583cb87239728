"""Reads the tables and dates of `calendar`, `skip` and `holidays`."""

import re
from datetime import date
from typing import Any

from ..messages.definition import CALENDAR_TEXT_FIELDS, CalendarFields, Holidays
from ..messages.errors import Refusal, quoted
from ..messages.limits import FIRST_YEAR, LAST_YEAR
from ..messages.scalars import count_reader, tidy
from ..rules.times.holiday_codes import read_holiday_code
from .calendar_fields import normal_field, normal_hours, normal_month_days
from .tables import Reader, read_entries, read_table
from .written_times import parse_date

MAX_DATES = 1_000
MAX_PATTERN_CHARACTERS = 1_000
MAX_HOLIDAY_CODES = 8
MAX_CYCLE_WEEKS = 520
MAX_CYCLE_DAYS = 3_660

_MONTH_DAYS = 31
_ORDINAL = re.compile(r"[+-]?[0-9]{1,2}")
_ORDINAL_WORDS = {"first": 1, "second": 2, "third": 3, "fourth": 4, "fifth": 5, "last": -1}


def read_calendar(value: object) -> CalendarFields:
    given = {"second": "0", "minute": "0", "hour": "0"} | read_table(value, CALENDAR_READERS)
    # Left to match all seven days, "every 2 weeks" would fire daily in every other week.
    names_days = given.keys() & {"day_of_week", "day_of_month", "business_day"}
    return _fields(given, whole_weeks=bool(names_days))


def read_skip(value: object) -> CalendarFields:
    if isinstance(value, dict):
        return _fields(read_table(value, CALENDAR_READERS), whole_weeks=True)
    if not isinstance(value, str):
        raise Refusal(f'expected a table or a date such as "2030-12-25", got {quoted(value)}')
    day = _read_date(value)
    return CalendarFields(day_of_month=str(day.day), month=str(day.month), year=str(day.year))


def read_holidays(value: object) -> Holidays:
    entries = set(read_entries(value, _read_holiday, MAX_DATES))
    codes = sorted(entry for entry in entries if isinstance(entry, str))
    if len(codes) > MAX_HOLIDAY_CODES:
        raise Refusal(f"{len(codes):,} codes is over the limit of {MAX_HOLIDAY_CODES}")
    return Holidays(tuple(codes), tuple(sorted(entry for entry in entries if isinstance(entry, int))))


def bounded_pattern(text: str) -> str:
    if len(text) > MAX_PATTERN_CHARACTERS:
        raise Refusal(f"{len(text):,} characters is over the limit of {MAX_PATTERN_CHARACTERS:,}")
    return text


def _fields(given: dict[str, Any], *, whole_weeks: bool) -> CalendarFields:
    days, weeks, anchor = given.get("every_days"), given.get("every_weeks"), given.get("from")
    if days and weeks:
        raise Refusal("every_weeks: cannot be given beside every_days")
    if anchor is None and (days or weeks):
        raise Refusal(f"from: is required with every_{'days' if days else 'weeks'}, as the day to count from")
    if anchor is not None and not (days or weeks):
        raise Refusal("from: has no meaning without every_days or every_weeks")
    return CalendarFields(
        **{name: given[name] for name in CALENDAR_TEXT_FIELDS if name in given},
        business_days=given.get("business_day", ()),
        cycle_days=7 * weeks if weeks else days or 0,
        cycle_first_day=anchor or 0,
        cycle_open_days=7 if weeks and whole_weeks else 1,
    )


def _read_field(value: object) -> str:
    listed = value if isinstance(value, list) and value else [value]
    parts = [int(part) if isinstance(part, float) and part.is_integer() else part for part in listed]
    for part in parts:
        if isinstance(part, bool) or not isinstance(part, int | str):
            raise Refusal(f'expected a whole number or text such as "1-5", got {quoted(part)}')
    return normal_field(bounded_pattern(",".join(map(str, parts))))


def _read_business_days(value: object) -> tuple[int, ...]:
    terms = _read_field(value).lower().split(",")
    return tuple(sorted({ordinal for term in terms for ordinal in _read_ordinals(term)}))


def _read_ordinals(term: str) -> range:
    if term == "*":
        return range(1, _MONTH_DAYS + 1)
    ends = [_ordinal(end) for end in re.split(r"(?<=\w)-", term, maxsplit=1)]
    if not (all(ends) and ends[0] <= ends[-1] and ends[0] * ends[-1] > 0):
        raise Refusal(
            f'expected 1 to {_MONTH_DAYS}, "last", -2 for the one before the last, "1-5" or "*", '
            f"got {quoted(term)}"
        )
    return range(ends[0], ends[-1] + 1)


def _ordinal(text: str) -> int:
    """0 for what is none."""
    number = int(text) if _ORDINAL.fullmatch(text) else _ORDINAL_WORDS.get(text, 0)
    return number if abs(number) <= _MONTH_DAYS else 0


def _read_holiday(value: object) -> str | int:
    if not isinstance(value, str):
        raise Refusal(f'expected a code such as "US", "DE-BY" or "NYSE", or a date, got {quoted(value)}')
    is_date = re.search(r"^[0-9]|[0-9]{4}", tidy(value))
    return _read_day_number(value) if is_date else read_holiday_code(value)


def _read_day_number(value: object) -> int:
    if not isinstance(value, str):
        raise Refusal(f'expected a date such as "2030-01-31", got {quoted(value)}')
    return (_read_date(value) - date(FIRST_YEAR, 1, 1)).days


def _read_date(value: str) -> date:
    day = parse_date(value)
    if day.year > LAST_YEAR:
        raise Refusal(f"{quoted(value)} is outside the years {FIRST_YEAR} to {LAST_YEAR}")
    return day


CALENDAR_READERS: dict[str, Reader] = {
    **dict.fromkeys(CALENDAR_TEXT_FIELDS, _read_field),
    "hour": lambda value: normal_hours(_read_field(value)),
    "day_of_month": lambda value: normal_month_days(_read_field(value)),
    "business_day": _read_business_days,
    "every_days": count_reader(1, MAX_CYCLE_DAYS),
    "every_weeks": count_reader(1, MAX_CYCLE_WEEKS),
    "from": _read_day_number,
}
