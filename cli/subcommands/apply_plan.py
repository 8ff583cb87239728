"""What applying a file would change, judged by meaning and not by spelling."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal

from msgspec import Struct

from ...definitions.definition_reader import read_definition
from ...definitions.schedule_file import ScheduleFile
from ...messages.definition import Definition
from ...messages.errors import Refusal
from ...rules.runs.commands import means_the_same
from ...sdk import ScheduleSummary

Action = Literal["create", "update", "delete", "unchanged"]


class KeyChange(Struct, frozen=True):
    """None is an omitted key."""

    key: str
    old: Any
    new: Any


class Step(Struct, frozen=True):
    schedule: str
    action: Action
    changes: list[KeyChange] = []
    conflict_token: int | None = None


def plan(file: ScheduleFile, existing: Iterable[ScheduleSummary], *, prune: bool) -> list[Step]:
    """`existing` is all of the file's namespace."""
    live = {summary.schedule: summary for summary in existing}
    steps = []
    for name, table in file.tables.items():
        wanted, present = file.definitions[name], live.get(name)
        if present is None:
            steps.append(Step(name, "create", [KeyChange(key, None, value) for key, value in table.items()]))
        elif _means(present.definition, wanted):
            steps.append(Step(name, "unchanged"))
        else:
            changes = _changed_keys(present.definition, table, wanted)
            steps.append(Step(name, "update", changes, present.conflict_token))
    if prune:
        steps += (Step(name, "delete") for name in live if name not in file.tables)
    return steps


def _changed_keys(old: Mapping[str, Any], new: dict[str, Any], wanted: Definition) -> list[KeyChange]:
    """A key was only respelt if the new table means the same with the old value in its place."""
    return [
        KeyChange(key, old.get(key), new.get(key))
        for key in {**new, **old}
        # Compared as text, since to Python 1, 1.0 and True are equal.
        if repr(old.get(key)) != repr(new.get(key)) and not _means(new | {key: old.get(key)}, wanted)
    ]


def _means(table: dict[str, Any], wanted: Definition) -> bool:
    try:
        return means_the_same(read_definition(table), wanted)
    except Refusal:
        return False
