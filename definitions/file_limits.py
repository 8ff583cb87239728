"""The limits of a file's size, lines and nesting. They are checked before parsing, and in one quick pass."""

import re
from itertools import accumulate
from typing import BinaryIO

from ..messages.errors import Refusal

MAX_FILE_BYTES = 64 * 2**20
MAX_FILE_SIZE = "64 MiB"
# The largest input fits on a line, even if each of its bytes is escaped.
MAX_TOML_LINE_CHARACTERS = 2 * 2**20
MAX_FILE_NESTING = 64
TOO_DEEP = f"is nested too deeply; the limit is {MAX_FILE_NESTING} levels"

_LINE_OF_MANY_LEVELS = re.compile(rf"\n(?:[^.\[{{\n]*+[.\[{{]){{{MAX_FILE_NESTING}}}[^\n]*+")
_LISTS_IN_LISTS = re.compile(rf"\[(?:[ \t]*+\n\s*+\[){{{MAX_FILE_NESTING}}}")
_ALL_BUT_BRACKETS = re.compile(r""""(?:[^"\\]++|\\.)*+"?|'[^']*+'?|#.*|[^"'#\[\]{}]++""")
_UP_TO_LONG_STRING = re.compile(
    r"""(?P<code>(?:[^"'#]++|#[^\n]*+|"(?!"")(?:[^"\\\n]++|\\.)*+"?|'(?!'{2})[^'\n]*+'?)*+)"""
    r"""(?P<string>"{3}(?:[^"\\]++|\\.|"(?!""))*+"{0,5}|'{3}(?:[^']++|'(?!'{2}))*+'{0,5}|)""",
    re.DOTALL,
)
_KEY_PART = r"""(?:[^\s.,=#"'\[\]{}]++|"(?:[^"\\]++|\\.)*+"?+|'[^']*+'?+)\s*+"""
# Passes over all that is no such key, a whole key or string at a time.
_LINE_WITH_DEEP_KEY = re.compile(
    rf"(?:[\s.,=\[\]{{}}]++|"
    rf"{_KEY_PART}(?:\.\s*+{_KEY_PART}){{0,{MAX_FILE_NESTING - 1}}}+(?!\.\s*+{_KEY_PART}))*+"
    rf"{_KEY_PART}\."
)


def read_within_limit(file: BinaryIO) -> bytes:
    data = file.read(MAX_FILE_BYTES + 1)
    if len(data) > MAX_FILE_BYTES:
        raise Refusal(f"is over the limit of {MAX_FILE_SIZE}; split it into several files", code="too_large")
    return data


def check_line_lengths(text: str, max_characters: int) -> None:
    start = 0
    while len(text) - start > max_characters:
        line_end = text.rfind("\n", start, start + max_characters + 1)
        if line_end < 0:
            problem = f"line {_line_at(text, start)} is over the limit of {max_characters:,} characters"
            raise Refusal(problem, code="too_large")
        start = line_end + 1


def check_toml_limits(text: str) -> None:
    """Refuses long lines and deep nesting. A key costs the parser the square of its dotted parts."""
    check_line_lengths(text, MAX_TOML_LINE_CHARACTERS)
    if '"""' in text or "'''" in text:
        text = _without_long_strings(text)
    deep_lines = (line for line in _LINE_OF_MANY_LEVELS.finditer("\n" + text) if _is_too_deep(line[0]))
    if found := next(deep_lines, None) or _LISTS_IN_LISTS.search(text):
        raise Refusal(f"line {_line_at(text, found.start())} {TOO_DEEP}", code="too_large")


def _without_long_strings(text: str) -> str:
    """Empties the strings of several lines, whose text is no code, and keeps the lines' numbers."""
    return _UP_TO_LONG_STRING.sub(lambda match: match["code"] + "\n" * match["string"].count("\n"), text)


def _is_too_deep(line: str) -> bool:
    depths = accumulate(1 if bracket in "[{" else -1 for bracket in _ALL_BUT_BRACKETS.sub("", line))
    return bool(_LINE_WITH_DEEP_KEY.match(line)) or any(depth > MAX_FILE_NESTING for depth in depths)


def _line_at(text: str, position: int) -> int:
    return text.count("\n", 0, position) + 1
