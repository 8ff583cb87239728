"""What the store needs of a database. Statements are named, and live in `sql/`."""

import re
from collections.abc import Sequence
from contextlib import AbstractContextManager
from functools import cache
from importlib import resources
from typing import Any, Protocol

Row = tuple[Any, ...]
Parameters = Sequence[object]

# A statement's one row of placeholders, which a database may repeat to write many rows at once.
VALUES = re.compile(r"VALUES (\([?, ]+\))")
# Quoted text is matched too, so that a `--` inside it is not taken for a comment.
_QUOTED_OR_COMMENT = re.compile(r"""('[^']*'|"[^"]*")|--.*""")


class StoreError(Exception):
    """The store failed. After a write, whether it took effect is unknown."""


class StoreRefusal(StoreError):
    """This node may not use this store, and trying again will not help."""


class Database(Protocol):
    """Safe to share: each thread gets a connection of its own. Every failure is a StoreError."""

    dialect: str
    # Whether having it open proves that no other node has.
    is_exclusive: bool

    def rows(self, name: str, parameters: Parameters = (), **parts: str) -> list[Row]:
        """`parts` fill a statement's `{names}`. They hold placeholders, never values."""

    def rows_for_each(self, name: str, parameters: Sequence[Parameters]) -> list[Row]:
        """In no fixed order. If its only placeholder is in `IN (?)`, many may be asked for at once."""

    def write_each(self, name: str, parameters: Sequence[Parameters]) -> None: ...

    def run_script(self, script: str) -> None: ...

    def writing(self) -> AbstractContextManager[None]:
        """A transaction that is on disk when it ends."""

    def reading(self) -> AbstractContextManager[None]:
        """Makes several reads see one state."""

    def close(self) -> None: ...


@cache
def statements(dialect: str) -> dict[str, str]:
    """The shared statements, and over them those that a dialect spells its own way."""
    folder = resources.files(__package__) / "sql"
    files = [file for file in folder.iterdir() if file.name.endswith(".sql")]
    files.append(folder / dialect / "statements.sql")
    named = {}
    for file in files:
        named.update(read_statements(file.read_text(encoding="utf-8")))
    return named


def read_statements(text: str) -> dict[str, str]:
    """Without comments, since statements are rewritten by their first word, each `?` and each `{name}`."""
    sections = (section.partition("\n") for section in text.split("-- name: ")[1:])
    return {name: _QUOTED_OR_COMMENT.sub(r"\1", statement).strip() for name, _, statement in sections}
