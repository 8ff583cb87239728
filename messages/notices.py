"""What Dueline announces on `dueline.notices`."""

from datetime import datetime
from typing import Literal

import msgspec
from msgspec import Struct

NoticeKind = Literal[
    "run.missed",
    "run.failed",
    "run.recovered",
    "schedule.paused",
    "sla.alarm",
    "sla.retracted",
    "sla.resolved",
    "sla.at_risk",
]
IncidentSubject = Literal["runs", "deadlines"]
RunResolution = Literal["succeeded", "skipped", "deleted"]
DeadlineResolution = Literal["late", "met", "on_course", "withdrawn", "deleted"]


class Notice(Struct, frozen=True):
    """A notice that is ready to publish. One that is sent twice has the same `notice_id` both times."""

    notice_id: str
    routing_key: str
    body: bytes


class IncidentState(Struct, frozen=True, kw_only=True):
    """How an incident stands after a notice. Of the notices with one key, the highest `sequence` is right."""

    key: str
    open: bool
    since: datetime
    count: int
    kinds: tuple[str, ...]
    # That of the notice which opened it, or 0 if an older node may have done so.
    first_sequence: int
    sequence: int


def incident_key(schedule_key: str, subject: IncidentSubject) -> str:
    return f"{schedule_key}#{subject}"


def notice_type(kind: str) -> str:
    return kind.upper().replace(".", "_")


def make_notice(kind: NoticeKind, namespace: str, about: str, message: str, subject: object) -> Notice:
    """Builds a notice with the fields of `subject`. `about` is unique among the notices of this kind."""
    body = {"type": notice_type(kind), "kind": kind, "message": message, **msgspec.to_builtins(subject)}
    return Notice(f"{kind}:{about}", f"{kind}.{namespace}", msgspec.json.encode(body))


def with_routing(notice: Notice, labels: dict[str, str], incident: IncidentState | None) -> Notice:
    """Returns the notice with its schedule's labels and its incident, joined on without decoding it."""
    added = msgspec.json.encode({"labels": labels, "incident": incident})
    return Notice(notice.notice_id, notice.routing_key, b"%b,%b" % (notice.body[:-1], added[1:]))
