"""Parses one field of a cron expression or of a calendar table, into a set of bits."""

import re
from functools import lru_cache
from typing import NamedTuple

from ...messages.errors import Refusal, quoted
from ...messages.limits import FIRST_YEAR, LAST_YEAR
from .cron_text import MONTH_NAMES, WEEKDAY_NAMES
from .patterns import LAST, SATURDAY, MonthDay


class Grammar(NamedTuple):
    """What a dialect allows beyond lists, ranges and steps."""

    sunday: int = 0
    last_and_nth: bool = False  # L, LW, 5L, 5#2
    near_days: bool = False  # L-3, 15W
    wrapping_ranges: bool = False
    first_stepped_year: int = FIRST_YEAR  # where */4 counts from
    last_written_year: int = LAST_YEAR  # later ones than LAST_YEAR may be named, and never come
    week_ends_on_sunday: bool = False  # */2 counts from Monday, and 7 may begin a range


class Scale(NamedTuple):
    low: int
    high: int
    names: tuple[str, ...] = ()  # of the values from `low` on
    is_week: bool = False


SIXTY = Scale(0, 59)
HOURS = Scale(0, 23)
MONTHS = Scale(1, 12, tuple(name[:3] for name in MONTH_NAMES))
_MONTH_DAYS = Scale(1, 31)
_WEEKDAYS = tuple(name[:3] for name in WEEKDAY_NAMES)

_RANGE = re.compile(r"(?:\*|(\w+)(?:-(\w+))?|(?=/))(?:/(\w+))?")
_NUMBER = re.compile(r"[0-9]{1,9}")
_FROM_LAST = re.compile(r"L(?:-(\w+?))?(W?)")
_NEAR = re.compile(r"([0-9]+)W")
_NTH = re.compile(r"([0-9]+|[A-Z]{3})(?:L|#(\w+))")


@lru_cache(maxsize=4096)
def parse_values(text: str, scale: Scale, grammar: Grammar) -> int:
    values = 0
    for term in text.split(","):
        for value in _term_values(term, scale, grammar):
            values |= 1 << value
    return values


@lru_cache(maxsize=256)
def parse_years(text: str, grammar: Grammar) -> int:
    stepped = re.sub(r"(?<![^,])\*?/", f"{grammar.first_stepped_year}/", text)
    years = parse_values(stepped, Scale(FIRST_YEAR, grammar.last_written_year), Grammar())
    return years % (2 << LAST_YEAR) >> FIRST_YEAR


@lru_cache(maxsize=1024)
def parse_month_days(text: str, grammar: Grammar) -> tuple[int, frozenset[MonthDay]]:
    """Returns the days that are given by number, and those that move with the month."""
    days = 0
    moving = set()
    for term in text.split(","):
        if match := _FROM_LAST.fullmatch(term):
            _require(grammar.near_days if match[1] else grammar.last_and_nth, term)
            moving.add(MonthDay(-_value(match[1] or "0", Scale(0, 30)), nearest_weekday=bool(match[2])))
        elif match := _NEAR.fullmatch(term):
            _require(grammar.near_days, term)
            moving.add(MonthDay(_value(match[1], _MONTH_DAYS), nearest_weekday=True))
        else:
            days |= parse_values(term, _MONTH_DAYS, grammar)
    return days, frozenset(moving)


@lru_cache(maxsize=1024)
def parse_weekdays(text: str, grammar: Grammar) -> tuple[int, frozenset[tuple[int, int]]]:
    """Returns the weekdays and the nth weekdays, with Sunday as 0 whatever the dialect calls it."""
    scale = Scale(grammar.sunday, 7, _WEEKDAYS, is_week=True)
    weekdays = 0
    nth_weekdays = set()
    for term in text.split(","):
        if term == "L" and grammar.sunday == 1:
            weekdays |= 1 << SATURDAY  # to Quartz, the last day of the week
        elif match := _NTH.fullmatch(term):
            _require(grammar.last_and_nth, term)
            nth = _value(match[2], Scale(1, 5)) if match[2] else LAST
            nth_weekdays.add(((_value(match[1], scale) - grammar.sunday) % 7, nth))
        else:
            counted = _from_monday(term) if grammar.week_ends_on_sunday else term
            for value in _term_values(counted, scale, grammar):
                weekdays |= 1 << (value - grammar.sunday) % 7
    return weekdays, frozenset(nth_weekdays)


def has_numeric_weekday(text: str) -> bool:
    """Returns whether the field's meaning depends on the number that Sunday has."""
    return re.search(r"(?:^|[,-])[0-9]", text) is not None


def _from_monday(term: str) -> str:
    """Rewrites a term of a week that runs from Monday to Sunday, for one that begins on Sunday."""
    for written, meant in (("*/", "1/"), ("SUN/", "7/"), ("7-", "0-")):
        if term.startswith(written):
            return meant + term.removeprefix(written)
    return term


def _term_values(term: str, scale: Scale, grammar: Grammar) -> list[int]:
    match = _RANGE.fullmatch(term)
    if match is None:
        raise Refusal(f"expected *, a value, a range or a step, got {quoted(term)}")
    first_text, last_text, step_text = match.groups()
    if step_text and not (_NUMBER.fullmatch(step_text) and int(step_text)):
        raise Refusal(f"expected a step of at least 1, got {quoted(term)}")
    first = _value(first_text, scale) if first_text else scale.low
    implied_last = first if first_text and not step_text else scale.high
    last = _value(last_text, scale) if last_text else implied_last
    if scale.is_week and last == 0 < first:
        last = 7  # FRI-SUN
    if last >= first:
        values = list(range(first, last + 1))
    elif grammar.wrapping_ranges:
        top = scale.low + 6 if scale.is_week else scale.high
        values = [*range(first, top + 1), *range(scale.low, last + 1)]
    else:
        raise Refusal(f"the range {quoted(term)} runs backwards; write it as two ranges")
    return values[:: int(step_text or 1)]


def _value(text: str, scale: Scale) -> int:
    if text in scale.names:
        return scale.low + scale.names.index(text)
    if _NUMBER.fullmatch(text) and scale.low <= int(text) <= scale.high:
        return int(text)
    names = f" or {scale.names[0]} to {scale.names[-1]}" if scale.names else ""
    raise Refusal(f"expected {scale.low} to {scale.high}{names}, got {quoted(text)}")


def _require(allowed: bool, term: str) -> None:
    if not allowed:
        raise Refusal(f'{quoted(term)} is not part of this dialect; dialect = "quartz" has it')
