"""Reads periods of time as people name them on a command line, such as "last month" or "7d"."""

import re
from datetime import UTC, datetime, time, timedelta, timezone
from typing import Annotated, NamedTuple

from ..definitions.named_days import days_named
from ..definitions.written_times import parse_written_time
from ..messages.durations import parse_duration
from ..messages.errors import Refusal, problems_of
from ..messages.scalars import tidy
from .options import option

_FORMS = 'A date or time, a month (2026-11), "today", "yesterday", "last month", or a time ago (7d).'

SinceOption = Annotated[str | None, option("--since", "TIME", _FORMS)]
UntilOption = Annotated[
    str | None, option("--until", "TIME", "As --since. A day or a month is included whole.")
]
DuringOption = Annotated[
    str | None, option("--during", "PERIOD", 'Both at once, as in --during "last month".')
]

# It needs a unit, since a bare number may be a date or Unix seconds.
_AGO = re.compile(r"-?([0-9][0-9.,]* ?[a-z]{1,7}(?: ?[0-9]+ ?[a-z]{1,7})*?)(?: ago)?", re.IGNORECASE)


class Period(NamedTuple):
    """A period that includes both ends. An end without a zone was written without an offset."""

    first: datetime | None
    last: datetime | None


def period_of(since: str | None, until: str | None, during: str | None, now: datetime) -> Period:
    """Reads --since, --until and --during. `now` is in the zone whose calendar says what "today" is."""
    if during is not None:
        if since is not None or until is not None:
            raise Refusal("--during: sets both ends, so it cannot go with --since or --until")
        start, end = span_of(during, "--during", now)
        return Period(start, None if start == end else end)
    first = None if since is None else span_of(since, "--since", now)[0]
    last = None if until is None else span_of(until, "--until", now)[1]
    if first and last and first.timestamp() > last.timestamp():
        raise Refusal("--until: is before --since")
    return Period(first, last)


def span_of(written: str, flag: str, now: datetime) -> tuple[datetime, datetime]:
    """Returns the first and last moment that one piece of text names."""
    with problems_of(flag):
        if days := days_named(written, now.date()):
            return datetime.combine(days[0], time()), datetime.combine(days[1], time(23, 59, 59))
        moment = _moment(tidy(written), now)
    return moment, moment


def _moment(text: str, now: datetime) -> datetime:
    if text.lower() == "now":
        return now
    try:
        in_utc, elsewhere = (parse_written_time(text, zone) for zone in (UTC, timezone(timedelta(hours=1))))
    except Refusal:
        if ago := _AGO.fullmatch(text):
            return datetime.fromtimestamp(max(0, now.timestamp() - parse_duration(ago[1])), UTC)
        raise
    moment = datetime.fromtimestamp(in_utc, UTC)
    # A time with an offset of its own is the same instant whatever zone it is read in.
    return moment if in_utc == elsewhere else moment.replace(tzinfo=None)
