"""Reads the history of changes."""

from collections.abc import Sequence
from typing import NamedTuple

from ...messages.commands import ListHistory
from ...rules.history import HistoryRecord
from ..database import Database
from ..records import unpack_history
from .filters import Filter

# The changes of tokens and roles have keys in the empty namespace, which no schedule can have.
ACCESS_NAMESPACE = ""


class StoredChange(NamedTuple):
    id: int
    time: float
    kind: str
    key: str
    record: HistoryRecord


class History:
    def __init__(self, database: Database) -> None:
        self._database = database

    def changes(
        self, listing: ListHistory, kinds: Sequence[str], before: int | None, limit: int
    ) -> list[StoredChange]:
        """Returns a page of changes, newest first."""
        where = Filter()
        where.add_schedules("key", listing)
        where.add_one_of("kind", kinds)
        where.add_if_given("sender = {}", listing.by)
        where.add_if_given("time >= {}", listing.since)
        where.add_if_given("time <= {}", listing.until)
        where.add_if_given("id < {}", before)
        rows = self._database.rows("list_history", [*where.parameters, limit], conditions=where.conditions)
        return [
            StoredChange(number, time, kind, key, unpack_history(record))
            for number, time, kind, key, record in rows
        ]
