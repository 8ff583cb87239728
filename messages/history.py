"""What `list_history` answers."""

from datetime import datetime
from typing import Any

from msgspec import Struct


class Difference(Struct, frozen=True):
    """One key before and after a change. Null stands for a key that was not set."""

    key: str
    old: Any
    new: Any


class HistoryEntry(Struct, frozen=True, kw_only=True):
    """One change. `action` is the command's type, or says what Dueline did by itself."""

    id: int
    time: datetime
    # Null if the sender gave no identity.
    by: str | None
    action: str
    # "schedule", "pool", "window", or "access" for tokens and roles, which have no namespace.
    kind: str
    namespace: str | None
    name: str
    note: str | None = None
    differences: list[Difference] = []
    # The command's options and its result, such as the id of the run that it began.
    details: dict[str, Any] = {}
