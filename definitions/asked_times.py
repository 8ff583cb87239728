"""Works out which time a question or a command means, from text such as "yesterday 2am"."""

import math
import re
from datetime import date, datetime, timedelta

from msgspec.structs import replace

from ..messages.definition import Holidays, TimeSpec
from ..messages.durations import parse_duration
from ..messages.errors import Refusal, quoted
from ..messages.instants import LATEST_INSTANT
from ..messages.scalars import tidy
from ..rules.times import timetable
from ..rules.times.cron_text import WEEKDAY_NAMES, abbreviate
from .written_times import parse_written_time

_DAYS_AHEAD = {"yesterday": -1, "today": 0, "tomorrow": 1}
_WEEKDAYS = {name[:3]: number for number, name in enumerate(WEEKDAY_NAMES)}
_NAMED_DAY = re.compile(r"(last )?([a-z]+)(?: (.+))?", re.IGNORECASE)
_TIME_OF_DAY = re.compile(r"[0-9]{1,2}(?::[0-9]{2}.*| ?[ap]\.?m\.?)", re.IGNORECASE)


def asked_time(written: float | str, spec: TimeSpec, now: float) -> int:
    """Returns the second that a message names.

    A time of day means the latest such time, a day its first due time, and "2h ago" the last due by then.
    """
    try:
        time = math.floor(_read(tidy(written), spec, now) if isinstance(written, str) else written)
    except Refusal as refusal:
        raise Refusal(f"time: {refusal}") from None
    if not 0 <= time <= LATEST_INSTANT:
        raise Refusal(f"time: expected a time from 1970 on, got {quoted(written)}")
    return time


def without_exclusions(spec: TimeSpec) -> TimeSpec:
    return replace(spec, skip=(), holidays=Holidays(), start=None, end=None)


def _read(text: str, spec: TimeSpec, now: float) -> float:
    table = timetable(spec)
    today = datetime.fromtimestamp(now, table.zone).date()
    if text.lower() == "now":
        return now
    if text.lower().endswith(" ago"):
        moment = math.floor(now - parse_duration(text[: -len(" ago")]))
        return (table.previous_before(moment + 1) if moment > 0 else None) or moment
    if _TIME_OF_DAY.fullmatch(text):
        # With an offset of its own, the time may fall on a day that the zone has not reached or has left.
        times = [parse_written_time(f"{today + timedelta(days)} {text}", table.zone) for days in range(-2, 2)]
        return max(time for time in times if time <= now)
    text = _with_a_date(text, today)
    first, last = (parse_written_time(text, table.zone, end_of_day=end) for end in (False, True))
    if last > first:
        # Of a day that was excluded, the question is about the time that it would have had.
        for each in (spec, without_exclusions(spec)):
            due = timetable(each).next_after(math.floor(first) - 1)
            if due is not None and due <= last:
                return due
    return first


def _with_a_date(text: str, today: date) -> str:
    """Puts a date in place of "yesterday" or "last Friday"."""
    match = _NAMED_DAY.fullmatch(text)
    if match is None:
        return text
    last, word, clock = match.groups("")
    if word.lower() in _DAYS_AHEAD and not last:
        return f"{today + timedelta(_DAYS_AHEAD[word.lower()])} {clock}"
    weekday = _WEEKDAYS.get(abbreviate(word))
    if weekday is None or (clock and not _TIME_OF_DAY.fullmatch(clock)):
        return text
    days_ago = (today.isoweekday() - weekday) % 7 or (7 if last else 0)
    return f"{today - timedelta(days_ago)} {clock}"
