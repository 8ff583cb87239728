"""Defines the stored record of a change, and works out the difference between two definitions."""

from collections.abc import Iterator, Mapping
from typing import Any

import msgspec
from msgspec import Struct

from ..messages.commands import SharedCommand
from ..messages.history import Difference
from ..messages.values import unpack_value

# Who is named for what no sender asked for.
DUELINE = "dueline"

_MAX_VALUE_BYTES = 4_096
_MAX_DIFFERENCES = 200
_RAW_TABLE = msgspec.msgpack.Decoder(dict[str, msgspec.Raw])


class HistoryRecord(Struct, frozen=True, array_like=True, gc=False):
    """A change as it is stored. Only append to it."""

    action: str
    by: str | None
    note: str | None = None
    # Tables in msgpack, of which a reader shows the keys that differ.
    before: bytes | None = None
    after: bytes | None = None
    details: dict[str, Any] = {}
    request_id: str | None = None


def pack_tables(old: Mapping[str, Any], new: Mapping[str, Any]) -> tuple[bytes, bytes]:
    """Returns `before` and `after` for a change from one table to another, in a bounded size."""
    found = list(_differing(old, new, ""))
    kept = found[:_MAX_DIFFERENCES]
    if len(found) > len(kept):
        kept.append(Difference("…", None, f"{len(found) - len(kept):,} more keys"))
    before = {each.key: bounded(each.old) for each in kept}
    after = {each.key: bounded(each.new) for each in kept}
    return msgspec.msgpack.encode(before), msgspec.msgpack.encode(after)


def shared_change(
    command: SharedCommand, by: str | None, old: bytes | None, new: bytes | None
) -> HistoryRecord:
    """Returns the record of a change to a pool or a window, from its tables as they were written."""
    tables = pack_tables(unpack_value(old) or {}, unpack_value(new) or {})
    return HistoryRecord(str(command.__struct_config__.tag), by, command.note, *tables)


def is_small(packed: bytes | None) -> bool:
    """Says whether a packed value may be stored as it is, unread."""
    return packed is None or len(packed) <= _MAX_VALUE_BYTES


def with_input(table: bytes | None, packed_input: bytes | None) -> bytes | None:
    """Returns a packed table with `input` added, and unpacks no value of either."""
    if packed_input is None:
        return table
    values = _RAW_TABLE.decode(table) if table else {}
    values["input"] = msgspec.Raw(packed_input)
    return msgspec.msgpack.encode(values)


def bounded(value: object) -> object:
    """Returns the value, or words that stand for one that is too large to keep."""
    size = len(msgspec.msgpack.encode(value))
    return value if size <= _MAX_VALUE_BYTES else f"({size:,} bytes, not kept)"


def differences(record: HistoryRecord) -> list[Difference]:
    old, new = (unpack_value(table) or {} for table in (record.before, record.after))
    return [Difference(key, old.get(key), new.get(key)) for key in {**new, **old}]


def _differing(old: Mapping[str, Any], new: Mapping[str, Any], prefix: str) -> Iterator[Difference]:
    for key in {**new, **old}:
        one, other = old.get(key), new.get(key)
        if isinstance(one, dict) and isinstance(other, dict) and key != "input":
            yield from _differing(one, other, f"{prefix}{key}.")
        # Compared as text, since to Python 1, 1.0 and True are equal.
        elif repr(one) != repr(other):
            yield Difference(f"{prefix}{key}", one, other)
