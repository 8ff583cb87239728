"""Loads a file of schedules, tasks, pools and windows, and gives editors its JSON Schema."""

import math
from collections.abc import Callable
from datetime import date, time
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from msgspec import Struct

from ..messages.definition import Definition
from ..messages.errors import Refusal, collecting, problems_of
from ..messages.limits import MAX_NESTING
from ..messages.names import DEFAULT_NAMESPACE, check_name, check_namespace
from ..messages.pools import PoolDefinition
from ..messages.scalars import read_text, tidy, tidy_name
from ..messages.windows import WindowDefinition
from ..rules.times import check_new_expressions, check_times
from ..rules.windows import Windows
from .calendar_reader import CALENDAR_KEYS
from .defaults import DEFAULT_KEYS, read_defaults, with_defaults
from .definition_reader import SCHEDULE_KEYS, read_definition, write_definition
from .documents import load_document
from .file_graph import graph_problems
from .keys import TEXT, Key, Schema, map_of, name_of, table_of
from .pool_reader import POOL_KEYS, read_pool
from .tables import expect_table, key_label, read_keys
from .task_reader import TASK_SCHEMA, CommandTask, HttpTask, read_task
from .time_spec_reader import TIME_KEYS
from .window_reader import WINDOW_KEYS, read_window

Named = TypeVar("Named")


class ScheduleFile(Struct, frozen=True, kw_only=True, dict=True):
    namespace: str
    tables: dict[str, dict[str, Any]]  # the definitions as `put_schedule` takes them, in either encoding
    definitions: dict[str, Definition]
    tasks: dict[str, CommandTask | HttpTask]
    # None where the file has no such table, and so says nothing about them.
    pools: dict[str, PoolDefinition] | None = None
    windows: dict[str, WindowDefinition] | None = None
    # The schedules of each namespace that was loaded along with it, among which its upstreams may be.
    loaded_with: dict[str, dict[str, Definition]] = {}

    @cached_property
    def all_windows(self) -> Windows | None:
        return Windows.of(self.namespace, self.windows or {})

    def named_pools(self) -> set[str]:
        """Returns the pools that its schedules and their steps name."""
        return {job.pool for each in self.definitions.values() for job in each.jobs() if job.pool is not None}


def load_schedule_file(path: Path) -> ScheduleFile:
    """Reads and checks a file, or refuses with all of its problems."""
    return read_schedule_file(load_document(path), path)


def read_schedule_file(document: object, path: Path, *, may_be_stored: bool = False) -> ScheduleFile:
    """`may_be_stored` lets through the expressions that only a schedule that already has them may keep."""
    folder = path.absolute().parent
    problems: list[str] = []
    with problems_of(str(path)):
        sections = read_keys(expect_table(document), _FILE_KEYS, problems)
    defaults = read_defaults(sections.get("defaults", {}), problems)

    def read_schedule(table: dict[str, Any]) -> Definition:
        return _read_schedule(with_defaults(table, defaults), may_be_stored)

    definitions = _read_named(sections.get("schedules", {}), "schedule", read_schedule, problems)
    tasks = _read_named(sections.get("tasks", {}), "task", lambda table: read_task(table, folder), problems)
    pools = _read_named(sections.get("pools", {}), "pool", read_pool, problems)
    windows = _read_named(sections.get("windows", {}), "window", _read_window, problems)
    namespace = sections.get("namespace", DEFAULT_NAMESPACE)
    problems += (problem for _, problem in graph_problems({namespace: definitions}))
    if problems:
        raise Refusal(*(f"{path}: {problem}" for problem in problems))
    return ScheduleFile(
        namespace=namespace,
        tables={name: write_definition(definition) for name, definition in definitions.items()},
        definitions=definitions,
        tasks=tasks,
        pools=pools if "pools" in sections else None,
        windows=windows if "windows" in sections else None,
    )


def schedule_file_schema() -> Schema:
    """Returns the file's JSON Schema, in the newest draft that the common TOML editors understand."""
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "Dueline schedule file",
        **table_of(_FILE_KEYS),
        "definitions": {"calendar": table_of(CALENDAR_KEYS)},
    }


def _read_named(
    tables: dict[str, Any], noun: str, read: Callable[[dict[str, Any]], Named], problems: list[str]
) -> dict[str, Named]:
    results = {}
    seen = set()
    for written_name, table in tables.items():
        name = tidy_name(written_name)
        place = key_label(name) if noun == "schedule" else f"{noun} {key_label(name)}"
        if name in seen:
            problems.append(f"{place}: is given twice, in spellings that look the same")
        seen.add(name)
        try:
            check_name(name, "name")
        except Refusal as refusal:
            problems += (f"{place}: {problem}" for problem in refusal.problems)
        try:
            results[name] = read(expect_table(table))
        except Refusal as refusal:
            problems += (f"{place}: {problem}" for problem in refusal.problems)
    return results


def _read_schedule(table: dict[str, Any], may_be_stored: bool) -> Definition:
    problems: list[str] = []
    table = table | {"input": _as_json(table.get("input"), problems)}
    try:
        definition = read_definition(table)
    except Refusal as refusal:
        problems += refusal.problems
        definition = _readable_times(table, refusal)
    with collecting(problems):
        check_times(definition.times)
        if not may_be_stored:
            check_new_expressions(definition.times)
    if problems:
        raise Refusal(*problems)
    return definition


def _read_window(table: dict[str, Any]) -> WindowDefinition:
    window = read_window(table)
    if not window.starts.has_times:
        raise Refusal("start: is missing; without it or cron, the window would begin again at every apply")
    return window


def _readable_times(table: dict[str, Any], refusal: Refusal) -> Definition:
    """Returns what can be read of a refused table's times, so that a bad expression is reported too."""
    faulty = {problem.partition(":")[0] for problem in refusal.problems}
    if faulty & {"dialect", "definition"}:
        return Definition()
    keys = (TIME_KEYS.keys() & table.keys()) - faulty - {"offset", "start", "end"}
    try:
        return read_definition({key: table[key] for key in keys})
    except Refusal:
        return Definition()


def _as_json(value: object, problems: list[str], depth: int = 1) -> object:
    """Turns TOML's dates into text, so that a worker gets the same input in either encoding."""
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, float) and not math.isfinite(value):
        problems.append(f"input: holds {value}, which JSON cannot carry")
    if isinstance(value, dict) and depth <= MAX_NESTING:
        return {key: _as_json(item, problems, depth + 1) for key, item in value.items()}
    if isinstance(value, list) and depth <= MAX_NESTING:
        return [_as_json(item, problems, depth + 1) for item in value]
    return value


_FILE_KEYS = {
    "namespace": Key(
        lambda value: check_namespace(tidy(read_text(value))),
        name_of("A-Za-z0-9_-"),
        'Groups the file\'s schedules. Default: "default".',
    ),
    "defaults": Key(
        expect_table, table_of(DEFAULT_KEYS), "Keys for each schedule of this file that omits them."
    ),
    "schedules": Key(expect_table, map_of(table_of(SCHEDULE_KEYS)), "The schedules, by name."),
    "tasks": Key(
        expect_table,
        map_of(TASK_SCHEMA),
        "The commands that a worker may run and the URLs that it may call, by name.",
    ),
    "pools": Key(expect_table, map_of(table_of(POOL_KEYS)), "Limits that schedules share, by name."),
    "windows": Key(expect_table, map_of(table_of(WINDOW_KEYS)), "The maintenance windows, by name."),
    "$schema": Key(read_text, TEXT, "Where an editor finds this schema."),
}
