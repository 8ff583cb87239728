"""Refuses a spec whose times cannot be read, are too intricate to search, or never come."""

from datetime import datetime

from msgspec.structs import replace

from ...messages.definition import NO_HOLIDAYS, TimeSpec
from ...messages.errors import Refusal, collecting, quoted
from .caches import SizedCache
from .day_kinds import check_day_kinds
from .dialects import check_question_marks
from .holiday_calendars import covered_years
from .recurrence import parse_recurrence
from .timetables import digest, timetable

_PASSED: SizedCache[bytes, bool] = SizedCache(2**20)


def check_times(spec: TimeSpec) -> None:
    """Refuses text that cannot be read, and times that fall on no date, whatever `start` and `end` say."""
    if _PASSED.get(key := digest(spec)):
        return
    check_day_kinds(parse_recurrence(spec))
    _check_that_it_fires(spec)
    _PASSED.put(key, True, len(key))


def check_new_expressions(spec: TimeSpec, stored: TimeSpec | None = None) -> None:
    """Refuses a readable expression that would be misread, unless the schedule already runs on it."""
    problems: list[str] = []
    for expression in spec.cron:
        is_stored = stored is not None and stored.dialect == spec.dialect and expression in stored.cron
        if "?" in expression and not is_stored:
            with collecting(problems, f"cron: {quoted(expression)}"):
                check_question_marks(expression, spec.dialect)
    if problems:
        raise Refusal(*problems)


def _check_that_it_fires(spec: TimeSpec) -> None:
    unbounded = replace(spec, start=None, end=None)
    if spec.holidays and _falls_only_on_holidays(unbounded):
        raise Refusal("holidays: every due time is on a holiday, so the schedule would never fire")
    if _ever_fires(unbounded) or not spec.has_times:
        return
    if spec.skip and _ever_fires(replace(unbounded, skip=())):
        raise Refusal("skip: leaves out every due time, so the schedule would never fire")
    subjects = [f"cron: {quoted(expression)}" for expression in spec.cron]
    subjects += [f"{key}:" for key, given in (("calendar", spec.calendar), ("at", spec.at)) if given]
    raise Refusal(*(f"{subject} matches no date, so it would never fire" for subject in subjects))


def _falls_only_on_holidays(spec: TimeSpec) -> bool:
    """Returns whether holidays leave no time.

    Times that repeat are judged by the years whose holidays are known, or Christmas 1970 would pass.
    """
    only_once = replace(spec, cron=(), calendar=(), every_seconds=None)
    if any(table.business_days for table in spec.calendar) or _ever_fires(only_once):
        return False
    covered = [covered_years(code) for code in spec.holidays.codes]
    if covered:
        zone = timetable(spec).zone
        first = datetime(max(years.start for years in covered), 1, 1, tzinfo=zone)
        beyond = datetime(min(years.stop for years in covered), 1, 1, tzinfo=zone)
        within = replace(spec, start=int(first.timestamp()), end=int(beyond.timestamp()) - 1)
        if _ever_fires(replace(within, holidays=NO_HOLIDAYS)):
            return not _ever_fires(within)
    return not _ever_fires(spec) and _ever_fires(replace(spec, holidays=NO_HOLIDAYS))


def _ever_fires(spec: TimeSpec) -> bool:
    return timetable(spec).next_after(-1) is not None
