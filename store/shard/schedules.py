"""Reading schedules."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import msgspec

from ...messages.commands import Listing
from ...messages.definition import Definition
from ...messages.names import shard_of
from ...rules.runs.effects import Reply
from ...rules.runs.model import Revision, Schedule
from ..database import Database, Parameters, Row
from ..queries.filters import Filter
from ..records import unpack_definition, unpack_revision, unpack_run, unpack_schedule

REQUEST_MEMORY_SECONDS = 86_400.0
# Each may hold an input of 256 KiB.
_DEFINITIONS_A_READ = 128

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


class Size(NamedTuple):
    bytes: int
    active_count: int


class Schedules:
    def __init__(self, database: Database, shard_count: int) -> None:
        self._database = database
        self._shard_count = shard_count

    def load(self, keys: Iterable[str]) -> dict[str, Schedule]:
        """Those that exist or have existed, each with its line."""
        rows = self._database.rows_for_each("schedule", [(key,) for key in keys])
        return self._with_active_runs(
            {schedule.record.key: schedule for schedule in map(_without_active_runs, rows)}
        )

    def load_small(
        self, keys: Iterable[str], max_line_size: int
    ) -> tuple[dict[str, Schedule], dict[str, Size]]:
        """Returns the schedules of at most 8 KiB that have a short line, and the sizes of the others."""
        small, large = {}, {}
        for key, size, *records in self._database.rows_for_each("small_schedule", [(key,) for key in keys]):
            schedule = None if records[0] is None else _without_active_runs(records)
            if schedule and schedule.record.active_count <= max_line_size:
                small[key] = schedule
            else:
                large[key] = Size(size, schedule.record.active_count if schedule else 0)
        return self._with_active_runs(small), large

    def _with_active_runs(self, schedules: dict[str, Schedule]) -> dict[str, Schedule]:
        with_active_runs = [
            (shard_of(key, self._shard_count), key) for key, s in schedules.items() if s.record.active_count
        ]
        for key, record in self._database.rows_for_each("line", with_active_runs):
            run = unpack_run(record)
            schedules[key].active_runs[run.run_id] = run
        return schedules

    def definitions(self, revisions: Iterable[tuple[str, int]]) -> dict[tuple[str, int], Definition]:
        rows = self._database.rows_for_each("definition", list(revisions))
        return {(key, revision): unpack_definition(record) for key, revision, record in rows}

    def definitions_without_input(
        self, revisions: Iterable[tuple[str, int]]
    ) -> dict[tuple[str, int], Definition]:
        rows = self._in_parts("definition", list(revisions))
        return {(key, revision): _without_input(record) for key, revision, record in rows}

    def revisions_after(self, numbers: Iterable[tuple[str, int]]) -> dict[str, list[Revision]]:
        """In order, and without their definitions."""
        revisions: dict[str, list[Revision]] = {}
        for key, record in self._database.rows_for_each("eras_after", list(numbers)):
            revisions.setdefault(key, []).append(unpack_revision(record))
        return revisions

    def replies(self, requests: Iterable[tuple[str, str]], now: float) -> dict[tuple[str, str], Reply]:
        since = now - REQUEST_MEMORY_SECONDS
        rows = self._database.rows_for_each("reply", [(*request, since) for request in requests])
        return {(key, request_id): msgspec.msgpack.decode(reply) for key, request_id, reply in rows}

    def cursors_due(self, shard: int, until: float, limit: int) -> list[Cursor]:
        """The soonest first."""
        return [Cursor(*row) for row in self._database.rows("cursors_due", (shard, until, limit))]

    def cursors(self, keys: Iterable[str]) -> list[tuple[Cursor, Definition]]:
        """Those of the schedules that have a next time. The definitions lack their `input`."""
        rows = self._in_parts("cursor", [(key,) for key in keys])
        return [(Cursor(*row[:-1]), _without_input(row[-1])) for row in rows]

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
        return [_without_active_runs(row) for row in rows]

    def _in_parts(self, name: str, parameters: Sequence[Parameters]) -> Iterator[Row]:
        for first in range(0, len(parameters), _DEFINITIONS_A_READ):
            yield from self._database.rows_for_each(name, parameters[first : first + _DEFINITIONS_A_READ])


def _without_input(record: bytes) -> Definition:
    definition = unpack_definition(record)
    return definition if definition.input is None else msgspec.structs.replace(definition, input=None)


def _without_active_runs(row: Sequence[bytes]) -> Schedule:
    return Schedule(unpack_schedule(row[0]), unpack_definition(row[1]), {})
