"""`dueline preview`: lists the next due times of schedule files, with no broker."""

import json
import math
import time
from datetime import UTC, datetime
from typing import Annotated

from rich.table import Table
from rich.text import Text

from ...definitions.deadline_previews import deadline_lines, deadline_records
from ...definitions.file_sets import load_file_set
from ...definitions.schedule_file import ScheduleFile
from ...definitions.step_previews import step_lines
from ...definitions.upstream_previews import upstream_lines, upstream_records
from ...definitions.window_previews import window_lines, window_record
from ...definitions.written_times import parse_written_time
from ...messages.definition import Definition
from ...messages.errors import problems_of
from ...messages.instants import format_instant
from ...messages.names import schedule_key
from ...rules.times import Timetable, timetable
from ..failures import reported_failures
from ..options import JsonOption, option, switch
from ..output import console
from ..schedule_files import FilesArgument

MAX_PREVIEW_COUNT = 100_000


def preview(
    files: FilesArgument,
    after: Annotated[
        str | None,
        option(
            "--after",
            "TIME",
            "List times strictly after this one. Without an offset, it is in each schedule's zone.",
            show_default="now",
        ),
    ] = None,
    count: Annotated[
        int, option("--count", None, "Times for each schedule.", min=0, max=MAX_PREVIEW_COUNT)
    ] = 5,
    as_json: JsonOption = False,
    deadlines: Annotated[
        bool, switch("--deadlines", "With --json, give each time's deadlines and upstreams too.")
    ] = False,
) -> None:
    """Show when the files' schedules are next due, with their steps, deadlines and upstreams."""
    now = time.time()
    with reported_failures():
        if after is not None:
            _read_after(after, None)  # even if the file turns out to have no schedules
        merged = [each.merged for each in load_file_set(files).namespaces]
        schedules = {
            schedule_key(loaded.namespace, name) if len(merged) > 1 else name: (loaded, definition)
            for loaded in merged
            for name, definition in loaded.definitions.items()
        }
        tables = {name: timetable(definition.times) for name, (_, definition) in schedules.items()}
        times = {
            name: table.times_after(math.floor(now if after is None else _read_after(after, table)), count)
            for name, table in tables.items()
        }
    if as_json and deadlines:
        print(json.dumps({name: [_record(*schedules[name], t) for t in due] for name, due in times.items()}))
    elif as_json:
        print(json.dumps({name: [format_instant(instant) for instant in due] for name, due in times.items()}))
    else:
        console().print(_times_table(schedules, times))


def _read_after(text: str, table: Timetable | None) -> float:
    with problems_of("--after"):
        return parse_written_time(text, table.zone if table else UTC)


def _record(loaded: ScheduleFile, definition: Definition, time: int) -> dict[str, object]:
    record = {"nominal_time": format_instant(time), "deadlines": deadline_records(definition, time)}
    if definition.after:
        record["upstreams"] = upstream_records(loaded, definition, time)
    window = window_record(loaded, definition, time)
    return {**record, "window": window} if window else {**record}


def _times_table(schedules: dict[str, tuple[ScheduleFile, Definition]], times: dict[str, list[int]]) -> Table:
    output = Table(box=None, pad_edge=False)
    output.add_column("Schedule", overflow="fold")
    output.add_column("Local time", no_wrap=True)
    output.add_column("UTC", no_wrap=True)
    for name, due in times.items():
        loaded, definition = schedules[name]
        zone = timetable(definition.times).zone
        local, utc = [], []
        for instant in due:
            # Beneath their due time, since a fourth column would not fit a terminal.
            lines = (
                *window_lines(loaded, definition, instant),
                *upstream_lines(loaded, definition, instant),
                *deadline_lines(definition, instant),
            )
            beneath = [f"  {line}" for line in lines]
            local += [f"{datetime.fromtimestamp(instant, zone):%a %Y-%m-%d %H:%M:%S %Z}", *beneath]
            utc += [format_instant(instant), *[""] * len(beneath)]
        # `Text` keeps brackets in a name from being read as markup.
        output.add_row(Text(name), Text("\n".join(local) or "no due times"), "\n".join(utc))
        if definition.steps:
            output.add_row("", Text("\n".join(step_lines(definition))), "")
    return output
