"""A maintenance window's definition, checked and in normal form, and what `list_windows` says of it."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any, Literal

from msgspec import Struct

from .definition import TimeSpec

During = Literal["defer", "skip"]
WindowState = Literal["in_force", "upcoming", "over"]

# Every window's commands have this key, so that one shard numbers all their revisions.
WINDOWS_KEY = "window:"


class WindowDefinition(Struct, frozen=True, omit_defaults=True):
    """Stores hold it, so fields are only ever added."""

    # When it begins. Without any times, it begins when it is put, and may have an `end` for a duration.
    starts: TimeSpec
    duration_seconds: int
    labels: dict[str, str] = {}
    during: During = "defer"
    waive_deadlines: bool = False
    source: bytes | None = None  # the table as its author wrote it, packed

    def covers(self, labels: Mapping[str, str]) -> bool:
        """Says whether it applies to a schedule of its namespace that has these labels."""
        return self.labels.items() <= labels.items()


class WindowStatus(Struct, frozen=True, kw_only=True):
    """A window, with the times of its present span, or else of its next, or else of its last."""

    namespace: str
    window: str
    definition: dict[str, Any]
    state: WindowState
    start_time: datetime | None
    end_time: datetime | None
