"""Finds what is old enough to go, a little at a time."""

from typing import NamedTuple

from ...messages.instants import to_datetime
from ...rules.runs.model import Revision
from ..database import Database
from ..records import unpack_revision
from .rows import ReplyKey, TallyKey, ViolationKey


class OldRun(NamedTuple):
    nominal_time: int
    key: str
    suffix: str
    shard: int
    close_time: float | None
    step_count: int


class Expired(NamedTuple):
    violations: list[ViolationKey]
    tallies: list[TallyKey]
    replies: list[ReplyKey]
    history: list[tuple[int, int]]  # shard, id


class StoredRevision(NamedTuple):
    key: str
    first_revision: int  # of those that its schedule still has
    revision: Revision


class Retention:
    def __init__(self, database: Database) -> None:
        self._database = database

    def runs_due_before(self, time: float, after: OldRun | None, limit: int) -> list[OldRun]:
        """Returns a page of all shards' runs in the ledger's order, going on from `after`."""
        position = (-1, "", "") if after is None else after[:3]
        return [OldRun(*row) for row in self._database.rows("old_runs", (*position, int(time), limit))]

    def expired(
        self, shard: int, violations_before: float, replies_before: float, history_before: float, limit: int
    ) -> Expired:
        """Returns up to `limit` keys of each kind. Daily totals are kept as long as violations."""
        rows, day = self._database.rows, to_datetime(violations_before).date().isoformat()
        return Expired(
            [ViolationKey(*row) for row in rows("old_violations", (shard, violations_before, limit))],
            [TallyKey(*row) for row in rows("old_tallies", (shard, day, limit))],
            [ReplyKey(*row) for row in rows("old_replies", (shard, replies_before, limit))],
            [(shard, number) for (number,) in rows("old_history", (shard, history_before, limit))],
        )

    def revisions_from(self, after: StoredRevision | None, limit: int) -> list[StoredRevision]:
        """Returns a page of all shards' revisions by schedule and number, going on from `after`."""
        position = ("", 0) if after is None else (after.key, after.revision.number)
        rows = self._database.rows("revisions_from", (*position, limit))
        return [StoredRevision(key, first, unpack_revision(record)) for key, first, record in rows]

    def idle_schedules(self, shard: int, since_before: float, limit: int) -> list[str]:
        return [key for (key,) in self._database.rows("idle_schedules", (shard, since_before, limit))]
