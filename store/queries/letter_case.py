"""Matches text in SQL whatever its case. Both databases' lower() knows only ASCII here."""

import re
from functools import cache

from .filters import Filter

# Each letter outside ASCII nests a replace() or two, and SQLite's parser takes only so many.
_MAX_REPLACEMENTS = 20
_LAST_CASED_LETTER = 0x1E943


def folded(text: str) -> str:
    """Returns text with each letter in one case. Unlike casefold(), it keeps the number of letters."""
    return "".join(map(_folded_letter, text))


def add_contains(where: Filter, column: str, text: str, pattern: str = "%{}%") -> None:
    """Keeps to the rows whose column holds the text. One of very many letters is sought in parts."""
    text = folded(text)
    replacements = [(other, letter) for letter in sorted(set(text)) for other in _other_cases(letter)]
    if len(replacements) > _MAX_REPLACEMENTS:
        for half in (text[: len(text) // 2], text[len(text) // 2 :]):
            add_contains(where, column, half, pattern)
        return
    expression = "replace(" * len(replacements) + f"lower({column})" + ", {}, {})" * len(replacements)
    literal = re.sub("[!%_]", r"!\g<0>", text)
    letters = (letter for pair in replacements for letter in pair)
    where.add(expression + " LIKE {} ESCAPE '!'", *letters, pattern.format(literal))


def _folded_letter(letter: str) -> str:
    """Folds no other letter into ASCII, so that a search in ASCII needs no replace()."""
    cases = (letter.upper().lower(), letter.lower(), letter)
    return next(each for each in cases if len(each) == 1 and each.isascii() == letter.isascii())


def _other_cases(letter: str) -> list[str]:
    return [] if letter.isascii() else _cases().get(letter, [])


@cache
def _cases() -> dict[str, list[str]]:
    cases: dict[str, list[str]] = {}
    for letter in map(chr, range(0x80, _LAST_CASED_LETTER + 1)):
        if letter.upper() != letter.lower() and (usual := _folded_letter(letter)) != letter:
            cases.setdefault(usual, []).append(letter)
    return cases
