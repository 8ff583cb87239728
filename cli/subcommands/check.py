"""`dueline check`: validates a schedule file or a routes file, with no broker."""

import json
import math
import os
import time
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer

from ...definitions.documents import load_document
from ...definitions.file_warnings import file_warnings
from ...definitions.routes_file import is_routes_file, read_routes_file
from ...definitions.schedule_file import ScheduleFile, read_schedule_file
from ...definitions.tables import key_label
from ...definitions.task_reader import HttpTask
from ...definitions.variables import UnsetVariable
from ...messages.amounts import counted
from ...messages.errors import Refusal, located
from ..failures import reported_failures
from ..options import JsonOption


class _Checked(NamedTuple):
    contents: dict[str, Any]
    summary: str
    warnings: list[str]


def check(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A schedule or routes file, in TOML or JSON.")],
    as_json: JsonOption = False,
) -> None:
    """Report everything that is wrong with a schedule file or a routes file."""
    with reported_failures():
        try:
            document = load_document(file)
            checked = (_check_routes if is_routes_file(document) else _check_schedules)(document, file)
        except Refusal as refusal:
            if as_json:
                print(json.dumps({"ok": False, "problems": refusal.problems}))
            raise
    warnings = [f"{file}: {warning}" for warning in checked.warnings]
    if as_json:
        print(json.dumps({"ok": True, **checked.contents, "warnings": warnings}))
        return
    for warning in warnings:
        typer.echo(f"warning: {warning}", err=True)
    typer.echo(f"{file}: ok, {checked.summary}")


def _check_schedules(document: object, file: Path) -> _Checked:
    loaded = read_schedule_file(document, file)
    unchecked = _check_http_tasks(loaded, file)
    kinds = {
        "schedule": loaded.definitions,
        "pool": loaded.pools,
        "window": loaded.windows,
        "task": loaded.tasks,
    }
    names = {kind: list(found) for kind, found in kinds.items() if found is not None}
    *counts, last = (counted(len(found), kind) for kind, found in names.items())
    return _Checked(
        {"namespace": loaded.namespace, **{f"{kind}s": found for kind, found in names.items()}},
        f"{', '.join(counts)} and {last}",
        file_warnings(loaded, math.floor(time.time())) + unchecked,
    )


def _check_http_tasks(loaded: ScheduleFile, file: Path) -> list[str]:
    """Checks each task whose variables are set, and returns warnings for the others. It calls none."""
    problems: list[str] = []
    warnings: list[str] = []
    for name, task in loaded.tasks.items():
        if isinstance(task, HttpTask):
            from ...runners.http_tasks import Endpoint  # slow to import

            try:
                Endpoint(task, os.environ)
            except UnsetVariable as refusal:
                warnings += located(f"task {key_label(name)}: it was not checked", refusal)
            except Refusal as refusal:
                problems += located(f"{file}: task {key_label(name)}", refusal)
    if problems:
        raise Refusal(*problems)
    return warnings


def _check_routes(document: object, file: Path) -> _Checked:
    """Also opens each URL whose variables are set. The others only warn, since CI seldom has the secrets."""
    # Slow to import, and a schedule file needs neither.
    from ...runners.notifier.routing import open_entry
    from ...runners.notifier.targets import hide_library_logs

    hide_library_logs()
    loaded = read_routes_file(document, file)
    problems: list[str] = []
    warnings = [f"target {name}: no route sends to it" for name in loaded.unused_targets()]
    for name, entry in loaded.targets.items():
        try:
            open_entry(name, entry)
        except Refusal as refusal:
            if isinstance(refusal, UnsetVariable) or refusal.code == "unavailable":
                warnings += located(f"target {name}: its URL was not checked", refusal)
            else:
                problems += located(f"{file}: target {name}", refusal)
    if problems:
        raise Refusal(*problems)
    return _Checked(
        {"routes": [route.name for route in loaded.routes], "targets": list(loaded.targets)},
        f"{counted(len(loaded.routes), 'route')} and {counted(len(loaded.targets), 'target')}",
        warnings,
    )
