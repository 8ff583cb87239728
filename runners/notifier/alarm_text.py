"""Turns a deadline's notice into the title and the text that a person gets."""

from typing import Any, Literal, NamedTuple

from ...broker.transport import Delivery
from ...messages.names import DEFAULT_NAMESPACE
from ...messages.scalars import printable
from ...sdk.connection import read_body

# Apprise's words, which choose a colour, an icon or a priority.
Severity = Literal["failure", "warning", "success", "info"]

_KINDS: dict[str, tuple[Severity, str]] = {
    "SLA_ALARM": ("failure", "Deadline missed: {subject} did not {verb} in time"),
    "SLA_AT_RISK": ("warning", "At risk: {subject} may not {verb} in time"),
    "SLA_RETRACTED": ("success", "All clear: {subject} did {verb} in time"),
}
_VERBS = {"START_TIME_BREACH": "start", "END_TIME_BREACH": "finish", "": "finish"}


class Alarm(NamedTuple):
    severity: Severity
    title: str
    body: str
    # The same for a warning, its alarm and its all-clear, which must arrive in that order.
    about: tuple[str, ...]
    notice: dict[str, Any]


def read_alarm(delivery: Delivery) -> Alarm:
    """Returns the delivery's alarm, or raises ValueError. A notice of an unknown type is passed on."""
    notice = read_body(delivery)
    if not isinstance(notice, dict) or not isinstance(notice.get("message"), str) or not notice["message"]:
        raise ValueError('expected a map with a "message"')

    def field(name: str) -> str:
        return printable(value) if isinstance(value := notice.get(name), str) else ""

    subject = field("schedule") or "a schedule"
    if field("namespace") not in ("", DEFAULT_NAMESPACE):
        subject = f"{field('namespace')}/{subject}"
    if field("step"):
        subject = f'step "{field("step")}" of {subject}'
    verb = _VERBS.get(field("violation_type"), "meet a deadline")
    severity, title = _KINDS.get(field("type"), ("info", "Notice from Dueline"))
    body, ending = field("message"), f" Next: {field('next_command')}"
    if body.endswith(ending):
        # On a line of its own, the command is easy to copy.
        body = f"{body.removesuffix(ending)}\n{ending.lstrip()}"
    about = (field("namespace"), field("schedule"), field("nominal_time"))
    return Alarm(severity, title.format(subject=subject, verb=verb), body, about, notice)
