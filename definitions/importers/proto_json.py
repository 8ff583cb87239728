"""Reads protobuf's JSON, and remembers what was never read, so that nothing is dropped silently."""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from ...messages.durations import parse_duration
from ...messages.errors import Refusal, problems_of
from ...messages.scalars import count_reader, read_switch, read_text
from ..tables import expect_table, key_label

Value = TypeVar("Value")

_read_count = count_reader(0, 10**18)


class Message:
    """A protobuf message with keys in camelCase or snake_case. A missing field has its type's zero."""

    def __init__(self, value: object, path: str = "") -> None:
        self.path = path
        try:
            self._unread = {_squeezed(key): (key, item) for key, item in expect_table(value).items()}
        except Refusal as refusal:
            raise Refusal(f"{path}: {refusal}" if path else str(refusal)) from None
        self._parts: list[Message] = []

    def has(self, key: str) -> bool:
        return self._unread.get(_squeezed(key), (key, None))[1] is not None

    def take(self, key: str) -> Any:
        return self._unread.pop(_squeezed(key), (key, None))[1]

    def text(self, key: str) -> str:
        return self._read(key, read_text, "")

    def count(self, key: str) -> int:
        return self._read(key, _read_count, 0)

    def switch(self, key: str) -> bool:
        return self._read(key, read_switch, False)

    def seconds(self, key: str) -> float:
        return self._read(key, parse_duration, 0.0)

    def items(self, key: str) -> list[Any]:
        return self._read(key, lambda value: value if isinstance(value, list) else [value], [])

    def part(self, key: str) -> "Message":
        return self._add_part(key, self.take(key) or {})

    def parts(self, key: str) -> list["Message"]:
        return [self._add_part(key, item) for item in self.items(key)]

    def _add_part(self, key: str, value: object) -> "Message":
        self._parts.append(Message(value, self._path_of(key)))
        return self._parts[-1]

    def unread(self) -> Iterator[str]:
        """Yields the path of each field that is set and was never read, in this message and its parts."""
        for key, value in self._unread.values():
            if _is_set(value):
                yield self._path_of(key)
        for part in self._parts:
            yield from part.unread()

    def _read(self, key: str, read: Callable[[Any], Value], zero: Value) -> Value:
        value = self.take(key)
        with problems_of(self._path_of(key)):
            return zero if value is None else read(value)

    def _path_of(self, key: str) -> str:
        return f"{self.path}.{key_label(key)}" if self.path else key_label(key)


def _squeezed(key: str) -> str:
    return key.strip().replace("_", "").lower()


def _is_set(value: object) -> bool:
    return any(map(_is_set, value.values())) if isinstance(value, dict) else bool(value) and value != "0s"
