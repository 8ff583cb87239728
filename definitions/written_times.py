"""Parses dates and times as people write them in a schedule, in the schedule's zone."""

import math
import re
from bisect import bisect_left
from datetime import date, datetime, time, timedelta, tzinfo

from ..messages.errors import Refusal, quoted
from ..messages.instants import parse_instant
from ..messages.limits import FIRST_YEAR
from ..messages.scalars import tidy
from ..rules.times.cron_text import MONTH_NAMES, WEEKDAY_NAMES, abbreviate

_MONTHS = {name[:3]: number for number, name in enumerate(MONTH_NAMES, start=1)}
_WEEKDAYS = {name[:3]: number for number, name in enumerate(WEEKDAY_NAMES)}
_DAY = r"(?P<day>[0-9]{1,2})(?:ST|ND|RD|TH)?"
_YEAR = r"(?P<year>[0-9]{4})"
_DATE_FORMS = [
    re.compile(form + r"(?:(?:T|,? (?:AT )?)(?P<clock>.+))?")
    for form in (
        rf"{_YEAR}[-/.](?P<month>[0-9]{{1,2}})[-/.]{_DAY}",
        rf"{_DAY}\.?[ -](?P<month>[A-Z]{{3,9}})\.?,?[ -]{_YEAR}",
        rf"(?P<month>[A-Z]{{3,9}})\.? {_DAY},? {_YEAR}",
        rf"{_YEAR}(?P<month>[0-9]{{2}})(?P<day>[0-9]{{2}})",
    )
]
_YEAR_LAST = re.compile(r"([0-9]{1,2})[-/.]([0-9]{1,2})[-/.]([0-9]{4})\b")
_TWELVE_HOUR = re.compile(r"(0?[1-9]|1[0-2])((?:[:.][0-9]{2}){0,2}) ?([AP])\.?M\.?")
_TIME_OF_DAY = re.compile(r"[0-9]{1,2}(?::[0-9:]+ ?(?:[AP]\.?M\.?)?| ?[AP]\.?M\.?)")
_FIRST_WORD = re.compile(r"([A-Z]+)\.?,? (.+)")
_UNIX_SECONDS = re.compile(r"[0-9]{9,11}(?:\.[0-9]+)?")


def parse_written_time(value: object, zone: tzinfo, *, end_of_day: bool = False) -> float:
    """Returns Unix seconds. A date alone stands for its first second, or with `end_of_day` for its last."""
    if isinstance(value, int) and 1970_01_01 <= value <= 2100_12_31:
        raise Refusal(f'{value} may be a date or Unix seconds; write a date as "2030-01-31"')
    if not isinstance(value, str):
        return parse_instant(value, zone)
    if _UNIX_SECONDS.fullmatch(tidy(value)):
        return parse_instant(float(tidy(value)))
    day, clock = _split(value)
    if clock is None and end_of_day:
        return _instant(datetime.combine(day + timedelta(days=1), time()), zone) - 1
    return _instant(datetime.combine(day, clock or time()), zone)


def parse_date(value: str) -> date:
    day, clock = _split(value)
    if clock is not None:
        raise Refusal(f"expected a date without a time of day, got {quoted(value)}")
    return day


def _split(written: str) -> tuple[date, time | None]:
    text = tidy(written).upper()
    if _TIME_OF_DAY.fullmatch(text):
        raise Refusal(f'{quoted(written)} has no date; write "2030-01-31 08:00", or use cron for every day')
    match = _FIRST_WORD.fullmatch(text)
    weekday = _WEEKDAYS.get(abbreviate(match[1])) if match else None
    if match is None or weekday is None:
        return _split_date(text, written)
    day, clock = _split_date(match[2], written)
    if day.isoweekday() % 7 != weekday:
        raise Refusal(f"{quoted(written)} is a {WEEKDAY_NAMES[day.isoweekday() % 7].title()}")
    return day, clock


def _split_date(text: str, written: str) -> tuple[date, time | None]:
    text = _year_first(text, written)
    for form in _DATE_FORMS:
        if match := form.fullmatch(text):
            break
    else:
        raise Refusal(f'expected a date or time such as "2030-01-31T08:00:00Z", got {quoted(written)}')
    month = int(match["month"]) if match["month"].isdigit() else _MONTHS.get(abbreviate(match["month"]), 0)
    try:
        day = date(int(match["year"]), month, int(match["day"]))
    except ValueError:
        raise Refusal(f"{quoted(written)} is not a date on the calendar") from None
    if day.year < FIRST_YEAR:
        raise Refusal(f"{quoted(written)} is before {FIRST_YEAR}")
    # 9999-12-31 is a common way to say "never", and the day after it cannot be represented.
    return min(day, date(9999, 12, 28)), _clock(match["clock"], written) if match["clock"] else None


def _year_first(text: str, written: str) -> str:
    """Turns 31/01/2030 and 01/31/2030 around, since each has only one reading."""
    match = _YEAR_LAST.match(text)
    if match is None:
        return text
    month, day = sorted((int(match[1]), int(match[2])))
    if month != day <= 12:
        raise Refusal(f'{quoted(written)} may put the day or the month first; write it as "2030-01-31"')
    return f"{match[3]}-{month}-{day}{text[match.end() :]}"


def _clock(text: str, written: str) -> time:
    if match := _TWELVE_HOUR.match(text := re.sub("^NOON", "12PM", text)):
        hour = int(match[1]) % 12 + (12 if match[3] == "P" else 0)
        text = f"{hour:02}{match[2].replace('.', ':') or ':00'}{text[match.end() :]}"
    text = re.sub(r" ?(?:UTC|GMT)$", "Z", re.sub(r"^([0-9]):", r"0\1:", text))
    text = re.sub(r" (?=[Z+-])", "", text)
    # `fromisoformat` alone would take "08.30" for 0.3 seconds past eight.
    if re.fullmatch(r"[0-9]{2}(?::?[0-9]{2}(?::?[0-9]{2}(?:[.,][0-9]+)?)?)?(?:Z|[+-][0-9:]+)?", text):
        try:
            return time.fromisoformat(text)
        except ValueError:
            pass
    raise Refusal(f'{quoted(written)} has no valid time of day; write it as "08:00" or "08:00:00+01:00"')


def _instant(moment: datetime, zone: tzinfo) -> float:
    """Returns Unix seconds as cron would: the first of a repeated time, and the jump for a skipped one."""
    if moment.tzinfo is not None:
        return moment.timestamp()
    first, second = (moment.replace(tzinfo=zone, fold=fold).timestamp() for fold in (0, 1))
    if first <= second:
        return first
    around = range(math.floor(second), math.ceil(first) + 1)
    jump = bisect_left(around, moment, key=lambda t: datetime.fromtimestamp(t, zone).replace(tzinfo=None))
    return float(around[jump])
