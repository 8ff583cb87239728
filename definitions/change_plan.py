"""Works out what applying a schedule file would change. Values that mean the same are equal."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal

from msgspec import Struct

from ..messages.definition import Definition
from ..messages.errors import Refusal, collecting
from ..messages.replies import ScheduleSummary
from ..rules.runs.commands import means_the_same
from ..rules.times import check_new_expressions
from .definition_reader import read_definition
from .schedule_file import ScheduleFile
from .tables import key_label

Action = Literal["create", "update", "delete", "unchanged"]


class KeyChange(Struct, frozen=True):
    """One key's value before and after. None stands for an omitted key."""

    key: str
    old: Any
    new: Any


class Change(Struct, frozen=True):
    """What is to happen to one schedule."""

    schedule: str
    action: Action
    keys: list[KeyChange] = []
    conflict_token: int | None = None


def plan(file: ScheduleFile, existing: Iterable[ScheduleSummary], *, prune: bool) -> list[Change]:
    """Returns what would happen to each schedule. `existing` is all of the file's namespace."""
    live = {summary.schedule: summary for summary in existing}
    changes = []
    for name, table in file.tables.items():
        wanted, present = file.definitions[name], live.get(name)
        if present is None:
            changes.append(
                Change(name, "create", [KeyChange(key, None, value) for key, value in table.items()])
            )
        elif _means(present.definition, wanted):
            changes.append(Change(name, "unchanged"))
        else:
            keys = _changed_keys(present.definition, table, wanted)
            changes.append(Change(name, "update", keys, present.conflict_token))
    if prune:
        changes += (Change(name, "delete") for name in live if name not in file.tables)
    return changes


def misread_expressions(file: ScheduleFile, existing: Iterable[ScheduleSummary]) -> list[str]:
    """Returns the problems of the expressions that only a schedule that already has them may keep."""
    live = {summary.schedule: summary.definition for summary in existing}
    problems: list[str] = []
    for name, definition in file.definitions.items():
        if any("?" in expression for expression in definition.times.cron):
            with collecting(problems, key_label(name)):
                stored = {key: live.get(name, {}).get(key) for key in ("cron", "dialect", "timezone")}
                check_new_expressions(definition.times, read_definition(stored).times)
    return problems


def _changed_keys(old: Mapping[str, Any], new: dict[str, Any], wanted: Definition) -> list[KeyChange]:
    """Returns the changed keys, but not one whose old value would mean the same in the new table."""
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
