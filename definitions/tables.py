"""Reads tables and lists so that every problem is found, and each says where it is."""

import math
from collections.abc import Callable, Mapping
from datetime import date, time
from typing import Any, TypeVar

import msgpack

from ..messages.errors import Refusal, located, quoted, unknown
from ..messages.instants import parse_instant, to_datetime
from ..messages.limits import MAX_TABLE_KEYS, MAX_TEXT_CHARACTERS
from .keys import Key

Entry = TypeVar("Entry")

_MAX_DEPTH = 6
_MAX_LIST_PROBLEMS = 20


def key_label(key: object) -> str:
    """Returns a key as an error shows it: bare, unless it would be hard to read or unsafe to print."""
    is_plain = isinstance(key, str) and key.isprintable() and 0 < len(key) <= 128 and key == key.strip()
    return str(key) if is_plain else quoted(key)


def expect_table(value: object) -> dict[Any, Any]:
    if not isinstance(value, dict):
        raise Refusal(f"expected a table, got {quoted(value)}")
    return value


def read_keys(table: Mapping[str, Any], keys: Mapping[str, Key], problems: list[str]) -> dict[str, Any]:
    """Returns what each key's reader makes of its value. One that fails is added to `problems` instead."""
    values = {}
    for key, value in table.items():
        if value is None:
            continue
        if key not in keys:
            problems.append(f"{key_label(key)}: the key {unknown(key, keys)}")
            continue
        try:
            values[key] = keys[key].read(value)
        except Refusal as refusal:
            problems += located(key, refusal)
    return values


def read_table(value: object, keys: Mapping[str, Key]) -> dict[str, Any]:
    problems: list[str] = []
    values = read_keys(expect_table(value), keys, problems)
    if problems:
        raise Refusal(*problems)
    return values


def read_entries(value: object, read: Callable[[Any], Entry], limit: int) -> list[Entry]:
    """Reads a list, or one entry that stands for a list."""
    items = value if isinstance(value, list) else [value]
    if len(items) > limit:
        raise Refusal(f"{len(items):,} entries is over the limit of {limit:,}")
    entries = []
    problems: list[str] = []
    for number, item in enumerate(items, start=1):
        try:
            entries.append(read(item))
        except Refusal as refusal:
            problems += located(f"entry {number}", refusal) if len(items) > 1 else refusal.problems
            if len(problems) >= _MAX_LIST_PROBLEMS and number < len(items):
                problems.append(f"the entries after {number} were not read")
                break
    if problems:
        raise Refusal(*problems)
    return entries


def plain(value: object, depth: int = 1) -> Any:
    """Returns the value in a form that JSON and msgpack both keep: times as text, and no null values."""
    if isinstance(value, str):
        return _plain_text(value)
    if value is None or isinstance(value, int):
        if value is not None and value.bit_length() > 63:
            raise Refusal("holds a number that is too large")
        return value
    if isinstance(value, float):
        if not math.isfinite(value):
            raise Refusal(f"holds {value}, which is not a finite number")
        return value
    if isinstance(value, dict | list | tuple) and not isinstance(value, msgpack.ExtType):
        if depth > _MAX_DEPTH:
            raise Refusal("is nested too deeply")
        if isinstance(value, dict):
            return _plain_table(value, depth)
        return [plain(item, depth + 1) for item in value]
    if isinstance(value, msgpack.Timestamp):
        return to_datetime(parse_instant(value)).isoformat()
    if isinstance(value, date | time):
        return value.isoformat()
    raise Refusal(f"holds a value of the type {type(value).__name__}; expected text, a number or a time")


def _plain_text(text: str) -> str:
    if len(text) > MAX_TEXT_CHARACTERS:
        raise Refusal(f"{len(text):,} characters is over the limit of {MAX_TEXT_CHARACTERS:,}")
    if not text.isascii():
        try:
            text.encode()
        except UnicodeEncodeError:
            raise Refusal("holds text that is not valid Unicode") from None
    return text


def _plain_table(table: dict[object, object], depth: int) -> dict[str, Any]:
    if len(table) > MAX_TABLE_KEYS:
        raise Refusal(f"{len(table):,} keys is over the limit of {MAX_TABLE_KEYS}")
    result = {}
    for key, item in table.items():
        if not isinstance(key, str):
            raise Refusal(f"the keys of a table must be text, got {quoted(key)}")
        if item is not None:
            result[_plain_text(key)] = plain(item, depth + 1)
    return result
