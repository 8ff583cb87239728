"""When a schedule is due, in English. It words the parsed patterns, so it agrees with every dialect."""

from datetime import datetime
from zoneinfo import ZoneInfo

from ...messages.amounts import duration_in_words
from ...messages.definition import TimeSpec
from ...messages.zones import load_zone
from ...rules.times.dialects import parse_calendar, parse_cron
from ...rules.times.patterns import Interval, Pattern
from .days import MONTHS, day_in_english, days_in_english
from .lists import few, joined
from .times_of_day import clock_in_english, clock_time

_SINGLE_UNITS = (86_400, 3_600, 60, 1)


def spec_in_english(spec: TimeSpec) -> str:
    zone = load_zone(spec.timezone)
    rules = [parse_cron(text, spec.dialect) for text in spec.cron]
    rules += [parse_calendar(table, spec.dialect) for table in spec.calendar]
    if spec.every_seconds:
        rules.append(Interval(spec.every_seconds, spec.offset_seconds))
    parts = [_interval(rule) if isinstance(rule, Interval) else _pattern(rule) for rule in rules]
    if spec.at:
        parts.append("once at " + joined(few([_moment(time, zone) for time in spec.at])))
    if not parts:
        return "Only when triggered"
    text = "; also ".join(few(parts))
    if spec.skip:
        skips = [_skip(parse_calendar(table, spec.dialect)) for table in spec.skip]
        text += "; except " + joined(few(skips))
    if spec.holidays:
        days_off = [f"holidays of {code}" for code in spec.holidays.codes]
        text += "; not on " + joined(few([*days_off, *map(day_in_english, spec.holidays.days)]), "or")
    bounds = [
        f"{word} {_moment(time, zone)}"
        for word, time in (("from", spec.start), ("until", spec.end))
        if time is not None
    ]
    if bounds:
        text += "; " + " ".join(bounds)
    if spec.at or spec.skip or spec.holidays or bounds or any(isinstance(rule, Pattern) for rule in rules):
        text += f" ({spec.timezone})"
    return text[0].upper() + text[1:]


def _interval(interval: Interval) -> str:
    """Intervals count from the Unix epoch, whatever the schedule's zone."""
    period, offset = interval
    text = "every " + duration_in_words(period).removeprefix("1 " if period in _SINGLE_UNITS else "")
    if period <= 3_600 and 3_600 % period == 0 and not offset:
        return text
    first = datetime.fromtimestamp(offset, load_zone("UTC"))
    clock = clock_time(first.hour, first.minute, first.second)
    if period == 86_400:
        return f"{text} at {clock} UTC"
    day = "" if 86_400 % period == 0 else f" on {first.day} {MONTHS[first.month]} {first.year}"
    return f"{text}, counted from {clock} UTC{day}"


def _pattern(pattern: Pattern) -> str:
    clock, dates = clock_in_english(pattern.clock), days_in_english(pattern)
    return f"{clock} {dates or ('every day' if clock.startswith('at') else '')}".strip()


def _skip(pattern: Pattern) -> str:
    clock, dates = clock_in_english(pattern.clock), days_in_english(pattern)
    return dates if clock == "every second" and dates else f"{clock} {dates}".strip()


def _moment(time: int, zone: ZoneInfo) -> str:
    at = datetime.fromtimestamp(time, zone)
    return f"{clock_time(at.hour, at.minute, at.second)} on {at.day} {MONTHS[at.month]} {at.year}"
