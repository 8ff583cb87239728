"""Reading schedules."""

from collections.abc import Iterable, Sequence

import msgspec

from ..messages.commands import Listing
from ..messages.definition import Definition
from ..messages.names import shard_of
from ..rules.model import Era, Schedule
from ..rules.transition import Reply
from .database import Database, Row
from .filters import Filter
from .records import unpack_definition, unpack_era, unpack_run, unpack_schedule

REQUEST_MEMORY_SECONDS = 86_400.0

STATE_CONDITIONS = {
    "active": "schedules.status = 'active' AND next_time IS NOT NULL",
    "paused": "schedules.status IN ('paused', 'paused_on_failure')",
    "exhausted": "schedules.status = 'exhausted'",
    "idle": "schedules.status = 'active' AND next_time IS NULL",
}


class Cursor(msgspec.Struct, frozen=True, gc=False):
    key: str
    revision: int
    cursor: int
    next_time: float


class Schedules:
    def __init__(self, database: Database, shard_count: int) -> None:
        self._database = database
        self._shard_count = shard_count

    def load(self, keys: Iterable[str]) -> dict[str, Schedule]:
        """Those that exist or have existed, each with its line."""
        rows = self._database.rows_for_each("schedule", [(key,) for key in keys])
        schedules = {schedule.record.key: schedule for schedule in map(_without_line, rows)}
        with_line = [
            (shard_of(key, self._shard_count), key) for key, s in schedules.items() if s.record.line_size
        ]
        for key, record in self._database.rows_for_each("line", with_line):
            run = unpack_run(record)
            schedules[key].line[run.run_id] = run
        return schedules

    def definitions(self, revisions: Iterable[tuple[str, int]]) -> dict[tuple[str, int], Definition]:
        rows = self._database.rows_for_each("definition", list(revisions))
        return {(key, revision): unpack_definition(record) for key, revision, record in rows}

    def eras_after(self, revisions: Iterable[tuple[str, int]]) -> dict[str, list[Era]]:
        """In order, and without their definitions."""
        eras: dict[str, list[Era]] = {}
        for key, record in self._database.rows_for_each("eras_after", list(revisions)):
            eras.setdefault(key, []).append(unpack_era(record))
        return eras

    def replies(self, requests: Iterable[tuple[str, str]], now: float) -> dict[tuple[str, str], Reply]:
        since = now - REQUEST_MEMORY_SECONDS
        rows = self._database.rows_for_each("reply", [(*request, since) for request in requests])
        return {(key, request_id): msgspec.msgpack.decode(reply) for key, request_id, reply in rows}

    def cursors_due(self, shard: int, until: float, limit: int) -> list[Cursor]:
        """The soonest first."""
        return [Cursor(*row) for row in self._database.rows("cursors_due", (shard, until, limit))]

    def cursors(self, keys: Iterable[str]) -> list[tuple[Cursor, Definition]]:
        """Those of the schedules that have a next time."""
        rows = self._database.rows_for_each("cursor", [(key,) for key in keys])
        return [(Cursor(*row[:-1]), unpack_definition(row[-1])) for row in rows]

    def keys_after(self, key: str, limit: int) -> list[str]:
        """Those of deleted schedules too."""
        return [key for (key,) in self._database.rows("schedule_keys", (key, limit))]

    def to_wake(self, shard: int, until: float, limit: int) -> list[str]:
        return [key for (key,) in self._database.rows("schedules_to_wake", (shard, until, limit))]

    def first_wake_time(self, shard: int) -> float | None:
        time: float | None = self._database.rows("first_schedule_wake_time", (shard,))[0][0]
        return time

    def furthest_cursor(self) -> int | None:
        """This reads every schedule: an index on the cursor would cost a write at every due time."""
        cursor: int | None = self._database.rows("furthest_cursor", ())[0][0]
        return cursor

    def page(self, listing: Listing, states: Sequence[str], after: str | None, limit: int) -> list[Schedule]:
        """By name, and without their lines."""
        where = Filter()
        where.add_schedules("schedules.key", listing)
        where.add_if_given("schedules.key > ?", after)
        where.add_if_given("next_time >= ?", listing.since)
        where.add_if_given("next_time <= ?", listing.until)
        if states:
            where.add("(" + " OR ".join(f"({STATE_CONDITIONS[state]})" for state in states) + ")")
        rows = self._database.rows("list_schedules", [*where.parameters, limit], conditions=where.conditions)
        return [_without_line(row) for row in rows]


def _without_line(row: Row) -> Schedule:
    return Schedule(unpack_schedule(row[0]), unpack_definition(row[1]), {})
