"""Reads the definitions of one list of puts, which often differ only in their input."""

import msgspec

from ..messages.definition import Definition
from ..messages.errors import Refusal
from .definition_reader import read_definition, read_input


class DefinitionCache:
    def __init__(self) -> None:
        self._without_input: dict[bytes, Definition] = {}

    def read(self, table: dict[str, object]) -> Definition:
        """As `read_definition`, for a table that came in a message."""
        rest = {key: value for key, value in table.items() if key != "input"} if "input" in table else table
        try:
            spelling = msgspec.msgpack.encode(rest)
        except (TypeError, ValueError, OverflowError, RecursionError):
            return read_definition(table)
        alike = self._without_input.get(spelling)
        if alike is not None and rest is table:
            return alike
        # Celery has rules of its own for an input.
        if alike is not None and not alike.capabilities.uses_celery_messages:
            try:
                return msgspec.structs.replace(alike, input=read_input(table["input"]))
            except Refusal:
                pass  # the full reading says what is wrong
        definition = read_definition(table)
        self._without_input[spelling] = msgspec.structs.replace(definition, input=None)
        return definition
