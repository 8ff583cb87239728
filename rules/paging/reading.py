"""Reads a notice for paging, whether a node of this release, of another, or a person wrote it."""

import contextlib
import hashlib
from typing import Any, Literal

import msgspec
from msgspec import Struct

from ...messages.names import DEFAULT_NAMESPACE, key_of_id, name_of, schedule_key
from ...messages.notices import IncidentState, IncidentSubject, incident_key
from ...messages.scalars import printable

# "other" is passed on as it is, and "none" is no news for a person.
Role = Literal["problem", "all_clear", "other", "none"]

_ROLES: dict[str, tuple[Role, IncidentSubject]] = {
    "run.failed": ("problem", "runs"),
    "run.missed": ("problem", "runs"),
    "schedule.paused": ("problem", "runs"),
    "run.recovered": ("all_clear", "runs"),
    "sla.alarm": ("problem", "deadlines"),
    "sla.at_risk": ("problem", "deadlines"),
    "sla.retracted": ("all_clear", "deadlines"),
    "sla.resolved": ("all_clear", "deadlines"),
}


class ReceivedNotice(Struct, frozen=True):
    id: str  # the same for copies
    kind: str
    role: Role
    subject: IncidentSubject
    namespace: str
    schedule: str
    labels: dict[str, str]
    state: IncidentState | None  # None from an older node, which follows no incidents
    fields: dict[str, Any]
    # It is of a run that was missed for a failure whose own incident has been paged, and is over.
    is_aftermath: bool = False

    @property
    def incident(self) -> str:
        return incident_key(schedule_key(self.namespace, self.schedule), self.subject)

    @property
    def name(self) -> str:
        """Returns the schedule's name as people say it."""
        return name_of(schedule_key(self.namespace, self.schedule or "a schedule"))

    @property
    def is_warning(self) -> bool:
        return self.kind == "sla.at_risk" or self.is_aftermath

    @property
    def problem(self) -> str:
        """Returns what is wrong. Within an incident, notices with the same problem are repeats."""
        if self.kind == "sla.alarm":
            return f"{self.kind} {self.text('violation_type')} {self.text('step')}"
        return "run.failed" if self.kind == "run.missed" and not self.is_aftermath else self.kind

    def text(self, name: str) -> str:
        return _text(self.fields, name)


def read_notice(body: object) -> ReceivedNotice:
    """Reads a decoded message. Raises ValueError if it is no notice."""
    if not isinstance(body, dict) or not isinstance(body.get("message"), str) or not body["message"]:
        raise ValueError('expected a map with a "message"')
    try:
        encoded = msgspec.json.encode(body)
    except (TypeError, OverflowError) as error:
        raise ValueError(str(error)) from None
    fields = msgspec.json.decode(encoded)
    kind = _text(fields, "type").lower().replace("_", ".", 1)
    role, subject = _ROLES.get(kind, ("other", "runs"))
    state = None
    with contextlib.suppress(msgspec.ValidationError):
        state = msgspec.convert(fields.get("incident"), IncidentState)
    is_paused_by_hand = kind == "schedule.paused" and not fields.get("on_failure")
    if is_paused_by_hand or (role == "all_clear" and state is not None and state.open):
        role = "none"
    labels = fields["labels"] if isinstance(fields.get("labels"), dict) else {}
    return ReceivedNotice(
        id=hashlib.sha256(encoded).hexdigest()[:24],
        kind=kind,
        role=role,
        subject=subject,
        namespace=_text(fields, "namespace") or DEFAULT_NAMESPACE,
        schedule=_text(fields, "schedule"),
        labels={name: value for name, value in labels.items() if isinstance(value, str)},
        state=state,
        fields=fields,
    )


def root_of(fields: dict[str, Any]) -> str | None:
    """Returns the key of the schedule whose run or step holds up what a notice is about, if there is one."""
    blocked_by = _text(fields, "blocked_by")
    # A run is also blocked by the one before it, which is no matter of a pipeline.
    if blocked_by and (_text(fields, "type").startswith("SLA_") or fields.get("cause") == "upstream"):
        return key_of_id(blocked_by) or blocked_by
    return None


def _text(fields: dict[str, Any], name: str) -> str:
    return printable(value) if isinstance(value := fields.get(name), str) else ""
