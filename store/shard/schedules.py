"""Reads schedules, with their definitions, cursors, timers and remembered replies."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import msgspec

from ...messages.definition import Definition
from ...messages.names import shard_of
from ...rules.runs.effects import Reply
from ...rules.runs.model import Revision, Schedule
from ..database import Database, Row
from ..records import unpack_definition, unpack_revision, unpack_run, unpack_schedule

REQUEST_MEMORY_SECONDS = 86_400.0
# Each may hold an input of 256 KiB.
_DEFINITIONS_A_READ = 128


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
        """Returns the schedules that exist or have existed, each with its active runs."""
        rows = self._database.rows_for_keys("schedule", list(keys))
        return self._with_active_runs(
            {schedule.record.key: schedule for schedule in map(without_active_runs, rows)}
        )

    def load_small(
        self, keys: Iterable[str], max_active_runs: int
    ) -> tuple[dict[str, Schedule], dict[str, Size]]:
        """Returns the schedules of at most 8 KiB that have few active runs, and the sizes of the others."""
        small, large = {}, {}
        for key, size, *records in self._database.rows_for_keys("small_schedule", list(keys)):
            schedule = None if records[0] is None else without_active_runs(records)
            if schedule and schedule.record.active_count <= max_active_runs:
                small[key] = schedule
            else:
                large[key] = Size(size, schedule.record.active_count if schedule else 0)
        return self._with_active_runs(small), large

    def _with_active_runs(self, schedules: dict[str, Schedule]) -> dict[str, Schedule]:
        with_active_runs = [
            (shard_of(key, self._shard_count), key) for key, s in schedules.items() if s.record.active_count
        ]
        for key, record in self._database.rows_for_each("active_runs", with_active_runs):
            run = unpack_run(record)
            schedules[key].active_runs[run.run_id] = run
        return schedules

    def definitions(self, revisions: Iterable[tuple[str, int]]) -> dict[tuple[str, int], Definition]:
        rows = self._database.rows_for_each("definition", list(revisions))
        return {(key, revision): unpack_definition(record) for key, revision, record in rows}

    def definitions_without_input(
        self, revisions: Iterable[tuple[str, int]]
    ) -> dict[tuple[str, int], Definition]:
        rows = _in_batches(self._database.rows_for_each, "definition", list(revisions))
        return {(key, revision): _without_input(record) for key, revision, record in rows}

    def revisions_after(self, numbers: Iterable[tuple[str, int]]) -> dict[str, list[Revision]]:
        """Returns each schedule's revisions after a number, in order and without their definitions."""
        revisions: dict[str, list[Revision]] = {}
        for key, record in self._database.rows_for_each("revisions_after", list(numbers)):
            revisions.setdefault(key, []).append(unpack_revision(record))
        return revisions

    def replies(self, requests: Iterable[tuple[str, str]], now: float) -> dict[tuple[str, str], Reply]:
        since = now - REQUEST_MEMORY_SECONDS
        rows = self._database.rows_for_each("reply", [(*request, since) for request in requests])
        return {(key, request_id): msgspec.msgpack.decode(reply) for key, request_id, reply in rows}

    def cursors_due(self, shard: int, until: float, limit: int) -> list[Cursor]:
        """Returns the cursors of the schedules that are due by a time, the soonest first."""
        return [Cursor(*row) for row in self._database.rows("cursors_due", (shard, until, limit))]

    def cursors(self, keys: Iterable[str]) -> list[tuple[Cursor, Definition]]:
        """Returns the cursor of each schedule that has a next time, with its definition less the `input`.

        Equal definitions are one object, since a burst's schedules often differ only in their input.
        """
        found, by_source = [], dict[bytes | None, Definition]()
        for *cursor, record in _in_batches(self._database.rows_for_keys, "cursor", list(keys)):
            definition = _without_input(record)
            first = by_source.setdefault(definition.source, definition)
            found.append((Cursor(*cursor), first if first == definition else definition))
        return found

    def keys_after(self, key: str, limit: int) -> list[str]:
        """Returns a page of keys in order, those of deleted schedules too."""
        return [key for (key,) in self._database.rows("schedule_keys", (key, limit))]

    def to_wake(self, shard: int, until: float, limit: int) -> list[str]:
        return [key for (key,) in self._database.rows("schedules_to_wake", (shard, until, limit))]

    def first_wake_time(self, shard: int) -> float | None:
        time: float | None = self._database.rows("first_schedule_wake_time", (shard,))[0][0]
        return time

    def furthest_cursor(self) -> int | None:
        """Returns the latest cursor. It reads every schedule: an index would cost a write each due time."""
        cursor: int | None = self._database.rows("furthest_cursor", ())[0][0]
        return cursor


def _in_batches(read: Callable[[str, list[Any]], list[Row]], name: str, wanted: list[Any]) -> Iterator[Row]:
    for first in range(0, len(wanted), _DEFINITIONS_A_READ):
        yield from read(name, wanted[first : first + _DEFINITIONS_A_READ])


def _without_input(record: bytes) -> Definition:
    definition = unpack_definition(record)
    return definition if definition.input is None else msgspec.structs.replace(definition, input=None)


def without_active_runs(row: Sequence[bytes]) -> Schedule:
    return Schedule(unpack_schedule(row[0]), unpack_definition(row[1]), {})
