"""`dueline window`: puts, lists and deletes maintenance windows."""

import sys
import time
from typing import Annotated

import typer

from ...messages.errors import Refusal, problems_of
from ...messages.instants import format_instant
from ...messages.names import ALL_NAMESPACES, schedule_key
from ...messages.scalars import printable
from ...messages.zones import load_zone
from ...sdk import WindowStatus
from ..connection import Target, online
from ..future_times import FUTURE_FORMS, future_time
from ..options import JsonOption, LabelOption, NoteOption, labels_of, option, switch
from ..output import local_time, print_json, print_table

app = typer.Typer(no_args_is_help=True, help="Keep starts from going out during maintenance.")

WindowArgument = Annotated[str, typer.Argument(metavar="NAME", help="The window's name.")]


@app.command()
@online
def put(
    target: Target,
    name: WindowArgument,
    duration: Annotated[
        str | None,
        option("--duration", "DURATION", "How long it lasts each time.", envvar="DUELINE_WINDOW_DURATION"),
    ] = None,
    start: Annotated[
        str | None, option("--start", "TIME", f"{FUTURE_FORMS} Default: now.", envvar="DUELINE_WINDOW_START")
    ] = None,
    end: Annotated[str | None, option("--end", "TIME", "In place of --duration. As --start.")] = None,
    cron: Annotated[str | None, option("--cron", "EXPRESSION", "When it begins, if it repeats.")] = None,
    timezone: Annotated[
        str | None, option("--timezone", "ZONE", "Default: UTC for --cron, and this machine's for times.")
    ] = None,
    label: LabelOption = None,
    skip: Annotated[bool, switch("--skip", "Skip its times, rather than run them afterwards.")] = False,
    waive_deadlines: Annotated[bool, switch("--waive-deadlines", "Raise no alarm for its times.")] = False,
    description: Annotated[str | None, option("--description", "TEXT", "Text for people.")] = None,
    note: NoteOption = None,
    as_json: JsonOption = False,
) -> None:
    """Create a window, or replace its definition. Once this returns, no start that it forbids goes out."""
    now, labels = time.time(), labels_of(label)
    with problems_of("--timezone"):
        zone = load_zone(timezone) if timezone else None
    definition: dict[str, object] = {
        "labels": labels or None,
        "start": start and start != "now" and format_instant(future_time(start, "--start", now, zone)),
        "duration": duration,
        "end": end and format_instant(future_time(end, "--end", now, zone)),
        "cron": cron,
        "timezone": timezone,
        "during": skip and "skip",
        "waive_deadlines": waive_deadlines,
        "description": description,
    }
    if not (duration or end):
        raise Refusal("--duration or --end: is required")
    with target.client() as client:
        client.put_window(name, {key: value for key, value in definition.items() if value}, note=note)
        found = client.list_windows(window=name)
        covers_any = bool(client.list_schedules(labels=labels, limit=1).items)
    for window in found:
        if as_json:
            print_json(window)
        else:
            print(printable(f"{name} {window_words(window)}."))
    if not covers_any:
        print("warning: it covers no schedule yet", file=sys.stderr)


@app.command("list")
@online
def list_windows(
    target: Target,
    schedule: Annotated[
        str | None, typer.Argument(metavar="[SCHEDULE]", help="Only the windows that cover this schedule.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """List windows, each with its present or next span."""
    with target.client() as client:
        windows = client.list_windows(schedule=schedule)
    if as_json:
        print_json(windows)
    elif windows:
        columns = ("Window", "State", "From", "Until", "Repeats", "During", "Labels", "Description")
        print_table(columns, (_row(each, target) for each in windows))
    else:
        print("No windows.")


@app.command()
@online
def delete(
    target: Target, name: WindowArgument, note: NoteOption = None, as_json: JsonOption = False
) -> None:
    """Remove a window. If it is in force it ends now, and what it has deferred goes on."""
    with target.client() as client:
        client.delete_window(name, note=note)
    if as_json:
        print_json({"window": name, "ok": True})
    else:
        print(printable(f"Deleted {name}"))


def window_words(window: WindowStatus) -> str:
    if window.state == "over" or window.start_time is None or window.end_time is None:
        return "is over"
    start, end = local_time(window.start_time), local_time(window.end_time)
    return (
        f"is in force until {end}" if window.state == "in_force" else f"begins at {start}, and ends at {end}"
    )


def _row(window: WindowStatus, target: Target) -> list[object]:
    definition = window.definition
    cron = definition.get("cron", "-")
    waives = str(definition.get("waive_deadlines")).strip().lower() == "true"
    return [
        schedule_key(window.namespace, window.window)
        if target.namespace == ALL_NAMESPACES
        else window.window,
        window.state.replace("_", " "),
        window.start_time or "-",
        window.end_time or "-",
        "; ".join(cron) if isinstance(cron, list) else cron,
        f"{definition.get('during', 'defer')}{', waives deadlines' * waives}",
        " ".join(f"{name}={value}" for name, value in definition.get("labels", {}).items()) or "all",
        definition.get("description"),
    ]
