"""Reads the definitions of one list of puts, which often differ only in their input."""

import msgspec

from ..messages.definition import Definition
from ..messages.errors import Refusal
from .definition_reader import read_definition, read_input


class DefinitionCache:
    def __init__(self) -> None:
        self._without_input: dict[bytes, Definition] = {}

    def read(self, table: dict[str, object]) -> Definition:
        """Returns what `read_definition` would, for a table that came in a message."""
        rest = {key: value for key, value in table.items() if key != "input"} if "input" in table else table
        try:
            packed = msgspec.msgpack.encode(rest)
        except (TypeError, ValueError, OverflowError, RecursionError):
            return read_definition(table)
        cached = self._without_input.get(packed)
        if cached is not None and rest is table:
            return cached
        # Celery has rules of its own for an input.
        if cached is not None and not cached.capabilities.uses_celery_messages:
            try:
                return msgspec.structs.replace(cached, input=read_input(table["input"]))
            except Refusal:
                pass  # the full reading says what is wrong
        definition = read_definition(table)
        self._without_input[packed] = msgspec.structs.replace(definition, input=None)
        return definition
