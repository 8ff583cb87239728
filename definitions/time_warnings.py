"""Finds times that are valid, and probably not the ones that their author meant."""

from collections.abc import Iterator, Mapping

from ..messages.definition import Definition, TimeSpec
from ..messages.errors import quoted
from ..messages.zones import load_zone
from ..rules.times.clock_changes import spans, utc_offset
from ..rules.times.dialects import parse_cron
from ..rules.times.patterns import DAY_SECONDS, Interval

# Zones whose names suggest a place with summer time, and that have none.
_FIXED_ZONES = {"EST": "America/New_York", "MST": "America/Denver", "GMT": "Europe/London"}
_YEAR_SECONDS = 366 * DAY_SECONDS


def time_warnings(definition: Definition, table: Mapping[str, object], now: int) -> Iterator[str]:
    """Yields the warnings of one schedule. `table` is the definition as it was written."""
    spec = definition.times
    intervals = [("every", spec.every_seconds)] if spec.every_seconds else []
    for expression in spec.cron:
        parsed = parse_cron(expression, spec.dialect)
        if isinstance(parsed, Interval):
            intervals.append((f"cron: {quoted(expression)}", parsed.period))
        elif parsed.dates.either_day and len(expression.split()) > 5 and "dialect" not in table:
            yield (
                f"cron: {quoted(expression)} sets both day fields, so it is due when either matches; "
                'in Spring both must, so set dialect = "spring", or dialect = "cron" if either is meant'
            )
    for key, period_seconds in intervals:
        if _ignores_the_zone(spec, period_seconds, now):
            yield (
                f"{key}: counts from 1970 in UTC, so timezone = {quoted(spec.timezone)} does not move it; "
                "for a local time of day, use cron fields or calendar"
            )
    yield from _zone_warnings(spec.timezone)
    if definition.sla and not spec.has_times:
        yield "sla: the schedule has no due times, so no alarm is raised if it never runs"


def _ignores_the_zone(spec: TimeSpec, period_seconds: int, now: int) -> bool:
    """Returns whether counting on the zone's clock would give other times in the coming year."""
    if spec.timezone == "UTC":
        return False
    zone = load_zone(spec.timezone)
    # A period that does not fit into days keeps to no time of day in any zone.
    if period_seconds % DAY_SECONDS and DAY_SECONDS % period_seconds:
        return False
    offsets = {utc_offset(zone, now), *(span.offset for span in spans(zone, now, now + _YEAR_SECONDS))}
    return any(offset % period_seconds for offset in offsets)


def _zone_warnings(zone: str) -> Iterator[str]:
    if place := _FIXED_ZONES.get(zone):
        yield f'timezone: "{zone}" has no summer time; to follow the clocks, write a place such as "{place}"'
    elif zone.startswith(("Etc/GMT+", "Etc/GMT-")) and (hours := int(zone.removeprefix("Etc/GMT"))):
        yield (
            f'timezone: "{zone}" is UTC{-hours:+}, since the sign of such names is reversed, '
            "and has no summer time; a place is safer"
        )
