"""Brings cron expressions and calendar fields into one normal form. `dialects` decides what they mean."""

import re

from ...messages.scalars import tidy

# Not the standard library's names, which follow the locale.
MONTH_NAMES = (
    *("JANUARY", "FEBRUARY", "MARCH", "APRIL", "MAY", "JUNE"),
    *("JULY", "AUGUST", "SEPTEMBER", "OCTOBER", "NOVEMBER", "DECEMBER"),
)
WEEKDAY_NAMES = ("SUNDAY", "MONDAY", "TUESDAY", "WEDNESDAY", "THURSDAY", "FRIDAY", "SATURDAY")

_ABBREVIATIONS = {
    name[:length]: name[:3] for name in MONTH_NAMES + WEEKDAY_NAMES for length in range(3, len(name) + 1)
} | {"WEDS": "WED"}

_WORD = re.compile(r"[A-Z]{4,}")
# No field begins or ends with a comma, and none is a lone hyphen, so these spaces never part two fields.
_LOOSE_JOINT = re.compile(r" ?(,) ?| (-) ")
_ZONE_PREFIX = re.compile(r"(?:CRON_)?TZ ?= ?[\"']?([^ \"']*)[\"']? ?", re.IGNORECASE)


def abbreviate(name: str) -> str:
    """Turns "Thursday" and "thurs" into "THU", and any other word into upper case."""
    return _ABBREVIATIONS.get(name.upper(), name.upper())


def normal_fields(text: str) -> str:
    """Returns the text in upper case, with three-letter names, and spaces only between fields."""
    joined = _LOOSE_JOINT.sub(lambda joint: joint[1] or joint[2], tidy(text).upper())
    return _WORD.sub(lambda word: abbreviate(word[0]), joined)


def normal_expression(text: str) -> str:
    if not text.startswith("@"):
        return normal_fields(text)
    keyword, space, rest = text.partition(" ")
    return keyword.lower() + space + rest


def split_zone_prefix(expression: str) -> tuple[str | None, str]:
    """Returns the zone that `CRON_TZ=` or `TZ=` names, if any, and the rest of the expression."""
    text = tidy(expression)
    prefix = _ZONE_PREFIX.match(text)
    return (prefix[1], text[prefix.end() :]) if prefix else (None, text)
