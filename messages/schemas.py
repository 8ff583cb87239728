"""JSON Schemas of the public messages in their JSON form, generated from the message types.

`python -m dueline.messages.schemas FOLDER` writes them.
"""

import json
import sys
from datetime import datetime
from pathlib import Path
from typing import Any, Literal, get_args

import msgspec
from msgspec import Struct

from ..definitions.routes_file import routes_file_schema
from ..definitions.schedule_file import schedule_file_schema
from .access_commands import AccessRequest
from .commands import Change, Query
from .diagnoses import Diagnosis, Explanation
from .errors import ErrorCode
from .events import Event
from .history import HistoryEntry
from .identities import Grants, NewToken
from .limits import MAX_LIST_ITEMS
from .logs import LogChunk, LogPage
from .notices import DeadlineResolution, IncidentState, NoticeKind, RunResolution
from .pools import PoolRecord
from .repairs import RerunResult, SkipResult
from .replies import BackfillResult, Cluster, Description, Page, RunRecord, ScheduleSummary
from .starts import Control, Start
from .states import Cause, State
from .violations import ComplianceReport, Violation, ViolationType
from .windows import WindowStatus

Schema = dict[str, Any]

_DIALECT = "https://json-schema.org/draft/2020-12/schema"

# By the titles in field_types.py, which mark the fields whose form on the wire is not the one inside.
_WIRE_FORMS: dict[str, Schema] = {
    "Time": {"description": "RFC 3339 text, or Unix seconds.", "type": ["string", "number"]},
    "Value": {"description": "Any value."},
}


class PutResult(Struct):
    """Of `put_schedule`."""

    conflict_token: int


class TriggerResult(Struct):
    """Of `trigger`. It has a warning if it passes a maintenance window."""

    run_id: str
    warning: str | None = None


class Verdict(Struct):
    """Of `started` and `heartbeat`."""

    proceed: bool
    # Of a claim ahead that is granted: whether it can be handed back.
    ahead: bool = False


class WatchedResult(Struct):
    """Of an event that names a `watch` schedule. `run_id` is null if it belongs to no run."""

    run_id: str | None
    proceed: bool | None = None


class NoResult(Struct, forbid_unknown_fields=True):
    """Of every other command and event."""


class Error(Struct):
    code: ErrorCode
    message: str


class RunNotice(RunRecord, frozen=True, kw_only=True):
    """A run was missed, or failed for the last time."""

    type: Literal["RUN_MISSED", "RUN_FAILED"]
    message: str
    next_command: str | None = None
    kind: NoticeKind | None = None
    labels: dict[str, str] | None = None
    incident: IncidentState | None = None


class RecoveryNotice(Struct, kw_only=True):
    """A schedule's failures and misses are over."""

    type: Literal["RUN_RECOVERED"]
    message: str
    namespace: str
    schedule: str
    resolution: RunResolution
    kind: NoticeKind
    labels: dict[str, str]
    incident: IncidentState


class PauseNotice(Struct, kw_only=True):
    """A schedule was paused."""

    type: Literal["SCHEDULE_PAUSED"]
    message: str
    namespace: str
    schedule: str
    paused: bool
    on_failure: bool
    note: str | None = None
    paused_by: str | None = None
    conflict_token: int
    kind: NoticeKind | None = None
    labels: dict[str, str] | None = None
    incident: IncidentState | None = None


class ViolationNotice(Violation, frozen=True, kw_only=True):
    """A deadline was missed, or turned out to have been met."""

    type: Literal["SLA_ALARM", "SLA_RETRACTED"]
    message: str
    next_command: str
    kind: NoticeKind | None = None
    labels: dict[str, str] | None = None
    incident: IncidentState | None = None


class ResolutionNotice(Struct, kw_only=True):
    """A missed deadline was made good late, or a schedule has no unmet deadline any more."""

    type: Literal["SLA_RESOLVED"]
    message: str
    namespace: str
    schedule: str
    step: str | None
    nominal_time: datetime
    violation_type: ViolationType
    resolution: DeadlineResolution
    # Set, with the violation's other fields, where one violation was made good.
    id: str | None = None
    happened_time: datetime | None = None
    kind: NoticeKind
    labels: dict[str, str]
    incident: IncidentState


