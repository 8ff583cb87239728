"""Parses cron expressions and calendar tables into patterns, under one of the three dialects."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

from msgspec.structs import astuple, replace

from ...messages.definition import CALENDAR_TEXT_FIELDS, CalendarFields, Dialect
from ...messages.durations import parse_period, parse_whole_seconds
from ...messages.errors import Refusal, collecting, quoted, unknown
from . import cron_fields
from .cron_fields import Grammar
from .cron_text import normal_expression, normal_fields
from .patterns import ClockPattern, Cycle, DatePattern, Interval, Pattern

_GRAMMARS: dict[Dialect, Grammar] = {
    "cron": Grammar(last_and_nth=True),
    "temporal": Grammar(first_stepped_year=2000),
    "quartz": Grammar(sunday=1, last_and_nth=True, near_days=True, wrapping_ranges=True),
}

_SHORTHANDS = {
    "@hourly": CalendarFields("0", "0"),
    "@daily": CalendarFields("0", "0", "0"),
    "@midnight": CalendarFields("0", "0", "0"),
    "@weekly": CalendarFields("0", "0", "0", day_of_week="SUN"),
    "@monthly": CalendarFields("0", "0", "0", day_of_month="1"),
    "@yearly": CalendarFields("0", "0", "0", day_of_month="1", month="1"),
    "@annually": CalendarFields("0", "0", "0", day_of_month="1", month="1"),
}

# In the order of `CALENDAR_TEXT_FIELDS`.
_FIELD_PARSERS: tuple[Callable[[str, Grammar], Any], ...] = (
    lambda text, grammar: cron_fields.parse_values(text, cron_fields.SIXTY, grammar),
    lambda text, grammar: cron_fields.parse_values(text, cron_fields.SIXTY, grammar),
    lambda text, grammar: cron_fields.parse_values(text, cron_fields.HOURS, grammar),
    cron_fields.parse_month_days,
    lambda text, grammar: cron_fields.parse_values(text, cron_fields.MONTHS, grammar),
    cron_fields.parse_weekdays,
    cron_fields.parse_years,
)


@lru_cache(maxsize=4096)
def parse_cron(expression: str, dialect: Dialect) -> Pattern | Interval:
    text = normal_expression(expression)
    if dialect == "temporal":
        text = text.partition("#")[0].strip()
    if text.startswith("@"):
        return _parse_shorthand(text, dialect)
    table = _resolve_question_marks(_split(text, dialect), dialect)
    either_day = dialect == "cron" and "*" not in (table.day_of_month[0], table.day_of_week[0])
    return _pattern(table, _GRAMMARS[dialect], dialect, either_day=either_day)


@lru_cache(maxsize=4096)
def parse_calendar(table: CalendarFields, dialect: Dialect) -> Pattern:
    """Parses a table. It may use every dialect's extras, since its named fields leave no doubt about them."""
    texts = {name: normal_fields(text).replace("?", "*") for name, text in _texts(table).items()}
    table = replace(table, **texts)
    if dialect == "quartz" and cron_fields.has_numeric_weekday(table.day_of_week):
        raise Refusal(
            f"day_of_week: {quoted(table.day_of_week)} is ambiguous beside Quartz, whose Sunday is 1; "
            "name the days"
        )
    grammar = _GRAMMARS[dialect]._replace(sunday=0, last_and_nth=True, near_days=True, wrapping_ranges=True)
    return _pattern(table, grammar, dialect)


def _parse_shorthand(text: str, dialect: Dialect) -> Pattern | Interval:
    keyword, _, rest = text.partition(" ")
    if keyword == "@every":
        period_text, slash, offset_text = rest.partition("/")
        period = parse_period(period_text)
        return Interval(period, parse_whole_seconds(offset_text) % period if slash else 0)
    if keyword == "@reboot":
        raise Refusal("is not a time, and a schedule belongs to no one machine")
    if keyword not in _SHORTHANDS:
        raise Refusal(unknown(keyword, [*_SHORTHANDS, "@every"]))
    if rest:
        raise Refusal(f"expected nothing after {keyword}, got {quoted(rest)}")
    return parse_calendar(_SHORTHANDS[keyword], dialect)


def _split(text: str, dialect: Dialect) -> CalendarFields:
    parts = text.split()
    if dialect == "quartz" and len(parts) not in (6, 7):
        raise Refusal(f"expected 6 or 7 fields, seconds first, got {len(parts)}")
    if len(parts) not in (5, 6, 7):
        raise Refusal(f"expected 5 fields (minute, hour, day, month, weekday), or 6 or 7, got {len(parts)}")
    if len(parts) == 5 or (len(parts) == 6 and dialect == "temporal"):
        parts.insert(0, "0")
    return CalendarFields(*parts)  # type: ignore[arg-type]


def _texts(table: CalendarFields) -> dict[str, str]:
    return dict(zip(CALENDAR_TEXT_FIELDS, astuple(table), strict=False))


def _resolve_question_marks(table: CalendarFields, dialect: Dialect) -> CalendarFields:
    if dialect == "quartz":
        if (table.day_of_month == "?") == (table.day_of_week == "?"):
            raise Refusal('exactly one of day_of_month and day_of_week must be "?"')
        if table.day_of_month == "?":
            return replace(table, day_of_month="*")
        return replace(table, day_of_week="*")
    unspecified = [name for name, text in _texts(table).items() if text == "?"]
    if not unspecified:
        return table
    if dialect == "cron" and cron_fields.has_numeric_weekday(table.day_of_week):
        raise Refusal(
            'a "?" beside a numeric weekday is ambiguous, since Sunday is 0 in cron and 1 in Quartz; '
            'set dialect = "quartz", or name the days'
        )
    return replace(table, **dict.fromkeys(unspecified, "*"))


def _pattern(table: CalendarFields, grammar: Grammar, dialect: Dialect, either_day: bool = False) -> Pattern:
    parsed = []
    problems: list[str] = []
    for (name, text), parse in zip(_texts(table).items(), _FIELD_PARSERS, strict=True):
        with collecting(problems, name):
            parsed.append(parse(text, grammar))
    if problems:
        raise Refusal(*problems)
    seconds, minutes, hours, (month_days, moving_days), months, (weekdays, nth_weekdays), years = parsed
    return Pattern(
        DatePattern(month_days, moving_days, weekdays, nth_weekdays, either_day, months, years),
        ClockPattern(seconds, minutes, hours),
        fixed=dialect != "temporal" and "*" not in (table.hour[0], table.minute[0]),
        business_days=table.business_days,
        cycle=Cycle(table.cycle_days, table.cycle_first_day, table.cycle_open_days)
        if table.cycle_days
        else None,
    )
