"""Divides a page of a log into the lines that the dashboard shows."""

from typing import NamedTuple

from ..messages.log_text import harmless
from ..messages.logs import LogPage

# Of a run's page, which links to the whole.
TAIL_BYTES = 32 * 1024
_TAIL_LINES = 200


class Line(NamedTuple):
    text: str
    # Dueline wrote it, and not the job.
    is_marker: bool


class Tail(NamedTuple):
    lines: list[Line]
    is_whole: bool


def lines_of(page: LogPage) -> list[Line]:
    return [
        Line(text, part.kind != "text")
        for part in page.parts
        for text in (harmless(part.text).splitlines() if part.kind == "text" else [part.text.strip()])
    ]


def tail_of(page: LogPage) -> Tail:
    """Returns the last whole lines of a page that was read with `last_bytes`."""
    lines = lines_of(page)
    begins_midway = bool(page.parts) and page.parts[0].offset > 0
    if begins_midway and len(lines) > 1 and not lines[0].is_marker:
        del lines[0]
    return Tail(lines[-_TAIL_LINES:], not begins_midway and len(lines) <= _TAIL_LINES)
