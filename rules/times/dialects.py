"""Parses cron expressions and calendar tables into patterns, under one of the dialects."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

from msgspec.structs import astuple, replace

from ...messages.definition import CALENDAR_TEXT_FIELDS, CalendarFields, Dialect
from ...messages.durations import parse_period, parse_whole_seconds
from ...messages.errors import Refusal, collecting, quoted, unknown
from . import cron_fields
from .cron_fields import Grammar
from .cron_text import normal_expression, normal_fields
from .foreign_expressions import advice_for, has_eventbridge_layout
from .patterns import ClockPattern, Cycle, DatePattern, Interval, Pattern


class DialectRules(NamedTuple):
    """How one scheduler reads an expression, and what it does when the clocks change."""

    grammar: Grammar
    field_counts: tuple[int, ...] = (5, 6, 7)
    expected_fields: str = "5 fields (minute, hour, day, month, weekday), or 6 or 7"
    sixth_is_year: bool = False
    either_day: bool = False
    needs_question_mark: bool = False
    repeats_fixed_time: bool = False  # when the clock shows it twice
    makes_up_fixed_time: bool = True  # at the jump, when the clock skips it


_QUARTZ_GRAMMAR = Grammar(sunday=1, last_and_nth=True, near_days=True, wrapping_ranges=True)

DIALECTS: dict[Dialect, DialectRules] = {
    "cron": DialectRules(Grammar(last_and_nth=True), either_day=True),
    "temporal": DialectRules(
        Grammar(first_stepped_year=2000),
        sixth_is_year=True,
        repeats_fixed_time=True,
        makes_up_fixed_time=False,
    ),
    "quartz": DialectRules(_QUARTZ_GRAMMAR, (6, 7), "6 or 7 fields, seconds first", needs_question_mark=True),
    "eventbridge": DialectRules(
        _QUARTZ_GRAMMAR._replace(last_written_year=2199),
        (6,),
        "6 fields (minute, hour, day, month, weekday, year)",
        sixth_is_year=True,
        needs_question_mark=True,
        makes_up_fixed_time=False,
    ),
    "spring": DialectRules(
        Grammar(last_and_nth=True, near_days=True, week_ends_on_sunday=True),
        (6,),
        "6 fields (second, minute, hour, day, month, weekday)",
        repeats_fixed_time=True,
        makes_up_fixed_time=False,
    ),
}

_DAY_FIELDS = ("day_of_month", "day_of_week")
_EVENTBRIDGE_WRAPPER = re.compile(r"CRON ?\((.*)\)")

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
    """Parses an expression. Stores hold those that it has ever taken, so it must go on taking them."""
    text = normal_expression(expression)
    if dialect == "temporal":
        text = text.partition("#")[0].strip()
    if dialect == "eventbridge" and (wrapped := _EVENTBRIDGE_WRAPPER.fullmatch(text)):
        text = wrapped[1].strip()
    rules = DIALECTS[dialect]
    try:
        if text.startswith("@"):
            return _parse_shorthand(text, dialect)
        table = _resolve_question_marks(_split(text, rules), dialect)
        either_day = rules.either_day and "*" not in (table.day_of_month[0], table.day_of_week[0])
        return _pattern(table, rules.grammar, rules, either_day=either_day)
    except Refusal:
        if advice := advice_for(text, dialect):
            raise Refusal(advice) from None
        raise


def check_question_marks(expression: str, dialect: Dialect) -> None:
    """Refuses a `?` outside the day fields, which shows that the fields are not where cron expects them."""
    if dialect != "cron" or "?" not in expression:
        return
    texts = _texts(_split(expression, DIALECTS[dialect]))
    for name in (name for name, text in texts.items() if text == "?" and name not in _DAY_FIELDS):
        advice = 'write "*" there, or set the dialect that this is written in'
        if has_eventbridge_layout(expression.split()):
            advice = (
                'for EventBridge\'s order, with the year last, set dialect = "eventbridge"; '
                'for seconds first, write "*" there'
            )
        raise Refusal(f'a "?" belongs only in a day field, and here it is the {name}; {advice}')


@lru_cache(maxsize=4096)
def parse_calendar(table: CalendarFields, dialect: Dialect) -> Pattern:
    """Parses a table. It may use every dialect's extras, since its named fields leave no doubt about them."""
    texts = {name: normal_fields(text).replace("?", "*") for name, text in _texts(table).items()}
    table = replace(table, **texts)
    rules = DIALECTS[dialect]
    if rules.grammar.sunday and cron_fields.has_numeric_weekday(table.day_of_week):
        raise Refusal(
            f"day_of_week: {quoted(table.day_of_week)} is ambiguous in this dialect, whose Sunday is 1; "
            "name the days"
        )
    grammar = rules.grammar._replace(
        sunday=0, last_and_nth=True, near_days=True, wrapping_ranges=True, week_ends_on_sunday=False
    )
    return _pattern(table, grammar, rules)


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


def _split(text: str, rules: DialectRules) -> CalendarFields:
    parts = text.split()
    if len(parts) not in rules.field_counts:
        raise Refusal(f"expected {rules.expected_fields}, got {len(parts)}")
    if len(parts) == 5 or (len(parts) == 6 and rules.sixth_is_year):
        parts.insert(0, "0")
    return CalendarFields(*parts)  # type: ignore[arg-type]


def _texts(table: CalendarFields) -> dict[str, str]:
    return dict(zip(CALENDAR_TEXT_FIELDS, astuple(table), strict=False))


def _resolve_question_marks(table: CalendarFields, dialect: Dialect) -> CalendarFields:
    if DIALECTS[dialect].needs_question_mark:
        if (table.day_of_month == "?") == (table.day_of_week == "?"):
            raise Refusal('exactly one of day_of_month and day_of_week must be "?"')
        if table.day_of_month == "?":
            return replace(table, day_of_month="*")
        return replace(table, day_of_week="*")
    unspecified = [name for name, text in _texts(table).items() if text == "?"]
    if dialect == "spring":
        unspecified = [name for name in unspecified if name in _DAY_FIELDS]
    if not unspecified:
        return table
    if dialect == "cron" and cron_fields.has_numeric_weekday(table.day_of_week):
        raise Refusal(
            'a "?" beside a numeric weekday is ambiguous, since Sunday is 0 in cron and 1 in Quartz; '
            'set dialect = "quartz" or "spring", or name the days'
        )
    return replace(table, **dict.fromkeys(unspecified, "*"))


def _pattern(
    table: CalendarFields, grammar: Grammar, rules: DialectRules, either_day: bool = False
) -> Pattern:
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
        fixed=not rules.repeats_fixed_time and "*" not in (table.hour[0], table.minute[0]),
        business_days=table.business_days,
        cycle=Cycle(table.cycle_days, table.cycle_first_day, table.cycle_open_days)
        if table.cycle_days
        else None,
    )
