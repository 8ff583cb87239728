"""The commands that read a schedule file and need no broker."""

import json
import math
import time
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer
from rich.table import Table
from rich.text import Text

from ...definitions.deadline_previews import deadline_lines, deadline_records, deadline_warnings
from ...definitions.schedule_file import ScheduleFile, load_schedule_file
from ...definitions.written_times import parse_written_time
from ...messages.amounts import counted
from ...messages.definition import Definition, TimeSpec
from ...messages.errors import Refusal, located
from ...messages.instants import format_instant
from ...rules.times import Timetable, covered_years, timetable
from ..failures import reported_failures
from ..options import JsonOption
from ..output import console

MAX_PREVIEW_COUNT = 100_000

_DUE_TIMES_CHECKED = 50
_HOLIDAY_YEARS_CHECKED = 3

FileArgument = Annotated[Path, typer.Argument(metavar="FILE", help="A schedule file, in TOML or JSON.")]


def preview(
    file: FileArgument,
    after: Annotated[
        str | None,
        typer.Option(
            envvar="DUELINE_AFTER",
            metavar="TIME",
            show_default="now",
            help="List times strictly after this one. Without an offset, it is in each schedule's zone.",
        ),
    ] = None,
    count: Annotated[
        int,
        typer.Option(envvar="DUELINE_COUNT", min=0, max=MAX_PREVIEW_COUNT, help="Times for each schedule."),
    ] = 5,
    as_json: JsonOption = False,
    deadlines: Annotated[
        bool,
        typer.Option(
            "--deadlines", envvar="DUELINE_DEADLINES", help="With --json, give each time's deadlines too."
        ),
    ] = False,
) -> None:
    """Show when a file's schedules are next due, and their deadlines."""
    now = time.time()
    with reported_failures():
        if after is not None:
            _read_after(after, None)  # even if the file turns out to have no schedules
        definitions = load_schedule_file(file).definitions
        tables = {name: timetable(definition.times) for name, definition in definitions.items()}
        times = {
            name: table.times_after(math.floor(now if after is None else _read_after(after, table)), count)
            for name, table in tables.items()
        }
    if as_json and deadlines:
        print(json.dumps({name: _with_deadlines(definitions[name], due) for name, due in times.items()}))
    elif as_json:
        print(json.dumps({name: [format_instant(instant) for instant in due] for name, due in times.items()}))
    else:
        console().print(_times_table(definitions, times))


def check(file: FileArgument, as_json: JsonOption = False) -> None:
    """Report everything that is wrong with a schedule file."""
    with reported_failures():
        try:
            loaded = load_schedule_file(file)
        except Refusal as refusal:
            if as_json:
                print(json.dumps({"ok": False, "problems": refusal.problems}))
            raise
    warnings = [f"{file}: {warning}" for warning in _warnings(loaded, math.floor(time.time()))]
    if as_json:
        names = {"schedules": list(loaded.definitions), "tasks": list(loaded.tasks)}
        print(json.dumps({"ok": True, "namespace": loaded.namespace, **names, "warnings": warnings}))
        return
    for warning in warnings:
        typer.echo(f"warning: {warning}", err=True)
    schedules, tasks = counted(len(loaded.definitions), "schedule"), counted(len(loaded.tasks), "task")
    typer.echo(f"{file}: ok, {schedules} and {tasks}")


def _read_after(text: str, table: Timetable | None) -> float:
    try:
        return parse_written_time(text, table.zone if table else UTC)
    except Refusal as refusal:
        raise Refusal(*located("--after", refusal)) from None


def _with_deadlines(definition: Definition, times: list[int]) -> list[dict[str, object]]:
    return [{"nominal_time": format_instant(t), "deadlines": deadline_records(definition, t)} for t in times]


def _times_table(definitions: dict[str, Definition], times: dict[str, list[int]]) -> Table:
    output = Table(box=None, pad_edge=False)
    output.add_column("Schedule", overflow="fold")
    output.add_column("Local time", no_wrap=True)
    output.add_column("UTC", no_wrap=True)
    for name, due in times.items():
        definition = definitions[name]
        zone = timetable(definition.times).zone
        local, utc = [], []
        for instant in due:
            # Beneath their due time, since a fourth column would not fit a terminal.
            beneath = [f"  {line}" for line in deadline_lines(definition, instant)]
            local += [f"{datetime.fromtimestamp(instant, zone):%a %Y-%m-%d %H:%M:%S %Z}", *beneath]
            utc += [format_instant(instant), *[""] * len(beneath)]
        # `Text` keeps brackets in a name from being read as markup.
        output.add_row(Text(name), Text("\n".join(local) or "no due times"), "\n".join(utc))
    return output


def _warnings(loaded: ScheduleFile, now: int) -> list[str]:
    """What is allowed, but more often a slip than a wish."""
    warnings = [] if loaded.definitions or loaded.tasks else ["has no schedules and no tasks"]
    for name, definition in loaded.definitions.items():
        spec = definition.times
        has_times = spec.cron or spec.calendar or spec.every_seconds or spec.at
        if has_times and timetable(spec).next_after(now) is None:
            warnings.append(f"{name}: has no due times left")
        warnings += (f"{name}: {warning}" for warning in _holiday_warnings(spec, now))
        if definition.sla:
            coming = timetable(spec).times_after(math.floor(now), _DUE_TIMES_CHECKED)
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
