"""Temporal's ScheduleSpec as the keys that say when a schedule is due."""

from collections.abc import Callable

from ...messages.amounts import written_duration
from ...messages.errors import Refusal
from .imported import Table, one_or_list
from .proto_json import Message
from .value_sets import SCALES, field_text

_CLOCK_FIELDS = ("second", "minute", "hour")
_CRON_FIELDS = ("minute", "hour", "day_of_month", "month", "day_of_week")

Note = Callable[[str], None]


def times_of(spec: Message, note: Note) -> Table:
    structured = _structured_tables(spec.parts("structuredCalendar"), note)
    intervals = [_interval(part) for part in spec.parts("interval")]
    expressions = [*map(_expression, structured), *spec.items("cronString")]
    if len(intervals) > 1:
        expressions += [f"@every {every}/{offset or '0s'}" for every, offset in intervals]
    every, offset = intervals[0] if len(intervals) == 1 else (None, None)
    calendars = [_written_table(part) for part in spec.parts("calendar")]
    skipped = _structured_tables(spec.parts("excludeStructuredCalendar"), note)
    skipped += map(_written_table, spec.parts("excludeCalendar"))
    jitter = spec.seconds("jitter")
    return {
        "cron": one_or_list(expressions),
        "calendar": calendars or None,
        "dialect": "temporal" if expressions or calendars else None,
        "every": every,
        "offset": offset,
        "skip": [_without_stars(table) for table in skipped] or None,
        "timezone": spec.text("timezoneName") or None,
        "start": spec.text("startTime") or None,
        "end": spec.text("endTime") or None,
        "jitter": written_duration(jitter) if jitter else None,
    }


def _structured_tables(calendars: list[Message], note: Note) -> list[Table]:
    tables = []
    for calendar in calendars:
        calendar.take("comment")
        values = {field: _values(field, calendar.parts(field)) for field in SCALES}
        # No ranges mean any year, but no value of any other field.
        values["year"] = values["year"] or set(SCALES["year"])
        if empty := [field for field, its_values in values.items() if not its_values]:
            note(f"an entry of {calendar.path} has no {empty[0]}, so it matches no time and is left out")
        else:
            tables.append({field: field_text(field, its_values) for field, its_values in values.items()})
    return tables


def _values(field: str, ranges: list[Message]) -> set[int]:
    values: set[int] = set()
    scale = SCALES[field]
    for each in ranges:
        start, end, step = each.count("start"), each.count("end"), each.count("step")
        end = max(start, end)
        if start < scale[0] or end > (7 if field == "day_of_week" else scale[-1]):
            raise Refusal(f"{each.path}: expected {scale[0]} to {scale[-1]}, got {start} to {end}")
        values.update(range(start, end + 1, step or 1))
    return {value % 7 for value in values} if field == "day_of_week" else values


def _written_table(calendar: Message) -> Table:
    calendar.take("comment")
    written = {field: calendar.take(field) for field in SCALES}
    return {
        field: ("0" if field in _CLOCK_FIELDS else "*") if value in (None, "") else value
        for field, value in written.items()
    }


def _expression(table: Table) -> str:
    is_plain = (table["second"], table["year"]) == ("0", "*")
    return " ".join(table[field] for field in (_CRON_FIELDS if is_plain else SCALES))


def _without_stars(table: Table) -> Table:
    return {field: text for field, text in table.items() if text != "*"} or {"year": "*"}


def _interval(interval: Message) -> tuple[str, str | None]:
    every, phase = interval.seconds("interval"), interval.seconds("phase")
    if every < 1:
        raise Refusal(f"{interval.path}.interval: expected at least 1s")
    # Temporal, too, counts in whole seconds.
    return written_duration(int(every)), written_duration(int(phase)) if phase >= 1 else None
