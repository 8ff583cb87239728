"""Says what a file's windows will do to its schedules, for `preview` and `check`."""

from collections.abc import Iterator
from datetime import datetime

from ..messages.definition import Definition
from ..messages.errors import quoted
from ..messages.instants import LATEST_INSTANT, format_instant
from ..rules.sla.deadlines import checks_of
from ..rules.sla.waivers import is_waived
from ..rules.times import timetable
from ..rules.windows import Cover
from .schedule_file import ScheduleFile

_DUE_TIMES_CHECKED = 400


def window_record(file: ScheduleFile, definition: Definition, time: int) -> dict[str, object] | None:
    """Returns the window that a due time falls in, with the start's new time unless it is skipped."""
    cover = _cover(file, definition)
    if cover is None or not (period := cover.period(time)).spans:
        return None
    span = period.skipping or period.spans[0]
    until = None if period.skipping else format_instant(_clear_time(cover, time))
    return {"window": span.name, "during": span.definition.during, "until": until}


def window_lines(file: ScheduleFile, definition: Definition, time: int) -> list[str]:
    record = window_record(file, definition, time)
    if record is None:
        return []
    if record["until"] is None:
        return [f"skipped by {record['window']}"]
    until = datetime.fromisoformat(str(record["until"])).astimezone(timetable(definition.times).zone)
    return [f"deferred by {record['window']}", f"until {until:%a %Y-%m-%d %H:%M:%S}"]


def window_warnings(file: ScheduleFile, now: int) -> Iterator[str]:
    for name, window in (file.windows or {}).items():
        if timetable(window.starts).next_after(now - window.duration_seconds) is None:
            yield f"window {name}: is over"
        elif file.definitions and not any(window.covers(each.labels) for each in file.definitions.values()):
            yield f"window {name}: labels: no schedule of this file has them all"
    for name, definition in file.definitions.items():
        if cover := _cover(file, definition):
            yield from (f"{name}: {warning}" for warning in _schedule_warnings(file, cover, definition, now))


def _schedule_warnings(file: ScheduleFile, cover: Cover, definition: Definition, now: int) -> Iterator[str]:
    """Yields the first of each kind of harm that a window would do to the coming due times."""
    table, warnings = timetable(definition.times), dict[str, str]()
    times = table.times_after(now, _DUE_TIMES_CHECKED)
    if times and all(cover.period(time).skipping for time in times) and not cover.period(now).spans:
        yield f"each of its next {len(times):,} due times is skipped by a window"
    # The first due time of each window waits longest.
    for period in cover.periods(now, now + 400 * 86_400, _DUE_TIMES_CHECKED // 10):
        time = table.next_after(max(now, int(period.start) - 1))
        if time is None or time >= period.end:
            continue
        end, name = _clear_time(cover, time), quoted((period.skipping or period.spans[0]).name)
        opening = f"the time {format_instant(time)} falls in the window {name}"
        if not period.skipping and end - time >= definition.catchup_window_seconds:
            warnings.setdefault("expiry", f"catchup_window: {opening}, and would be missed before that ends")
        limits = [check.time_for(time).limit for check in checks_of(definition)]
        is_lost = any(period.skipping or limit <= end for limit in limits)
        if is_lost and not is_waived(
            file.all_windows, f"{file.namespace}/", definition.labels, time, None, end
        ):
            advice = "if that is intended, set waive_deadlines = true"
            warnings.setdefault("sla", f"sla: {opening}, and would miss a deadline; {advice}")
    yield from warnings.values()


def _cover(file: ScheduleFile, definition: Definition) -> Cover | None:
    windows = file.all_windows if definition.capabilities.is_sent else None
    return windows.cover(file.namespace, definition.labels) if windows else None


def _clear_time(cover: Cover, time: int) -> float:
    return min(cover.clear_time(time), LATEST_INSTANT - 86_400)
