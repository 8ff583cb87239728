"""Finds what a schedule file allows but its author probably did not mean, for `dueline check`."""

from datetime import datetime

from ..messages.definition import TimeSpec
from ..rules.times import covered_years, timetable
from .deadline_previews import deadline_warnings
from .schedule_file import ScheduleFile

_DUE_TIMES_CHECKED = 50
_HOLIDAY_YEARS_CHECKED = 3


def file_warnings(loaded: ScheduleFile, now: int) -> list[str]:
    warnings = [] if loaded.definitions or loaded.tasks else ["has no schedules and no tasks"]
    for name, definition in loaded.definitions.items():
        spec = definition.times
        if spec.has_times and timetable(spec).next_after(now) is None:
            warnings.append(f"{name}: has no due times left")
        warnings += (f"{name}: {warning}" for warning in _holiday_warnings(spec, now))
        if definition.sla:
            coming = timetable(spec).times_after(now, _DUE_TIMES_CHECKED)
            warnings += (f"{name}: {warning}" for warning in deadline_warnings(definition, coming))
        task = definition.task or name
        if loaded.tasks and task not in loaded.tasks:
            warnings.append(f'{name}: task: "{task}" is not in this file, so another worker must have it')
    return warnings


def _holiday_warnings(spec: TimeSpec, now: int) -> list[str]:
    table = timetable(spec)
    warnings = []
    for code in spec.holidays.codes:
        last_year = covered_years(code)[-1]
        unknown_from = int(datetime(last_year + 1, 1, 1, tzinfo=table.zone).timestamp())
        is_near = last_year < datetime.fromtimestamp(now, table.zone).year + _HOLIDAY_YEARS_CHECKED
        if is_near and table.next_after(max(now, unknown_from - 1)) is not None:
            warnings.append(
                f"holidays: those of {code} are known only until {last_year}, and no later one is skipped; "
                "upgrade the holidays package, or list the dates"
            )
    return warnings
