"""Turns the table that an author wrote into a `WindowDefinition`."""

import math
from typing import Any

import msgspec

from ..messages.definition import TimeSpec
from ..messages.durations import parse_period
from ..messages.errors import Refusal, collecting, problems_of
from ..messages.windows import During, WindowDefinition
from ..rules.times import check_new_expressions, check_times, timetable
from .definition_reader import SCHEDULE_KEYS
from .keys import DURATION, Key, switch_key, word_key
from .tables import expect_table, key_label, plain, read_keys
from .time_spec_reader import build_time_spec
from .written_times import parse_written_time

MAX_WINDOW_BYTES = 8 * 1024
_YEAR_SECONDS = 366 * 86_400
_MAX_SPANS_CHECKED = 10_000


def read_window(table: object) -> WindowDefinition:
    """Reads a window's table, or refuses with all its problems."""
    problems: list[str] = []
    written = _plain_keys(table, problems)
    source = msgspec.msgpack.encode(written)
    if len(source) > MAX_WINDOW_BYTES:
        raise Refusal(f"definition: {len(source):,} bytes is over the limit of 8 KiB", code="too_large")
    values = read_keys(written, WINDOW_KEYS, problems)
    starts = build_time_spec(values, written, problems)
    if "end" in written and "cron" not in written:
        if "duration" in written:
            problems.append("end: cannot be given together with duration, unless cron repeats the window")
    elif "duration" not in written:
        problems.append('duration: is missing; expected how long the window lasts, such as "2h"')
    if problems:
        raise Refusal(*problems)

    duration_seconds = values.get("duration", 0)
    if "cron" in written:
        _check_repeating(starts, duration_seconds)
    elif starts.start is None:
        starts = TimeSpec(end=_end_of(written["end"], starts) if "end" in written else None)
    else:
        duration_seconds = duration_seconds or _end_of(written["end"], starts) - starts.start
        if duration_seconds < 1:
            raise Refusal("end: is the same time as start")
        starts = TimeSpec(at=(starts.start,))
    fields = {key: values[key] for key in ("labels", "during", "waive_deadlines") if key in values}
    return WindowDefinition(starts, duration_seconds, source=source, **fields)


def _plain_keys(table: object, problems: list[str]) -> dict[str, Any]:
    with problems_of("definition"):
        table = expect_table(table)
        written: dict[str, Any] = plain(dict.fromkeys(table, True))
    for key in list(written):
        del written[key]
        if table[key] is not None:
            with collecting(problems, key_label(key)):
                written[key] = plain(table[key])
    return written


def _end_of(written: object, starts: TimeSpec) -> int:
    """Returns when a single window ends. An end that is a date includes its whole day."""
    is_date = math.floor(parse_written_time(written, timetable(starts).zone)) != starts.end
    return (starts.end or 0) + is_date


def _check_repeating(starts: TimeSpec, duration_seconds: int) -> None:
    if not starts.cron:
        raise Refusal("cron: expected at least one expression")
    check_times(starts)
    check_new_expressions(starts)
    if starts.end is None and _has_no_gap(starts, duration_seconds):
        raise Refusal("duration: reaches the next time of cron each time, so the window would never end")


def _has_no_gap(starts: TimeSpec, duration_seconds: int) -> bool:
    """Says whether the window's first year is covered whole."""
    times = timetable(starts)
    first = latest = times.next_after(0)
    for _ in range(_MAX_SPANS_CHECKED):
        if first is None or latest is None:
            break
        if latest - first > _YEAR_SECONDS:
            return True
        following = times.previous_before(latest + duration_seconds + 1)
        latest = None if following == latest else following
    return False


def _as_for_schedules(key: str, help: str) -> Key:
    return msgspec.structs.replace(SCHEDULE_KEYS[key], help=help)


WINDOW_KEYS = {
    "labels": _as_for_schedules("labels", "It covers the schedules that have all of these. Default: all."),
    "start": _as_for_schedules("start", "When it begins. With cron, it does not begin before this."),
    "duration": Key(parse_period, DURATION, "How long it lasts each time."),
    "end": _as_for_schedules(
        "end", "When it ends, in place of duration. With cron, it does not begin later."
    ),
    "cron": _as_for_schedules("cron", "When it begins, for a window that repeats."),
    "dialect": SCHEDULE_KEYS["dialect"],
    "timezone": SCHEDULE_KEYS["timezone"],
    "during": word_key(During, "Whether starts wait for its end, or are skipped. Default: defer."),
    "waive_deadlines": switch_key("The times that it holds or skips raise no alarm for a missed deadline."),
    "description": SCHEDULE_KEYS["description"],
}
