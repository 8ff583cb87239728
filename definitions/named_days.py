"""Reads whole days as people name them: a date, a month, "yesterday" or "last month"."""

import calendar
import re
from datetime import date, timedelta

from ..messages.errors import Refusal, quoted
from ..messages.scalars import tidy
from .written_times import parse_date

_MONTH = re.compile(r"([0-9]{4})[-/]([0-9]{1,2})")


def days_named(written: str, today: date) -> tuple[date, date] | None:
    """Returns the first and last day that the text names, or None if it names no whole days."""
    text = tidy(written).lower()
    match re.split(r"[ _-]", text):
        case ["today"]:
            return today, today
        case ["yesterday"]:
            return today - timedelta(1), today - timedelta(1)
        case ["this", "month"]:
            return _month_of(today)
        case ["last", "month"]:
            return _month_of(today.replace(day=1) - timedelta(1))
    if month := _MONTH.fullmatch(text):
        try:
            return _month_of(parse_date(f"{month[1]}-{month[2]}-01"))
        except Refusal:
            raise Refusal(f"{quoted(text)} is not a month from 1970 on") from None
    try:
        return (day := parse_date(text)), day
    except Refusal:
        return None


def _month_of(day: date) -> tuple[date, date]:
    return day.replace(day=1), day.replace(day=calendar.monthrange(day.year, day.month)[1])