class RiskNotice(Struct, kw_only=True):
    """A deadline that is still ahead will probably be missed."""

    type: Literal["SLA_AT_RISK"]
    message: str
    namespace: str
    schedule: str
    step: str | None
    run_id: str | None
    state: State | None
    nominal_time: datetime
    violation_type: ViolationType
    expected_time: datetime
    cause: Cause
    next_command: str
    kind: NoticeKind | None = None
    labels: dict[str, str] | None = None
    incident: IncidentState | None = None


_NOTICES = (RunNotice, RecoveryNotice, PauseNotice, ViolationNotice, ResolutionNotice, RiskNotice)
_RESULTS = (
    PutResult,
    TriggerResult,
    BackfillResult,
    RerunResult,
    SkipResult,
    Verdict,
    WatchedResult,
    Description,
    Page[ScheduleSummary],
    Page[RunRecord],
    Cluster,
    Page[Violation],
    Page[WindowStatus],
    Page[PoolRecord],
    ComplianceReport,
    Explanation,
    Diagnosis,
    LogPage,
    Page[HistoryEntry],
    Grants,
    NewToken,
    NoResult,
)


def generate_schemas() -> dict[str, Schema]:
    """Returns the schemas by the names of their files."""
    return {
        "command.json": _requests(
            "What producers publish to dueline.commands", get_args(Change | Query | AccessRequest)
        ),
        "event.json": _requests("What workers publish to dueline.events", get_args(Event)),
        "log.json": _requests("What jobs publish to dueline.logs", (LogChunk,)),
        "schedule-file.json": schedule_file_schema(),
        "routes-file.json": routes_file_schema(),
        "start.json": _any_of("What a worker receives from dueline.work.QUEUE", (Start,)),
        "control.json": _any_of("What a worker receives from dueline.control", (Control,)),
        "notice.json": _any_of("What Dueline publishes to dueline.notices", _NOTICES),
        "reply.json": _replies("What a command or an event with reply_to gets back"),
    }


def write_schemas(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, schema in generate_schemas().items():
        (folder / name).write_text(json.dumps(schema, indent=2) + "\n")


def _any_of(title: str, kinds: tuple[Any, ...]) -> Schema:
    references, definitions = msgspec.json.schema_components(kinds)
    return {"$schema": _DIALECT, "title": title, "anyOf": list(references), "$defs": definitions}


def _requests(title: str, kinds: tuple[Any, ...]) -> Schema:
    references, definitions = msgspec.json.schema_components(kinds)
    for definition in definitions.values():
        definition["properties"] = {
            name: _wire_field(field, is_required=name in definition["required"])
            for name, field in definition["properties"].items()
        }
    return _one_or_list(title, list(references), definitions)


def _replies(title: str) -> Schema:
    (error, *results), definitions = msgspec.json.schema_components((Error, *_RESULTS))
    forms = [
        {"type": "object", "properties": {"ok": {"const": ok}, key: schema}, "required": ["ok", key]}
        for ok, key, schema in ((True, "result", {"anyOf": results}), (False, "error", error))
    ]
    return _one_or_list(title, forms, definitions)


def _one_or_list(title: str, forms: list[Schema], definitions: Schema) -> Schema:
    item = {"$ref": "#/$defs/Item"}
    return {
        "$schema": _DIALECT,
        "title": title,
        "anyOf": [item, {"type": "array", "items": item, "maxItems": MAX_LIST_ITEMS}],
        "$defs": {"Item": {"anyOf": forms}, **definitions},
    }


def _wire_field(field: Schema, is_required: bool) -> Schema:
    """Returns a field's schema as it is sent. An optional one also takes null, which means left out."""
    value = field.get("default")
    default = {} if value is None else {"default": list(value) if isinstance(value, tuple) else value}
    field = {key: value for key, value in field.items() if key != "default"}
    is_union = "anyOf" in field and "title" not in field
    forms = [form for form in (field["anyOf"] if is_union else [field]) if form != {"type": "null"}]
    forms = [_WIRE_FORMS.get(form.get("title", ""), form) for form in forms]
    if not is_required and forms != [_WIRE_FORMS["Value"]]:
        forms.append({"type": "null"})
    return (forms[0] if len(forms) == 1 else {"anyOf": forms}) | default


if __name__ == "__main__":
    write_schemas(Path(sys.argv[1]))
