"""Defines a page: one message for people about an incident."""

from typing import Any, Literal

from msgspec import Struct

DEFAULT_REMIND_SECONDS = 3_600.0

# Apprise's words, which choose a colour, an icon or a priority.
Severity = Literal["failure", "warning", "success", "info"]
# "inform" passes on a notice that belongs to no incident, so nothing will close it.
Action = Literal["open", "remind", "close", "inform"]


class Page(Struct, frozen=True):
    # The same for all pages of an incident, which must reach a target in order. It is used again once closed.
    incident: str
    action: Action
    severity: Severity
    title: str
    body: str
    notice: dict[str, Any]  # what a webhook gets
    # A quiet page only closes an incident, at a target that keeps incidents. No other target gets it.
    is_quiet: bool = False
    # The ids of the notices that stay with the broker until the page is delivered.
    sources: tuple[str, ...] = ()
