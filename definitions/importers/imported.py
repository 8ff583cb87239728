"""Collects an import's schedules, tasks and remarks, and writes them as a schedule file."""

import json
import math
from typing import Any

from ...messages.definition import Definition
from ...messages.errors import Refusal
from ...messages.limits import MAX_NAME_BYTES
from ...messages.scalars import printable, tidy_name
from ...rules.times import check_new_expressions, check_times
from ..definition_reader import read_definition
from ..toml_text import is_beyond_toml, leaves_of, toml_text

Table = dict[str, Any]


class Imported:
    def __init__(self) -> None:
        self.schedules: dict[str, Table] = {}
        self.tasks: dict[str, Table] = {}
        self.remarks: dict[str, None] = {}  # in order, and each once
        self.left_out_count = 0
        self._last_numbers: dict[str, int] = {}

    def add(self, name: str, table: Table, task: Table | None = None) -> Definition:
        """Adds a schedule under a free name, without its None values. Refuses what `dueline check` would."""
        table = _without_none(table)
        definition = read_definition(table)
        check_times(definition.times)
        check_new_expressions(definition.times)
        for leaf in leaves_of(table):
            if isinstance(leaf, float) and not math.isfinite(leaf):
                raise Refusal(f"input: holds {leaf}, which JSON cannot carry")
        name = self._free_name(name)
        self.schedules[name] = table
        if task is not None:
            self.tasks[name] = _without_none(task)
        return definition

    def leave_out(self, place: str, why: object) -> None:
        self.left_out_count += 1
        self.remarks[printable(f"not imported: {place}: {why}")] = None

    def note(self, place: str | None, text: str) -> None:
        self.remarks[printable(f"note: {place}: {text}" if place else f"note: {text}")] = None

    def as_json(self) -> str:
        sections = {"schedules": self.schedules, "tasks": self.tasks or None}
        return json.dumps(_without_none(sections), indent=2) + "\n"

    def as_toml(self) -> str:
        """Returns the file as TOML, with each task under its schedule."""
        parts = []
        for name, table in self.schedules.items():
            for leaf in filter(is_beyond_toml, leaves_of(table)):
                raise Refusal(f"{name}: input: holds {json.dumps(leaf)}, which TOML cannot carry; add --json")
            parts.append(toml_text({"schedules": {name: table}}))
            if name in self.tasks:
                parts.append(toml_text({"tasks": {name: self.tasks[name]}}))
        return "\n".join(parts) or toml_text({"schedules": {}})

    def _free_name(self, wanted: str) -> str:
        room = MAX_NAME_BYTES - len("-999999")
        name = tidy_name(printable(wanted)) or "job"
        if len(name.encode()) <= MAX_NAME_BYTES and name not in self.schedules:
            return name
        stem = name.encode()[:room].decode(errors="ignore").rstrip()
        name = stem
        while name in self.schedules:
            self._last_numbers[stem] = self._last_numbers.get(stem, 1) + 1
            name = f"{stem}-{self._last_numbers[stem]}"
        return name


def one_or_list(items: list[Any]) -> Any:
    return items[0] if len(items) == 1 else items or None


def _without_none(table: Table) -> Table:
    return {key: value for key, value in table.items() if value is not None}
