"""Records what a command has changed in a schedule, and marks the runs that it began or stopped."""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct
from msgspec.structs import fields, replace

from ...messages.commands import (
    Backfill,
    CancelRun,
    Change,
    DeleteSchedule,
    Pause,
    PutSchedule,
    Rerun,
    Resume,
    Skip,
)
from ...messages.definition import Definition
from ...messages.instants import format_instant
from ...messages.values import unpack_value
from ..history import DUELINE, HistoryRecord, bounded, is_small, pack_tables, with_input
from .draft import Draft
from .model import Requesters, Run, ScheduleStatus

_NOT_OPTIONS = frozenset(("namespace", "schedule", "request_id", "note", "definition", "conflict_token"))
_BEGINNING_A_REVISION = (PutSchedule, Pause, Resume, DeleteSchedule)


class Before(Struct, frozen=True, gc=False):
    """What a schedule was just before a command."""

    revision: int
    status: ScheduleStatus
    definition: Definition
    backfill_count: int
    stops: Mapping[str, object]


def before_command(draft: Draft, command: Change) -> Before:
    record, stops = draft.record, {}
    if type(command) is CancelRun:
        runs = (*draft.active_runs.values(), *draft.out.runs.values(), draft.find(command.run_id))
        stops = {run.run_id: run.stop for run in runs if run}
    return Before(record.revision, record.status, draft.definition, len(record.backfills), stops)


def record_command(draft: Draft, command: Change, before: Before, result: dict[str, Any] | None) -> None:
    """Adds a command that has succeeded to the history, unless it changed nothing."""
    old = new = None
    if isinstance(command, _BEGINNING_A_REVISION):
        if draft.record.revision == before.revision:
            return
        old, new = _tables(draft, before)
    elif isinstance(command, CancelRun):
        if not _mark_stopped(draft, before) and len(draft.record.backfills) == before.backfill_count:
            return
    elif getattr(command, "dry_run", False):
        return
    elif isinstance(command, Backfill):
        draft.record.backfills[-1].by = draft.by
    elif result and not isinstance(command, Rerun | Skip):  # those mark their runs themselves
        _mark_requested(draft, [result["run_id"]] if "run_id" in result else result.get("run_ids", ()))
    details = dict(result or ()) if type(command) is PutSchedule else _details(command, result)
    action, note = str(command.__struct_config__.tag), getattr(command, "note", None)
    draft.out.history += (HistoryRecord(action, draft.by, note, old, new, details),)


def record_own_change(draft: Draft, action: str, earlier_status: ScheduleStatus) -> None:
    """Adds to the history a change of status that Dueline has made by itself."""
    tables = pack_tables({"state": earlier_status}, {"state": draft.record.status})
    draft.out.history += (HistoryRecord(action, DUELINE, draft.record.note, *tables),)


def _tables(draft: Draft, before: Before) -> tuple[bytes | None, bytes | None]:
    status, definition = draft.record.status, draft.definition
    # A list of new schedules is stored without a look into their definitions.
    if before.status == "deleted" and is_small(definition.source) and is_small(definition.input):
        return None, with_input(definition.source, definition.input)
    if definition is before.definition and status != "deleted":
        return pack_tables({"state": before.status}, {"state": status})
    old = {} if before.status == "deleted" else _written(before.definition)
    new = {} if status == "deleted" else _written(definition)
    if "deleted" not in (before.status, status):
        old["state"], new["state"] = before.status, status
    return pack_tables(old, new)


def _written(definition: Definition) -> dict[str, Any]:
    return {**(unpack_value(definition.source) or {}), "input": unpack_value(definition.input)}


def _details(command: Change, result: dict[str, Any] | None) -> dict[str, Any]:
    """Returns the options that the command was given, and its result."""
    details = {}
    for field in fields(command):
        value = getattr(command, field.name)
        if field.name not in _NOT_OPTIONS and value != field.default:
            if isinstance(value, bytes):
                value = unpack_value(value)
            elif isinstance(value, float):
                value = format_instant(value)
            details[field.encode_name] = value
    details |= {key: value for key, value in (result or {}).items() if key != "runs"}
    return {key: bounded(value) for key, value in details.items()}


def _mark_requested(draft: Draft, run_ids: list[str]) -> None:
    for run_id in run_ids:
        if draft.by and (run := draft.out.runs.get(run_id)):
            run.by = Requesters(draft.by)


def _mark_stopped(draft: Draft, before: Before) -> bool:
    """Names the sender on each run that has just been told to stop, and says whether there is one."""
    stopped = [run for run in draft.out.runs.values() if run.stop not in (None, before.stops.get(run.run_id))]
    for run in stopped:
        mark_stopped(draft, run)
    return bool(stopped)


def mark_stopped(draft: Draft, run: Run) -> None:
    if draft.by:
        run.by = replace(run.by or Requesters(), stopped_by=draft.by)
