"""A file of `[schedules.NAME]` and `[tasks.NAME]` tables."""

import math
from collections.abc import Callable
from datetime import date, time
from pathlib import Path
from typing import Any, TypeVar

from msgspec import Struct

from ..messages.definition import Definition
from ..messages.errors import Refusal, located, quoted
from ..messages.limits import MAX_NESTING
from ..messages.names import DEFAULT_NAMESPACE, check_name, check_namespace, check_queue
from ..messages.scalars import read_text, tidy, tidy_name
from ..rules.times import check_times
from .definition_reader import read_definition, write_definition
from .documents import read_document
from .tables import Reader, expect_table, key_label, read_keys
from .time_spec_reader import TIME_READERS

Named = TypeVar("Named")


class CommandTask(Struct, frozen=True, kw_only=True):
    """A tuple is run directly, and a string through the shell."""

    command: str | tuple[str, ...]
    cwd: Path
    env: dict[str, str] = {}
    queue: str | None = None


class ScheduleFile(Struct, frozen=True, kw_only=True):
    namespace: str
    tables: dict[str, dict[str, Any]]  # the definitions as `put_schedule` takes them, in either encoding
    definitions: dict[str, Definition]
    tasks: dict[str, CommandTask]


def load_schedule_file(path: Path) -> ScheduleFile:
    """Refuses with all of the file's problems."""
    folder = path.absolute().parent
    problems: list[str] = []
    try:
        sections = read_keys(expect_table(read_document(path)), _SECTION_READERS, problems)
    except Refusal as refusal:
        raise Refusal(*located(str(path), refusal), code=refusal.code) from None
    definitions = _read_named(sections.get("schedules", {}), "schedule", _read_schedule, problems)
    tasks = _read_named(sections.get("tasks", {}), "task", lambda table: _read_task(table, folder), problems)
    if problems:
        raise Refusal(*(f"{path}: {problem}" for problem in problems))
    return ScheduleFile(
        namespace=sections.get("namespace", DEFAULT_NAMESPACE),
        tables={name: write_definition(definition) for name, definition in definitions.items()},
        definitions=definitions,
        tasks=tasks,
    )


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


def _read_schedule(table: dict[str, Any]) -> Definition:
    problems: list[str] = []
    table = table | {"input": _as_json(table.get("input"), problems)}
    try:
        definition = read_definition(table)
    except Refusal as refusal:
        problems += refusal.problems
        definition = _readable_times(table, refusal)
    try:
        check_times(definition.times)
    except Refusal as refusal:
        problems += refusal.problems
    if problems:
        raise Refusal(*problems)
    return definition


def _readable_times(table: dict[str, Any], refusal: Refusal) -> Definition:
    """What is left of a refused table's times, so that a bad expression is reported along with the rest."""
    faulty = {problem.partition(":")[0] for problem in refusal.problems}
    if faulty & {"dialect", "definition"}:
        return Definition()
    keys = (TIME_READERS.keys() & table.keys()) - faulty - {"offset", "start", "end"}
    try:
        return read_definition({key: table[key] for key in keys})
    except Refusal:
        return Definition()


def _as_json(value: object, problems: list[str], depth: int = 1) -> object:
    """TOML's dates become text, so that a worker gets the same input in either encoding."""
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, float) and not math.isfinite(value):
        problems.append(f"input: holds {value}, which JSON cannot carry")
    if isinstance(value, dict) and depth <= MAX_NESTING:
        return {key: _as_json(item, problems, depth + 1) for key, item in value.items()}
    if isinstance(value, list) and depth <= MAX_NESTING:
        return [_as_json(item, problems, depth + 1) for item in value]
    return value


def _read_task(table: dict[str, Any], folder: Path) -> CommandTask:
    problems: list[str] = []
    values = read_keys(table, _TASK_READERS, problems)
    if table.get("command") is None:
        problems.append("command: is required")
    if problems:
        raise Refusal(*problems)
    return CommandTask(**values | {"cwd": (folder / values.get("cwd", "")).resolve()})


def _read_command(value: object) -> str | tuple[str, ...]:
    if isinstance(value, str) and value.strip():
        return _read_argument(value)
    if isinstance(value, list) and value and value[0] != "":
        return tuple(_read_argument(item) for item in value)
    raise Refusal(f"expected a shell command, or a list of a program and its arguments, got {quoted(value)}")


def _read_env(value: object) -> dict[str, str]:
    variables = {name: text for name, text in expect_table(value).items() if text is not None}
    problems = []
    for name, text in variables.items():
        try:
            if not name or "=" in name or not name.isprintable():
                raise Refusal("is not the name of a variable")
            variables[name] = _read_argument(text)
        except Refusal as refusal:
            problems += located(key_label(name), refusal)
    if problems:
        raise Refusal(*problems)
    return variables


def _read_argument(value: object) -> str:
    """Text that can be handed to a process. Only a whole number has one obvious spelling as text."""
    if isinstance(value, int) and not isinstance(value, bool) and value.bit_length() <= 64:
        return str(value)
    if not isinstance(value, str):
        raise Refusal(f"expected text in quotes, got {quoted(value)}")
    if any(character == "\0" or "\ud800" <= character <= "\udfff" for character in value):
        raise Refusal(f"{quoted(value)} holds a character that cannot be passed to a process")
    return value


_SECTION_READERS: dict[str, Reader] = {
    "namespace": lambda value: check_namespace(tidy(read_text(value))),
    "schedules": expect_table,
    "tasks": expect_table,
    "$schema": read_text,  # for editors
}

_TASK_READERS: dict[str, Reader] = {
    "command": _read_command,
    "cwd": _read_argument,
    "env": _read_env,
    "queue": lambda value: check_queue(tidy(read_text(value))),
}
