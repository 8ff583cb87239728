"""`dueline check`: validates a schedule file, with no broker."""

import json
import math
import time

import typer

from ...definitions.file_warnings import file_warnings
from ...definitions.schedule_file import load_schedule_file
from ...messages.amounts import counted
from ...messages.errors import Refusal
from ..failures import reported_failures
from ..options import FileArgument, JsonOption


def check(file: FileArgument, as_json: JsonOption = False) -> None:
    """Report everything that is wrong with a schedule file."""
    with reported_failures():
        try:
            loaded = load_schedule_file(file)
        except Refusal as refusal:
            if as_json:
                print(json.dumps({"ok": False, "problems": refusal.problems}))
            raise
    warnings = [f"{file}: {warning}" for warning in file_warnings(loaded, math.floor(time.time()))]
    if as_json:
        names = {"schedules": list(loaded.definitions), "tasks": list(loaded.tasks)}
        print(json.dumps({"ok": True, "namespace": loaded.namespace, **names, "warnings": warnings}))
        return
    for warning in warnings:
        typer.echo(f"warning: {warning}", err=True)
    schedules, tasks = counted(len(loaded.definitions), "schedule"), counted(len(loaded.tasks), "task")
    typer.echo(f"{file}: ok, {schedules} and {tasks}")
