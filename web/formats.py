"""Formats values for the dashboard's templates."""

import re
from datetime import datetime
from urllib.parse import urlencode

import msgspec
from markupsafe import Markup, escape

from ..messages.amounts import format_duration
from ..messages.zones import load_zone

_MAX_VALUE_CHARACTERS = 20_000
_CODE = re.compile(r"(?<![^ (])`([^`]+)`(?![^ .,;:)])")

# A tone is a colour together with a shape of its own.
_TONES = {
    "good": ("succeeded", "sent", "met", "active", "over"),
    "bad": ("failed", "timed_out", "lost", "missed", "breached", "critical", "unowned"),
    "warn": ("warning", "overdue", "cursor_in_future", "retrying"),
    "busy": ("running",),
    "wait": ("buffered", "deferred", "dispatching", "queued", "pending", "future", "held_by_jitter"),
    "paused": ("paused",),
    "info": ("info",),
}
_TONE_OF = {word: tone for tone, words in _TONES.items() for word in words}


def tone(word: str) -> str:
    return _TONE_OF.get(word, "quiet")


def link(path: str, **parameters: object) -> str:
    """Returns a page's address. Names go in the query, since a browser would resolve ".." in a path."""
    query = urlencode({name: value for name, value in parameters.items() if value})
    return f"{path}?{query}" if query else path


def clock(moment: datetime, timezone: str = "UTC") -> str:
    return f"{moment.astimezone(load_zone(timezone)):%Y-%m-%d %H:%M:%S}"


def zone_name(moment: datetime, timezone: str = "UTC") -> str:
    return f"{moment.astimezone(load_zone(timezone)):%Z}"


def relative(moment: datetime, now: float) -> str:
    ahead = round(moment.timestamp() - now)
    unit = 1 if abs(ahead) < 120 else 60 if abs(ahead) < 7 * 86_400 else 86_400
    rough = format_duration(round(abs(ahead) / unit) * unit)
    return "now" if not ahead else f"in {rough}" if ahead > 0 else f"{rough} ago"


def number(count: int) -> str:
    return f"{count:,}"


def percent_met(met: int, breached: int) -> str:
    """Returns the share that was met, rounded down so that one violation in many never reads as 100%."""
    return f"{met * 10_000 // (met + breached) / 100:g}%"


def as_json(value: object, indent: int = 2) -> str:
    text = msgspec.json.format(msgspec.json.encode(value), indent=indent).decode()
    return text if len(text) <= _MAX_VALUE_CHARACTERS else f"{text[:_MAX_VALUE_CHARACTERS]}…"


def prose(text: str) -> Markup:
    """Sets the commands in a sentence as code. A backtick in a name would cut one, so then none is set."""
    parts = _CODE.split(text)
    if any("`" in part for part in parts) or any(part.count("'") % 2 for part in parts[1::2]):
        return escape(text)
    code = Markup("<code>{}</code>")
    return Markup().join(code.format(part) if index % 2 else part for index, part in enumerate(parts))
