"""What Dueline announces on `dueline.notices`."""

from typing import Literal

import msgspec
from msgspec import Struct

NoticeKind = Literal[
    "run.missed", "run.failed", "schedule.paused", "sla.alarm", "sla.retracted", "sla.at_risk"
]


class Notice(Struct, frozen=True):
    """A notice that is ready to publish. One that is sent twice has the same `notice_id` both times."""

    notice_id: str
    routing_key: str
    body: bytes


def notice_type(kind: str) -> str:
    return kind.upper().replace(".", "_")


def make_notice(kind: NoticeKind, namespace: str, about: str, message: str, subject: object) -> Notice:
    """Builds a notice with the fields of `subject`. `about` is unique among the notices of this kind."""
    body = {"type": notice_type(kind), "message": message, **msgspec.to_builtins(subject)}
    return Notice(f"{kind}:{about}", f"{kind}.{namespace}", msgspec.json.encode(body))
