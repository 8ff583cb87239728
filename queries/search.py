"""Reads a search as people type it: parts of a name, and labels such as owner=Anna Müller."""

import re
import unicodedata
from typing import NamedTuple

from ..messages.commands import Selection
from ..messages.errors import Refusal
from ..messages.scalars import printable
from ..store.queries.letter_case import folded
from ..store.store import Store

MAX_SEARCH_CHARACTERS = 300

_MAX_LABELS = 8
_MAX_WORDS_OF_A_NAME = 4
_MAX_NAMESPACES = 1_000
_MAX_LABEL_NAMES = 100
_WORD = re.compile(r'(?:"[^"]*"|\S)+')


class Search(NamedTuple):
    words: list[str]
    labels: dict[str, str]


def read_search(store: Store, selection: Selection, typed: str) -> Search:
    """Splits a search. A label takes in the words around its "=" as far as a stored label has them."""
    text = unicodedata.normalize("NFC", printable(typed[:MAX_SEARCH_CHARACTERS]))
    rest, search = list(_WORD.finditer(text)), Search([], {})
    if sum("=" in word[0] for word in rest) > _MAX_LABELS:
        raise Refusal(f"search: expected at most {_MAX_LABELS} labels")
    while (place := next((n for n, word in enumerate(rest) if "=" in word[0]), None)) is not None:
        spans = {
            text[rest[first].start() : rest[last].end()]: (first, last)
            for last in reversed(range(place, len(rest)))
            for first in range(max(0, place + 1 - _MAX_WORDS_OF_A_NAME), place + 1)
        }
        written, label = _stored_label(store, selection, list(spans))
        first, last = spans[written]
        search.words.extend(_unquoted(word[0]) for word in rest[: first if label else last + 1])
        search.labels.update([label] if label else [])
        rest = rest[last + 1 :]
    search.words.extend(_unquoted(word[0]) for word in rest)
    return search


def list_namespaces(store: Store) -> list[str]:
    return store.names.namespaces(_MAX_NAMESPACES)


def label_groupings(store: Store, selection: Selection) -> list[str]:
    """Returns the labels' names as `sla_report` groups by them."""
    return [f"label:{name}" for name in store.browsing.label_names(selection, _MAX_LABEL_NAMES)]


def _stored_label(store: Store, selection: Selection, texts: list[str]) -> tuple[str, tuple[str, str] | None]:
    """Returns the first text that is a label, in any case, and that label. Else the last text and None."""
    if store.browsing.has_label(selection, *_label(texts[0])):
        return texts[0], _label(texts[0])
    name, value = _label(texts[-1])
    stored = store.browsing.labels_like(selection, f"{name}={value}")
    by_folded = {(folded(name), folded(value)): (name, value) for name, value in stored}
    for text in texts:
        name, value = _label(text)
        if store.browsing.has_label(selection, name, value):
            return text, (name, value)
        if label := by_folded.get((folded(name), folded(value))):
            return text, label
    return texts[-1], None


def _label(text: str) -> tuple[str, str]:
    name, _, value = _unquoted(text).partition("=")
    return _unquoted(name), _unquoted(value)


def _unquoted(text: str) -> str:
    return text[1:-1] if re.fullmatch('"[^"]*"', text) else text
