"""Reads a time to come as people name it on a command line, such as "2h" or "06:00"."""

import re
from datetime import UTC, datetime, timedelta, tzinfo

from ..definitions.written_times import parse_written_time
from ..messages.durations import parse_duration
from ..messages.errors import problems_of
from ..messages.scalars import tidy

FUTURE_FORMS = "A time, the next such time of day (06:00), or a time from now (2h)."

_TIME_OF_DAY = re.compile(r"[0-9]{1,2}(?::[0-9:]+(?: ?[ap]m)?| ?[ap]m)", re.IGNORECASE)
# It needs a unit, since a bare number may be a date or Unix seconds.
_FROM_NOW = re.compile(r"(?:\+|in )?((?:[0-9][0-9.,]* ?[a-z]{1,7} ?)+)", re.IGNORECASE)
_LAST_MOMENT = datetime(9999, 1, 1, tzinfo=UTC)


def future_time(written: str, flag: str, now: float, zone: tzinfo | None = None) -> float:
    """Returns Unix seconds. A time without an offset is in `zone`, or else in this machine's."""
    text = tidy(written)
    with problems_of(flag):
        if _TIME_OF_DAY.fullmatch(text):
            today = datetime.fromtimestamp(now, zone).date()
            times = (_instant(f"{today + timedelta(days)} {text}", zone) for days in range(3))
            return next(time for time in times if time > now)
        if (from_now := _FROM_NOW.fullmatch(text)) and not re.search("[0-9]{4}(?![0-9]* ?[smhd])", text):
            return round(now + parse_duration(from_now[1]))
        return _instant(text, zone)


def _instant(text: str, zone: tzinfo | None) -> float:
    if zone is not None:
        return parse_written_time(text, zone)
    # The machine's offset depends on the date, so the text is first read for that.
    roughly = min(datetime.fromtimestamp(parse_written_time(text, UTC), UTC), _LAST_MOMENT)
    return parse_written_time(text, roughly.replace(tzinfo=None).astimezone().tzinfo or UTC)
