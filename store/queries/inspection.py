"""Reads what `why` and `doctor` need. Each read follows an index and has a limit, however large the store."""

import math
from collections.abc import Iterator

from ...messages.commands import Doctor
from ...messages.names import RunKey, step_suffix
from ...messages.states import State
from ...rules.runs.model import Revision, Run
from ...rules.sla.model import StoredViolation
from ..database import Database, Row
from ..records import unpack_revision, unpack_run, unpack_violation
from .filters import Filter

# How many rows a search for troubled schedules looks at, over all shards.
SEARCHED_ROWS = 50_000
# The cursor has no index, which would cost a write at every due time.
SEARCHED_CURSORS = 250_000

_FIRST_PAGE_ROWS = 20
_MAX_PAGE_ROWS = 160


class Inspection:
    def __init__(self, database: Database, shard_count: int) -> None:
        self._database = database
        self._shards = range(shard_count)
        self._rows_a_shard = math.ceil(SEARCHED_ROWS / shard_count)

    def revisions_before(self, key: str, nominal_time: int, limit: int) -> list[Revision]:
        """Returns revisions newest first, from the one that the nominal time belongs to."""
        rows = self._database.rows("revisions_before", (key, nominal_time, limit))
        return [unpack_revision(record) for (record,) in rows]

    def revisions_following(self, key: str, revision: int, limit: int) -> list[Revision]:
        rows = self._database.rows("revisions_following", (key, revision, limit))
        return [unpack_revision(record) for (record,) in rows]

    def runs_back_from(self, key: str, nominal_time: int) -> Iterator[Run]:
        """Yields a schedule's runs, newest first, and reads pages as they are needed."""
        before, limit = (nominal_time + 1, ""), _FIRST_PAGE_ROWS
        while True:
            rows = self._database.rows("runs_back_from", (key, key, *before, limit))
            for (record,) in rows:
                run = unpack_run(record)
                yield run
            if len(rows) < limit:
                return
            before, limit = (run.nominal_time, run.suffix), min(2 * limit, _MAX_PAGE_ROWS)

    def manual_runs_at(self, key: str, nominal_time: int, limit: int) -> list[Run]:
        rows = self._database.rows("manual_runs_at", (nominal_time, key, limit))
        return [unpack_run(record) for (record,) in rows]

    def step_states(self, key: str, run: Run) -> dict[int, State]:
        """Returns the states of a run's steps, by position."""
        rows = self._database.rows("step_states", (run.nominal_time, key, run.suffix))
        return {row[0]: row[1] for row in rows}

    def violations_back_from(self, key: str, nominal_time: int, limit: int) -> list[StoredViolation]:
        rows = self._database.rows("violations_back_from", (key, key, nominal_time, limit))
        return [unpack_violation(record) for (record,) in rows]

    def running_runs(self, limit: int) -> list[RunKey]:
        """Returns running runs and steps of any schedule."""
        runs: list[RunKey] = []
        for shard in self._shards:
            rows = self._database.rows("running_runs", (shard, shard, self._rows_a_shard, limit - len(runs)))
            for key, time, suffix, position in rows:
                runs.append(RunKey(key, time, step_suffix(suffix, position) if position else suffix))
        return runs

    # Each of the rest gives the keys of selected schedules, the worst first.

    def selected(self, selection: Doctor, limit: int) -> list[str]:
        return self._keys("matching_keys", selection, limit)

    def overdue(self, selection: Doctor, due_by: float, limit: int) -> list[str]:
        return self._keys_by_shard("overdue_keys", selection, limit, due_by, self._rows_a_shard)

    def with_cursor_after(self, selection: Doctor, time: int, limit: int) -> list[str]:
        return self._keys("keys_with_cursor_after", selection, limit, SEARCHED_CURSORS, time)

    def with_old_open_runs(self, selection: Doctor, sent_by: float, limit: int) -> list[list[str]]:
        """Returns keys by run state, so that many long jobs do not hide one start that nobody takes."""
        rows = [
            row
            for shard in self._shards
            for row in self._rows(
                "keys_with_old_open_runs", selection, limit, shard, shard, self._rows_a_shard, sent_by
            )
        ]
        by_state: dict[str, list[str]] = {}
        for key, state, _ in sorted(rows, key=lambda row: row[2]):
            by_state.setdefault(state, []).append(key)
        return list(by_state.values())

    def with_bad_runs(self, selection: Doctor, first: int, last: int, late: int, limit: int) -> list[str]:
        """Returns keys whose runs were dropped, failed, wait behind another, or left `late` seconds late."""
        return self._keys("keys_with_bad_runs", selection, limit, first, last, SEARCHED_ROWS, late)

    def with_violations(self, selection: Doctor, since: float, limit: int) -> list[str]:
        return self._keys_by_shard("keys_with_violations", selection, limit, since, self._rows_a_shard)

    def lately_due(self, selection: Doctor, by: int, limit: int) -> list[str]:
        return self._keys("newest_keys", selection, limit, by, 10 * limit)

    def _keys_by_shard(self, name: str, selection: Doctor, limit: int, *parameters: object) -> list[str]:
        share = math.ceil(limit / len(self._shards))
        return [key for s in self._shards for key in self._keys(name, selection, share, s, *parameters)]

    def _keys(self, name: str, selection: Doctor, limit: int, *parameters: object) -> list[str]:
        return [row[0] for row in self._rows(name, selection, limit, *parameters)]

    def _rows(self, name: str, selection: Doctor, limit: int, *parameters: object) -> list[Row]:
        where = Filter()
        where.add_schedules("key", selection)
        return self._database.rows(name, [*parameters, *where.parameters, limit], conditions=where.conditions)
