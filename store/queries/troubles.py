"""Reads the notes of schedules' troubles, and the history that tells whether they still stand."""

import math
from collections.abc import Sequence
from itertools import chain, islice, zip_longest
from typing import NamedTuple

from ...messages.commands import Doctor
from ...messages.names import split_key
from ...rules.runs.model import Run, ScheduleRecord
from ...rules.troubles import History, Kind, Trouble
from ..database import Database
from ..records import unpack_schedule
from ..shard.ledger import Ledger
from ..shard.schedules import without_active_runs
from ..shard.writes import Fence
from .filters import Filter
from .inspection import Inspection

_MAX_RUNS = 19
_MAX_VIOLATIONS = 100
_MAX_REVISIONS = 50
_END_OF_TIME = 2**40
# Given one key, PostgreSQL may walk the whole ledger in time order. A range leaves it only one index.
_NEWEST_STATE = (
    "SELECT state FROM runs WHERE runs.key >= schedules.key AND runs.key <= schedules.key "
    "ORDER BY runs.key DESC, runs.nominal_time DESC LIMIT 1"
)


class Glance(NamedTuple):
    """What is cheap to read of a schedule, for a page of many."""

    key: str
    shard: int
    record: ScheduleRecord | None  # None if it is large
    newest_state: str | None
    has_violations: bool = False
    trouble: Trouble | None = None


class Troubles:
    def __init__(self, database: Database, inspection: Inspection, ledger: Ledger) -> None:
        self._database = database
        self._inspection = inspection
        self._ledger = ledger

    def history(self, key: str, now: float, runs: Sequence[Run] | None = None) -> History:
        """Returns a schedule's history. `runs` are its newest, newest first, if they are at hand."""
        past, second = self._inspection, math.floor(now)
        (schedule,) = map(without_active_runs, self._database.rows_for_keys("schedule", [key]))
        noted = [Trouble(*row) for row in self._database.rows("troubles_of", (key,))]
        runs = list(islice(past.runs_back_from(key, second), _MAX_RUNS) if runs is None else runs)
        named = {schedule.record.last_failed_run, *(each.run_id for each in noted if each.kind != "breached")}
        runs += self._ledger.load(filter(None, named - {run.run_id for run in runs})).values()
        has_deadlines = schedule.record.deadlines_until is not None
        violations = past.violations_back_from(key, second, _MAX_VIOLATIONS) if has_deadlines else []
        revisions = past.revisions_before(key, _END_OF_TIME, _MAX_REVISIONS)
        return History(schedule.record, schedule.definition, runs, violations, revisions, noted)

    def keys(self, selection: Doctor, kind: Kind, begun_by: float, limit: int) -> list[str]:
        """Returns the selected keys with a note of this kind. Namespaces alternate, so none is hidden."""
        where = Filter()
        where.add_schedules("key", selection)
        lists: list[list[str]] = []
        after = ""
        while len(lists) < limit:
            parameters = [kind, after, begun_by, *where.parameters, limit // (len(lists) + 1)]
            rows = self._database.rows("troubled_keys", parameters, conditions=where.conditions)
            if not rows:
                break
            namespace = split_key(rows[0][0])[0]
            lists.append([key for (key,) in rows if split_key(key)[0] == namespace])
            after = f"{namespace}0"  # "0" follows "/"
        return list(filter(None, chain.from_iterable(zip_longest(*lists))))[:limit]

    def notes_after(self, after: Glance | None, limit: int) -> list[Glance]:
        """Returns a page of all shards' notes, going on from `after`."""
        position = (after.trouble.kind, after.key) if after and after.trouble else ("", "")
        rows = self._database.rows("troubles_after", (*position, limit), newest_state=_NEWEST_STATE)
        return [
            Glance(key, shard, record and unpack_schedule(record), state, trouble=Trouble(*trouble))
            for key, shard, record, state, *trouble in rows
        ]

    def schedules_after(self, after: Glance | None, limit: int) -> list[Glance]:
        """Returns a page of all shards' schedules, going on from `after`."""
        parameters = after.key if after else "", limit
        rows = self._database.rows("schedules_to_survey", parameters, newest_state=_NEWEST_STATE)
        return [
            Glance(key, shard, record and unpack_schedule(record), state, bool(violation))
            for key, shard, record, state, violation in rows
        ]

    def unnoted_shards(self) -> set[int]:
        """Returns the shards that an older release has served since their troubles were last noted."""
        return {shard for (shard,) in self._database.rows("unnoted_shards")}

    def set_noted(self, fence: Fence) -> None:
        with self._database.writing():
            self._database.rows("set_shard_noted", fence)
