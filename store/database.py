"""What the store needs of a database, and the errors that it raises."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

Row = tuple[Any, ...]
Parameters = Sequence[object]


class StoreError(Exception):
    """The store failed. After a write, whether it took effect is unknown."""


class StoreRefusal(StoreError):
    """This node may not use this store, and trying again will not help."""


class Database(Protocol):
    """Runs statements by name, on one connection for each thread. Every failure is a StoreError."""

    dialect: str
    # Whether having it open proves that no other node has.
    is_exclusive: bool

    def rows(self, name: str, parameters: Parameters = (), **parts: str) -> list[Row]:
        """Runs a statement once. `parts` fill its named slots, and hold no values."""

    def rows_for_each(self, name: str, parameters: Sequence[Parameters]) -> list[Row]:
        """Returns what a statement finds for each set of parameters, in no fixed order."""

    def rows_for_keys(self, name: str, keys: Sequence[object]) -> list[Row]:
        """Returns what a statement whose only slot is `{keys}` finds for them, in no fixed order."""

    def write_rows(self, name: str, rows: Sequence[Parameters], **parts: str) -> None:
        """Writes rows, many at a time, through a statement's `VALUES {rows}`."""

    def remove_rows(self, name: str, parameters: Sequence[Parameters]) -> None:
        """Runs a `DELETE FROM table {using} WHERE …` for each set of parameters."""

    def run_script(self, script: str) -> None: ...

    def writing(self) -> AbstractContextManager[None]:
        """Opens a transaction that is on disk when it ends."""

    def reading(self) -> AbstractContextManager[None]:
        """Opens a transaction in which all reads see one state."""

    def close(self) -> None: ...
