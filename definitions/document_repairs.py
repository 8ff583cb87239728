"""Mends what people type that TOML and JSON forbid, where it has one meaning. No line moves."""

import re

# Strings and comments are matched only so that what is inside them is left alone.
_JSON_STRING = r'"(?:[^"\\\n]|\\.)*"'
_TOML_TEXT = rf'''"""(?:[^\\]|\\.)*?"{{3,5}}|\'\'\'.*?'{{3,5}}|{_JSON_STRING}|'[^'\n]*'|#[^\n]*'''
_ODD_SPACE = r"[\u00a0\u2000-\u200b\u202f\u205f\u2060\u3000\ufeff]"

_TOML_SPACES = re.compile(rf"{_TOML_TEXT}|(?P<blank>{_ODD_SPACE})", re.DOTALL)
_TOML_WORDS = re.compile(rf"{_TOML_TEXT}|(?P<word>[\w\u0300-\u036f-]+)(?P<key_end>[ \t]*[.=\]])?", re.DOTALL)
_JSON_SPACES = re.compile(rf"{_JSON_STRING}|(?P<blank>{_ODD_SPACE}|//[^\n]*|/\*.*?\*/)", re.DOTALL)
_JSON_LAST_COMMAS = re.compile(rf"{_JSON_STRING}|[\[{{,]\s*,|(?P<blank>,(?=\s*[\]}}]))")


def repaired_toml(text: str) -> str:
    """Takes odd spaces for plain ones, and quotes keys that are not ASCII."""
    return text if text.isascii() else _TOML_WORDS.sub(_quoted_key, _TOML_SPACES.sub(_blanked, text))


def repaired_json(text: str) -> str:
    """Takes odd spaces for plain ones, and drops comments and the comma after a last item."""
    return _JSON_LAST_COMMAS.sub(_blanked, _JSON_SPACES.sub(_blanked, text))


def _blanked(match: re.Match[str]) -> str:
    return re.sub(r"[^\n]", " ", match[0]) if match["blank"] else match[0]


def _quoted_key(match: re.Match[str]) -> str:
    return f'"{match["word"]}"{match["key_end"]}' if match["key_end"] and not match[0].isascii() else match[0]
