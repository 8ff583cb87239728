"""Finding what is old enough to go, a little at a time."""

from typing import Literal, NamedTuple

from ...rules.runs.model import Revision
from ..database import Database, Row
from ..records import unpack_revision

Prunable = Literal["violation", "tally", "reply", "era"]

_FINDERS: dict[Prunable, str] = {
    "violation": "old_violations",
    "tally": "old_tallies",
    "reply": "old_replies",
}


class OldRun(NamedTuple):
    nominal_time: int
    key: str
    suffix: str
    shard: int
    close_time: float | None


class StoredRevision(NamedTuple):
    key: str
    first_revision: int  # of those that its schedule still has
    revision: Revision


class Retention:
    def __init__(self, database: Database) -> None:
        self._database = database

    def runs_due_before(self, time: float, after: OldRun | None, limit: int) -> list[OldRun]:
        """Of all shards, in the ledger's order, going on from `after`."""
        position = (-1, "", "") if after is None else after[:3]
        return [OldRun(*row) for row in self._database.rows("old_runs", (*position, int(time), limit))]

    def older_than(self, kind: Prunable, shard: int, bound: float | str, limit: int) -> list[Row]:
        """Keys for `ShardWrite.remove`. A tally's bound is a date."""
        return self._database.rows(_FINDERS[kind], (shard, bound, limit))

    def revisions_from(self, after: StoredRevision | None, limit: int) -> list[StoredRevision]:
        """Of all shards, by schedule and revision, going on from `after`."""
        position = ("", 0) if after is None else (after.key, after.revision.number)
        rows = self._database.rows("eras_from", (*position, limit))
        return [
            StoredRevision(key, first_revision, unpack_revision(record))
            for key, first_revision, record in rows
        ]

    def idle_schedules(self, shard: int, since_before: float, limit: int) -> list[str]:
        return [key for (key,) in self._database.rows("idle_schedules", (shard, since_before, limit))]
