"""Reads the notices that have been committed and not yet published."""

from typing import Literal, NamedTuple

from ...messages.notices import Notice
from ..database import Database

# Beside each actor's new notices, the outbox has those that its relay has set aside.
Sender = Literal["invoker", "monitor", "invoker_refused", "monitor_refused", "invoker_owed", "monitor_owed"]


class StoredNotice(NamedTuple):
    time: float
    notice: Notice


class Outbox:
    def __init__(self, database: Database) -> None:
        self._database = database

    def oldest(self, shard: int, sender: Sender, limit: int) -> list[StoredNotice]:
        rows = self._database.rows("unsent_notices", (shard, sender, limit))
        return [StoredNotice(time, Notice(*notice)) for time, *notice in rows]
