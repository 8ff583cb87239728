"""`dueline check`: validates schedule files and routes files, with no broker."""

import json
import math
import os
import time
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer

from ...definitions.file_sets import Namespace, load_documents, read_file_set
from ...definitions.file_warnings import file_warnings
from ...definitions.routes_file import is_routes_file, read_routes_file
from ...definitions.tables import key_label
from ...definitions.task_reader import HttpTask
from ...definitions.variables import UnsetVariable
from ...messages.amounts import counted
from ...messages.errors import Refusal, collecting, located
from ...messages.scalars import printable
from ..failures import reported_failures
from ..options import JsonOption


class _Checked(NamedTuple):
    contents: dict[str, Any]
    summary: str
    warnings: list[str]


def check(
    files: Annotated[
        list[Path],
        typer.Argument(
            metavar="FILE...", help="Schedule or routes files in TOML or JSON, or folders of them."
        ),
    ],
    as_json: JsonOption = False,
) -> None:
    """Report everything that is wrong with schedule files or routes files."""
    with reported_failures():
        try:
            results = _check_all(files)
        except Refusal as refusal:
            if as_json:
                print(json.dumps({"ok": False, "problems": refusal.problems}))
            raise
    warnings = list(dict.fromkeys(warning for checked in results for warning in checked.warnings))
    if as_json:
        parts = [checked.contents for checked in results]
        print(
            json.dumps(
                {"ok": True, **(parts[0] if len(parts) == 1 else {"parts": parts}), "warnings": warnings}
            )
        )
        return
    for warning in warnings:
        typer.echo(printable(f"warning: {warning}"), err=True)
    for checked in results:
        typer.echo(checked.summary)


def _check_all(paths: list[Path]) -> list[_Checked]:
    """Checks each namespace's schedule files together, and each routes file by itself."""
    problems: list[str] = []
    documents = load_documents(paths, problems)
    routes: list[_Checked] = []
    for each in documents:
        if is_routes_file(each.content):
            with collecting(problems):
                routes.append(_check_routes(each.content, each.path))
    file_set = read_file_set([each for each in documents if not is_routes_file(each.content)], problems)
    if not (routes or file_set.namespaces):
        raise Refusal(f"{paths[0]}: holds no schedule file")
    return [*map(_check_schedules, file_set.namespaces), *routes]


def _check_schedules(namespace: Namespace) -> _Checked:
    loaded, paths = namespace.merged, namespace.paths
    unchecked = _check_http_tasks(namespace)
    subject = paths[0] if len(paths) == 1 else f"{loaded.namespace} ({counted(len(paths), 'file')})"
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
        f"{subject}: ok, {', '.join(counts)} and {last}",
        list(map(namespace.with_origin, file_warnings(loaded, math.floor(time.time())) + unchecked)),
    )


def _check_http_tasks(namespace: Namespace) -> list[str]:
    """Checks each task whose variables are set, and returns warnings for the others. It calls none."""
    problems: list[str] = []
    warnings: list[str] = []
    for name, task in namespace.merged.tasks.items():
        if isinstance(task, HttpTask):
            from ...runners.http_tasks import Endpoint  # slow to import

            try:
                Endpoint(task, os.environ)
            except UnsetVariable as refusal:
                warnings += located(f"task {key_label(name)}: it was not checked", refusal)
            except Refusal as refusal:
                problems += map(namespace.with_origin, located(f"task {key_label(name)}", refusal))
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
        f"{file}: ok, {counted(len(loaded.routes), 'route')} and {counted(len(loaded.targets), 'target')}",
        [f"{file}: {warning}" for warning in warnings],
    )
