"""Reads single values as people type them: text, words from a fixed set, switches and counts."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from typing import TypeVar

from .errors import Refusal, quoted, unknown

Word = TypeVar("Word", bound=str)

# What word processors and web pages leave in copied text: soft hyphens, zero-width marks and dashes.
_TYPOGRAPHY = {
    **dict.fromkeys(map(ord, "\u00ad\u200b\u200e\u200f\u2060\ufeff")),
    **dict.fromkeys(map(ord, "\u2010\u2011\u2012\u2013\u2014\u2212"), "-"),
}
_NAME_TYPOGRAPHY = {
    **{code: plain for code, plain in _TYPOGRAPHY.items() if plain is None},
    **dict.fromkeys(map(ord, "\u00a0\u2007\u2009\u202f\u3000"), " "),
}
_SEPARATORS = re.compile(r"[ _.-]")
_DIGITS = re.compile(r"[0-9]{1,18}")


def tidy(text: str) -> str:
    """Leaves one plain space between words, none around them, and plain hyphens."""
    return " ".join((text if text.isascii() else text.translate(_TYPOGRAPHY)).split())


def tidy_name(text: str) -> str:
    """Gives names that look the same one form: plain spaces, none around, and accents composed."""
    return (
        text if text.isascii() else unicodedata.normalize("NFC", text.translate(_NAME_TYPOGRAPHY))
    ).strip()


def read_text(value: object) -> str:
    if not isinstance(value, str):
        raise Refusal(f"expected text, got {quoted(value)}")
    return value


def word_reader(words: Iterable[Word], optional_prefix: str = "") -> Callable[[object], Word]:
    """Returns a reader of one of `words`, in any letter case and with any separator."""
    exact: dict[str, Word] = {word: word for word in words}
    squeezed = {_squeeze(word): word for word in exact.values()}
    prefix = _squeeze(optional_prefix)

    def read(value: object) -> Word:
        if isinstance(value, str):
            word = exact.get(value) or squeezed.get(_squeeze(value).removeprefix(prefix))
            if word is not None:
                return word
        raise Refusal(unknown(value, exact))

    return read


def read_switch(value: object) -> bool:
    if isinstance(value, bool):
        return value
    if isinstance(value, str) and (word := tidy(value).lower()) in ("true", "false"):
        return word == "true"
    raise Refusal(f"expected true or false, got {quoted(value)}")


def count_reader(lowest: int, highest: int) -> Callable[[object], int]:
    def read(value: object) -> int:
        number = int(tidy(value)) if isinstance(value, str) and _DIGITS.fullmatch(tidy(value)) else value
        if isinstance(number, float) and number.is_integer():
            number = int(number)
        if isinstance(number, int) and not isinstance(number, bool) and lowest <= number <= highest:
            return number
        raise Refusal(f"expected a whole number from {lowest} to {highest:,}, got {quoted(value)}")

    return read


def _squeeze(text: str) -> str:
    return _SEPARATORS.sub("", tidy(text)).lower()


def printable(text: str) -> str:
    """Returns one line that cannot steer a terminal, with spaces for white space and controls escaped."""
    if text.isprintable():
        return text
    return "".join(
        character if character.isprintable() else " " if character.isspace() else ascii(character)[1:-1]
        for character in text
    )
