"""Divides a page of a log into the lines that the dashboard shows."""

from typing import NamedTuple

from ..messages.log_text import harmless, unfinished_end
from ..messages.logs import LogPage

# Of a run's page, which links to the whole.
TAIL_BYTES = 32 * 1024
_TAIL_LINES = 200


class Line(NamedTuple):
    # It has its line break, unless the job has yet to write that.
    text: str
    # Dueline wrote it, and not the job.
    is_marker: bool


class Tail(NamedTuple):
    lines: list[Line]
    is_whole: bool


def lines_of(page: LogPage, held: str = "") -> tuple[list[Line], str]:
    """Returns the lines, and the end of the text that only the next page can complete.

    `held` is that end of the page before.
    """
    lines: list[Line] = []
    texts = [unfinished_end(held)]
    for part in page.parts:
        if part.kind == "text":
            texts.append(part.text)
        else:
            lines += [*_split("".join(texts)), Line(f"{part.text.strip()}\n", True)]
            texts = []
    text = "".join(texts)
    held = "" if page.complete else unfinished_end(text)
    return lines + _split(text.removesuffix(held)), held


def begins_midway(page: LogPage) -> bool:
    return bool(page.parts) and page.parts[0].offset > 0


def whole_lines(page: LogPage, lines: list[Line]) -> list[Line]:
    """Drops the line that `last_bytes` has cut."""
    return lines[1:] if begins_midway(page) and len(lines) > 1 and not lines[0].is_marker else lines


def tail_of(page: LogPage) -> Tail:
    """Returns the last whole lines of a page that was read with `last_bytes`."""
    lines = whole_lines(page, lines_of(page)[0])
    return Tail(lines[-_TAIL_LINES:], not begins_midway(page) and len(lines) <= _TAIL_LINES)


def _split(text: str) -> list[Line]:
    return [Line(line, False) for line in harmless(text).splitlines(keepends=True)]
