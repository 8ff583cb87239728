"""Reads the keys of a definition that decide its nominal times."""

import math
from datetime import datetime
from typing import Any, get_args
from zoneinfo import ZoneInfo

from msgspec.structs import astuple

from ..messages.definition import NO_HOLIDAYS, CalendarFields, Dialect, TimeSpec
from ..messages.durations import parse_period, parse_whole_seconds
from ..messages.errors import Refusal, quoted
from ..messages.limits import LAST_YEAR
from ..messages.scalars import read_text, word_reader
from ..messages.zones import load_zone
from ..rules.times.cron_text import normal_expression, split_zone_prefix
from .calendar_reader import MAX_DATES, bounded_pattern, read_calendar, read_holidays, read_skip
from .tables import Reader, read_entries, read_keys
from .written_times import parse_written_time

MAX_PATTERNS = 100


def build_time_spec(values: dict[str, Any], written: dict[str, Any], problems: list[str]) -> TimeSpec:
    """Joins `values`, read by `TIME_READERS` from the table `written`. Conflicts are added to `problems`."""
    expressions = values.get("cron", ())
    zone = _agreed_zone(values.get("timezone"), expressions, problems)
    every = values.get("every")
    if "offset" in values and written.get("every") is None:
        problems.append("offset: has no meaning without every")
    instants = _read_instants(values, zone, problems) if values.keys() & _INSTANT_KEYS else {}
    return TimeSpec(
        cron=tuple(sorted({text for _, text in expressions})),
        dialect=values.get("dialect", "cron"),
        every_seconds=every,
        offset_seconds=values.get("offset", 0) % every if every else 0,
        calendar=values.get("calendar", ()),
        skip=values.get("skip", ()),
        holidays=values.get("holidays", NO_HOLIDAYS),
        timezone=zone.key,
        **instants,
    )


def _agreed_zone(
    stated: ZoneInfo | None, expressions: list[tuple[ZoneInfo | None, str]], problems: list[str]
) -> ZoneInfo:
    """A schedule has one zone, whether `timezone` or a prefix names it."""
    zones = {prefix or stated for prefix, _ in expressions} | ({stated} if stated else set())
    if len(zones) > 1:
        names = " and ".join(sorted(zone.key if zone else "no zone" for zone in zones))
        problems.append(f"cron: a schedule has one zone, but this has {names}; name it once, in timezone")
    return (zones.pop() if len(zones) == 1 else stated) or load_zone("UTC")


def _read_instants(values: dict[str, Any], zone: ZoneInfo, problems: list[str]) -> dict[str, Any]:
    def reachable(value: object) -> float:
        seconds = parse_written_time(value, zone)
        if seconds >= datetime(LAST_YEAR + 1, 1, 1, tzinfo=zone).timestamp():
            raise Refusal(f"{quoted(value)} is after the year {LAST_YEAR}")
        return seconds

    readers: dict[str, Reader] = {
        "at": lambda value: tuple(sorted({math.floor(t) for t in read_entries(value, reachable, MAX_DATES)})),
        "start": lambda value: math.ceil(reachable(value)),
        "end": lambda value: math.floor(parse_written_time(value, zone, end_of_day=True)),
    }
    instants = read_keys({key: values.get(key) for key in readers}, readers, problems)
    if instants.get("start", -math.inf) > instants.get("end", math.inf):
        problems.append(f"end: {quoted(values['end'])} is before start, {quoted(values['start'])}")
    return instants


def _read_expression(value: object) -> tuple[ZoneInfo | None, str]:
    zone_name, text = split_zone_prefix(bounded_pattern(read_text(value)))
    return None if zone_name is None else load_zone(zone_name), normal_expression(text)


def _in_order(tables: list[CalendarFields]) -> tuple[CalendarFields, ...]:
    return tuple(sorted(set(tables), key=astuple))


_INSTANT_KEYS = ("at", "start", "end")

TIME_READERS: dict[str, Reader] = {
    "cron": lambda value: read_entries(value, _read_expression, MAX_PATTERNS),
    "dialect": word_reader(get_args(Dialect)),
    "every": parse_period,
    "offset": parse_whole_seconds,
    "calendar": lambda value: _in_order(read_entries(value, read_calendar, MAX_PATTERNS)),
    "skip": lambda value: _in_order(read_entries(value, read_skip, MAX_DATES)),
    "holidays": read_holidays,
    "timezone": lambda value: load_zone(read_text(value)),
    # These wait until the zone is known.
    **dict.fromkeys(_INSTANT_KEYS, lambda value: value),
}
