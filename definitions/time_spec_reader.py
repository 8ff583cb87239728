"""Reads the keys of a definition that decide its nominal times."""

import math
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

from msgspec.structs import astuple

from ..messages.definition import NO_HOLIDAYS, CalendarFields, Dialect, TimeSpec
from ..messages.durations import parse_period, parse_whole_seconds
from ..messages.errors import Refusal, quoted
from ..messages.limits import LAST_YEAR
from ..messages.scalars import read_text
from ..messages.zones import load_zone
from ..rules.times.cron_text import normal_expression, split_zone_prefix
from .calendar_reader import MAX_DATES, bounded_pattern, read_calendar, read_holidays, read_skip
from .keys import DURATION, TEXT, TIME, Key, one_or_list, word_key
from .tables import read_entries, read_keys
from .written_times import parse_written_time

MAX_PATTERNS = 100


def build_time_spec(values: dict[str, Any], written: dict[str, Any], problems: list[str]) -> TimeSpec:
    """Joins `values`, read by `TIME_KEYS` from the table `written`. Conflicts are added to `problems`."""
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
    """Returns the schedule's one zone, whether `timezone` or a cron prefix names it."""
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

    in_zone = {
        "at": Key(lambda at: tuple(sorted(set(map(math.floor, read_entries(at, reachable, MAX_DATES)))))),
        "start": Key(lambda start: math.ceil(reachable(start))),
        "end": Key(lambda end: math.floor(parse_written_time(end, zone, end_of_day=True))),
    }
    instants = read_keys({key: values.get(key) for key in in_zone}, in_zone, problems)
    if instants.get("start", -math.inf) > instants.get("end", math.inf):
        problems.append(f"end: {quoted(values['end'])} is before start, {quoted(values['start'])}")
    return instants


def _read_expression(value: object) -> tuple[ZoneInfo | None, str]:
    zone_name, text = split_zone_prefix(bounded_pattern(read_text(value)))
    return None if zone_name is None else load_zone(zone_name), normal_expression(text)


def _in_order(tables: list[CalendarFields]) -> tuple[CalendarFields, ...]:
    return tuple(sorted(set(tables), key=astuple))


def _read_later(value: object) -> object:
    """Leaves a time as it is written, until `_read_instants` knows the zone."""
    return value


_CALENDAR = {"$ref": "#/definitions/calendar"}

TIME_KEYS = {
    "cron": Key(
        lambda value: read_entries(value, _read_expression, MAX_PATTERNS),
        one_or_list(TEXT),
        'A cron expression such as "30 23 * * Mon-Fri", or a list.',
    ),
    "dialect": word_key(Dialect, "Whose rules cron expressions follow. Default: cron."),
    "every": Key(parse_period, DURATION, 'An even interval such as "15m", counted from 1970 in UTC.'),
    "offset": Key(parse_whole_seconds, DURATION, "Shifts the times of `every` later."),
    "calendar": Key(
        lambda value: _in_order(read_entries(value, read_calendar, MAX_PATTERNS)),
        one_or_list(_CALENDAR),
        "Tables whose fields must all match. The time is 00:00:00 if omitted.",
    ),
    "skip": Key(
        lambda value: _in_order(read_entries(value, read_skip, MAX_DATES)),
        one_or_list(TEXT, _CALENDAR),
        "Dates to leave out, or tables like those of `calendar`.",
    ),
    "holidays": Key(
        read_holidays,
        one_or_list(TEXT),
        'Days to leave out: codes such as "US", "DE-BY" or "NYSE", and dates.',
    ),
    "timezone": Key(
        lambda value: load_zone(read_text(value)), TEXT, 'An IANA zone such as "Europe/Berlin". Default: UTC.'
    ),
    "at": Key(_read_later, one_or_list(TIME), "One time or a list, each firing once."),
    "start": Key(_read_later, TIME, "Nothing is due before this time."),
    "end": Key(_read_later, TIME, "Nothing is due after this time. A date includes its whole day."),
}
_INSTANT_KEYS = [name for name, key in TIME_KEYS.items() if key.read is _read_later]
