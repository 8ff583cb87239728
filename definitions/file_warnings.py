"""Finds what a schedule file allows but its author probably did not mean, for `dueline check`."""

from collections.abc import Iterator
from datetime import datetime

from ..messages.definition import TimeSpec
from ..messages.errors import quoted
from ..rules.times import covered_years, timetable
from .deadline_previews import deadline_warnings
from .schedule_file import ScheduleFile
from .step_previews import step_warnings
from .tables import key_label
from .time_warnings import time_warnings
from .upstream_previews import upstream_warnings
from .window_previews import window_warnings

_DUE_TIMES_CHECKED = 50
_HOLIDAY_YEARS_CHECKED = 3


def file_warnings(loaded: ScheduleFile, now: int) -> list[str]:
    is_empty = not (loaded.definitions or loaded.tasks or loaded.pools or loaded.windows)
    warnings = ["has no schedules and no tasks"] if is_empty else []
    warnings += (*_pool_warnings(loaded), *window_warnings(loaded, now))
    for name, definition in loaded.definitions.items():
        spec = definition.times
        if spec.has_times and timetable(spec).next_after(now) is None:
            warnings.append(f"{name}: has no due times left")
        warnings += (f"{name}: {warning}" for warning in time_warnings(definition, loaded.tables[name], now))
        warnings += (f"{name}: {warning}" for warning in _holiday_warnings(spec, now))
        if definition.sla:
            coming = timetable(spec).times_after(now, _DUE_TIMES_CHECKED)
            warnings += (f"{name}: {warning}" for warning in deadline_warnings(definition, coming))
        warnings += (f"{name}: {warning}" for warning in step_warnings(definition))
        warnings += (f"{name}: {warning}" for warning in _task_warnings(loaded, name))
        warnings += (f"{name}: {warning}" for warning in upstream_warnings(loaded, definition, now))
    return warnings


def _task_warnings(loaded: ScheduleFile, name: str) -> list[str]:
    """Names the tasks that a schedule or its steps need, and that a file with other tasks lacks."""
    definition = loaded.definitions[name]
    needed = {} if definition.steps else {"task": definition.task or name}
    for step in definition.steps:
        if not (job := definition.job(step)).capabilities.workers_own_queue:
            needed[f"steps: {key_label(step)}: task"] = job.task or step
    return [
        f'{key}: "{task}" is not in this file, so another worker must have it'
        for key, task in needed.items()
        if loaded.tasks and task not in loaded.tasks
    ]


def _pool_warnings(loaded: ScheduleFile) -> Iterator[str]:
    pools = loaded.pools or {}
    yield from (
        f"pool {name}: slots: is 0, which holds every start" for name in pools if pools[name].slots == 0
    )
    for name, definition in loaded.definitions.items():
        for pool in dict.fromkeys(job.pool for job in definition.jobs()):
            if pool is not None and pool not in pools:
                yield f"{name}: pool: {quoted(pool)} is not in this file, so its starts wait until it is put"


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
