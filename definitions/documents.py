"""Decodes a TOML or JSON file, however an editor saved it."""

import codecs
import json
import re
import sys
import tomllib
from collections import Counter
from pathlib import Path
from typing import Any

from ..messages.errors import Refusal, quoted
from .document_repairs import repaired_json, repaired_toml

STANDARD_INPUT = Path("-")

# UTF-32 comes first, since one of its marks begins with one of UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_LINE_NUMBER = re.compile(r"line (\d+)")
_ADVICE = (
    ("[\u2018\u2019\u201c\u201d\u201e]", "use straight quotes"),
    (r'"[A-Za-z]:\\[^\\]', "double each backslash"),
    ("^```", "remove the Markdown fence"),
)


def read_text_file(path: Path) -> str:
    """Its lines end in a line feed, whatever they ended in."""
    try:
        text = _decode(sys.stdin.buffer.read() if path == STANDARD_INPUT else path.read_bytes())
    except OSError as error:
        raise Refusal(f"cannot be read: {error.strerror}") from None
    if not text.strip():
        raise Refusal("is empty")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_document(path: Path) -> Any:
    text = read_text_file(path)
    # No TOML document begins with a brace or a slash, so a pipe or an odd suffix is no obstacle.
    is_json = path.suffix.lower() == ".json" or text.lstrip().startswith(("{", "/"))
    text = repaired_json(text) if is_json else repaired_toml(text)
    try:
        return json.loads(text, object_pairs_hook=_without_repeats) if is_json else tomllib.loads(text)
    except RecursionError:
        raise Refusal("is nested too deeply", code="too_large") from None
    except ValueError as error:
        raise Refusal(f"is not valid {'JSON' if is_json else 'TOML'}: {error}{_hint(error, text)}") from None


def _decode(data: bytes) -> str:
    encoding = next((name for mark, name in _MARKS if data.startswith(mark)), None)
    if encoding is None:
        encoding = {0: "utf-16-be", 1: "utf-16-le"}.get(data[:2].find(0), "utf-8")
    try:
        return data.decode(encoding).lstrip("\ufeff")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise Refusal(f"line {line} is not valid {encoding.upper()}; save the file as UTF-8") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    table = dict(pairs)
    if len(table) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {quoted(key)} is given twice in one object")
    return table


def _hint(error: ValueError, text: str) -> str:
    """Shows the line that the parser stopped at."""
    number = _LINE_NUMBER.search(str(error))
    lines = text.split("\n")
    if number is None or not 1 <= int(number[1]) <= len(lines):
        return ""
    line = lines[int(number[1]) - 1].strip()
    shown = line if line.isprintable() and len(line) <= 80 else quoted(line)
    advice = next((f"; {advice}" for mistake, advice in _ADVICE if re.search(mistake, line)), "")
    return f": {shown}{advice}" if line else ""
