"""Makes a job's output harmless in a terminal or a page, and keeps its lines and tabs."""

import re

_COLOUR = re.compile(r"\x1b\[[0-9;:]{0,64}[mK]")
# Controls, and the marks that reorder or break a line.
_UNSAFE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_UNFINISHED = re.compile(r"\x1b(?:\[[0-9;:]{0,64})?\Z")
_CARRIAGE_RETURN = re.compile(r"\r\n?")


def without_colours(text: str) -> str:
    return _COLOUR.sub("", text)


def harmless(text: str) -> str:
    """Drops colours, makes a line's end of a carriage return, and shows any other control as an escape."""
    plain = _CARRIAGE_RETURN.sub("\n", without_colours(text))
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], plain)


def unfinished_end(text: str) -> str:
    """Returns the end of a text if that may be half of a colour code, or of a line's end."""
    unfinished = _UNFINISHED.search(text)
    return unfinished[0] if unfinished else "\r" * text.endswith("\r")


class HarmlessStream:
    """Does as `harmless` for text that comes in pieces, which may divide a colour code or a line's end."""

    def __init__(self) -> None:
        self._held = ""
        self._follows_return = False

    def feed(self, text: str) -> str:
        text = self._held + text
        unfinished = _UNFINISHED.search(text)
        self._held = unfinished[0] if unfinished else ""
        plain = without_colours(text.removesuffix(self._held))
        if not plain:
            return ""
        follows_return, self._follows_return = self._follows_return, plain.endswith("\r")
        return harmless(plain.removeprefix("\n") if follows_return else plain)

    def finish(self) -> str:
        held, self._held, self._follows_return = self._held, "", False
        return harmless(held)
