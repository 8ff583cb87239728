"""Reads the tables and dates of `calendar`, `skip` and `holidays`."""

import re
from datetime import date
from typing import Any

from ..messages.definition import CALENDAR_TEXT_FIELDS, CalendarFields, Holidays
from ..messages.errors import Refusal, quoted
from ..messages.limits import FIRST_YEAR, LAST_YEAR
from ..messages.scalars import count_reader, tidy
from ..rules.times.cron_text import abbreviate, normal_fields
from ..rules.times.holiday_calendars import read_holiday_code
from .keys import TEXT, TEXT_OR_INTEGER, Key, count_from, one_or_list
from .tables import read_entries, read_table
from .written_times import parse_date

MAX_DATES = 1_000
MAX_PATTERN_CHARACTERS = 1_000
MAX_HOLIDAY_CODES = 8
_MAX_CYCLE_WEEKS = 520
_MAX_CYCLE_DAYS = 3_660

_MONTH_DAYS = 31
_ORDINAL = re.compile(r"[+-]?[0-9]{1,2}")
_ORDINAL_WORDS = {"first": 1, "second": 2, "third": 3, "fourth": 4, "fifth": 5, "last": -1}

_RANGE_JOINT = re.compile(r" (?:TO|THROUGH|THRU) | ?\.\. ?")
# A table's field has a name, so it can allow more than a field of a cron expression can.
# A slash before a name separates a list's items; before a number it is cron's own.
_LIST_JOINT = re.compile(r",? (?:AND|&) | ?[;|] ?|(?<=[A-Z]) ?/ ?(?=[A-Z])|(?<=[A-Z]{3})\.? (?=[A-Z]{3})")
_NAME = re.compile(r"([A-Z]{3,})\.?")
_ORDINAL_SUFFIX = re.compile(r"\b([0-9]+)(?:ST|ND|RD|TH)\b")
_WHOLE_HOUR = re.compile(r"([0-9]{1,2})(?::00){0,2} ?(?:([AP])\.?M\.?)?")


def read_calendar(value: object) -> CalendarFields:
    given = {"second": "0", "minute": "0", "hour": "0"} | read_table(value, CALENDAR_KEYS)
    # Left to match all seven days, "every 2 weeks" would fire daily in every other week.
    names_days = given.keys() & {"day_of_week", "day_of_month", "business_day"}
    return _fields(given, whole_weeks=bool(names_days))


def read_skip(value: object) -> CalendarFields:
    if isinstance(value, dict):
        return _fields(read_table(value, CALENDAR_KEYS), whole_weeks=True)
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
    return _normal_field(bounded_pattern(",".join(map(str, parts))))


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
    """Returns the number that "3", "-2" or "last" stands for, or 0 if the text is no ordinal."""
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


def _normal_field(text: str) -> str:
    """Turns "Mondays to Thurs." into "MON-THU"."""
    joined = _LIST_JOINT.sub(",", _RANGE_JOINT.sub("-", tidy(text).upper()))
    named = _NAME.sub(lambda name: abbreviate(name[1].replace("DAYS", "DAY")), joined)
    return normal_fields(_ORDINAL_SUFFIX.sub(r"\1", named))


def _read_hours(value: object) -> str:
    """Reads the field `hour`, in which "8am" and "8:00" stand for 8."""
    return ",".join(map(_hour, _read_field(value).split(",")))


def _read_month_days(value: object) -> str:
    return ",".join("L" if term == "LAST" else term for term in _read_field(value).split(","))


def _hour(term: str) -> str:
    match = _WHOLE_HOUR.fullmatch(term)
    if "-" in term and re.search(r":|[AP]\.?M", term):
        raise Refusal(f'{quoted(term)} may or may not include its last hour; write hours as in "9-16"')
    if match is None and ":" in term:
        raise Refusal(f"{quoted(term)} is not a whole hour; give hour and minute apart")
    if match is None or term.isdigit() or (match[2] and not 1 <= int(match[1]) <= 12):
        return term
    return str(int(match[1]) % 12 + 12 * (match[2] == "P") if match[2] else int(match[1]))


def _count_key(highest: int, help: str) -> Key:
    return Key(count_reader(1, highest), count_from(1) | {"maximum": highest}, help)


_FIELD = one_or_list(TEXT_OR_INTEGER)

CALENDAR_KEYS = {
    "second": Key(_read_field, _FIELD, '0 to 59, or text as in cron, such as "*/15".'),
    "minute": Key(_read_field, _FIELD, '0 to 59, or text as in cron, such as "*/15".'),
    "hour": Key(_read_hours, _FIELD, '0 to 23, or text as in cron, such as "9-17".'),
    "day_of_month": Key(_read_month_days, _FIELD, '1 to 31, or text as in cron, such as "L" for the last.'),
    "month": Key(_read_field, _FIELD, '1 to 12 or a name, or text as in cron, such as "Nov-Feb".'),
    "day_of_week": Key(
        _read_field, _FIELD, 'A name, or 0 to 7 from Sunday, or text as in cron, such as "Mon-Fri".'
    ),
    "year": Key(_read_field, _FIELD, "1970 to 2100, or text as in cron."),
    "business_day": Key(
        _read_business_days, _FIELD, 'A place among the month\'s business days: 1, "last", -2, "1-5" or "*".'
    ),
    "every_days": _count_key(_MAX_CYCLE_DAYS, "Every so many local days, counted from `from`."),
    "every_weeks": _count_key(_MAX_CYCLE_WEEKS, "Every so many weeks, counted from `from`."),
    "from": Key(_read_day_number, TEXT, "The first date of `every_days` or `every_weeks`."),
}
