"""Reads a text file, and parses it as TOML or JSON, however an editor saved it."""

import re
import sys
import tomllib
from collections import Counter
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import jsonyx
from jsonyx import allow

from ..messages.errors import Refusal, problems_of, quoted
from .file_limits import TOO_DEEP, check_toml_limits, read_within_limit
from .foreign_files import foreign_document

STANDARD_INPUT = Path("-")

# NaN and lone surrogates pass here, so that a key's reader refuses them by the name of the key.
_JSON_EXTRAS = allow.COMMENTS | allow.TRAILING_COMMA | allow.NAN_AND_INFINITY | allow.SURROGATES

# Strings and comments are matched only so that what is inside them is left alone. One that is left open
# matches too, or the search would begin again at each quote in it.
_STRING = r'"(?:[^"\\\n]++|\\.)*+"?'
_TOML_TEXT = (
    rf'''"""(?:[^"\\]++|\\.|"(?!""))*+"{{0,5}}|\'\'\'.*?(?:'{{3,5}}|\Z)|{_STRING}|'[^'\n]*+'?|#[^\n]*'''
)
_ODD_SPACE = r"(?P<space>[\u00a0\u2000-\u200b\u202f\u205f\u2060\u3000\ufeff])"
_JSON_SPACES = re.compile(rf"{_STRING}|//[^\n]*|/\*.*?(?:\*/|\Z)|{_ODD_SPACE}", re.DOTALL)
_TOML_SPACES = re.compile(rf"{_TOML_TEXT}|{_ODD_SPACE}", re.DOTALL)
_TOML_WORDS = re.compile(rf"{_TOML_TEXT}|(?P<word>[\w\u0300-\u036f-]+)(?P<key_end>[ \t]*[.=\]])?", re.DOTALL)

_LINE_NUMBER = re.compile(r"line (\d+)")
_ADVICE = (
    ("[\u2018\u2019\u201c\u201d\u201e]", "use straight quotes"),
    (r'"[A-Za-z]:\\[^\\]', "double each backslash"),
    ("^```", "remove the Markdown fence"),
)


def read_text_file(path: Path) -> str:
    """Returns the text of a UTF-8, UTF-16 or UTF-32 file, with a line feed for each line ending."""
    try:
        with nullcontext(sys.stdin.buffer) if path == STANDARD_INPUT else path.open("rb") as file:
            data = read_within_limit(file)
        text = data.decode(jsonyx.detect_encoding(data)).lstrip("\ufeff")
    except OSError as error:
        raise Refusal(f"cannot be read: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise Refusal(f"line {line} is not valid {error.encoding.upper()}; save the file as UTF-8") from None
    if not text or text.isspace():
        raise Refusal("is empty")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_document(path: Path) -> Any:
    """Parses a TOML or JSON file. A refusal shows the line at which the parser stopped."""
    text = read_text_file(path)
    # No TOML document begins with a brace or a slash, so a pipe or an odd suffix is no obstacle.
    is_json = path.suffix.lower() == ".json" or text.lstrip().startswith(("{", "/"))
    if not is_json:
        check_toml_limits(text)
    if not text.isascii():
        text = _with_plain_spaces(text, _JSON_SPACES if is_json else _TOML_SPACES)
        text = text if is_json else _TOML_WORDS.sub(_quoted_key, text)
    try:
        document = _parse_json(text) if is_json else tomllib.loads(text)
    except RecursionError:
        raise Refusal(TOO_DEEP, code="too_large") from None
    except MemoryError:
        raise Refusal("needs more memory than there is; split it into several", code="too_large") from None
    except ValueError as error:
        invalid = f"is not valid {'JSON' if is_json else 'TOML'}: {error}{_hint(error, text)}"
        raise Refusal(foreign_document(text) or invalid) from None
    # Another scheduler's file may happen to be valid.
    if (
        isinstance(document, dict)
        and document.keys() & {"kind", "Timer"}
        and (advice := foreign_document(text))
    ):
        raise Refusal(advice)
    return document


def load_document(path: Path) -> Any:
    """Parses a file as `read_document` does, and names it in a refusal."""
    with problems_of(str(path)):
        return read_document(path)


def without_urls(text: str) -> str:
    """Leaves only the scheme of each URL, since the rest may be a secret."""
    return re.sub(r"://\S*", "://…", text)


def _with_plain_spaces(text: str, spaces: re.Pattern[str]) -> str:
    """Replaces the non-breaking and zero-width spaces of pasted text, outside strings and comments."""
    return spaces.sub(lambda match: " " if match["space"] else match[0], text)


def _quoted_key(match: re.Match[str]) -> str:
    """Quotes a bare key that is not ASCII, which TOML would refuse."""
    return f'"{match["word"]}"{match["key_end"]}' if match["key_end"] and not match[0].isascii() else match[0]


def _parse_json(text: str) -> Any:
    try:
        return jsonyx.loads(text, allow=_JSON_EXTRAS, hooks={"object": _without_repeats})
    except jsonyx.JSONSyntaxError as error:
        raise ValueError(f"{error.msg} (at line {error.lineno}, column {error.colno})") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    table = dict(pairs)
    if len(table) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {quoted(key)} is given twice in one object")
    return table


def _hint(error: ValueError, text: str) -> str:
    """Returns the line that the parser stopped at, with advice if it holds a common mistake."""
    number = _LINE_NUMBER.search(str(error))
    lines = text.split("\n", int(number[1]) if number else 0)
    if number is None or not 1 <= int(number[1]) <= len(lines):
        return ""
    line = lines[int(number[1]) - 1].strip()
    advice = next((f"; {advice}" for mistake, advice in _ADVICE if re.search(mistake, line)), "")
    line = without_urls(line)
    shown = line if line.isprintable() and len(line) <= 80 else quoted(line)
    return f": {shown}{advice}" if line else ""
