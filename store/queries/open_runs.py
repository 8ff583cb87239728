"""Counts and lists the runs that are open, and counts those of backfills. It unpacks no record."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from ...messages.commands import Selection
from ...messages.names import RunKey, schedule_key, shard_of, split_key
from ...messages.states import State
from ..database import Database
from .filters import Filter


class BackfillCount(NamedTuple):
    suffix: str
    state: State
    amount: int
    first_time: int
    last_time: int


class OpenRuns:
    def __init__(self, database: Database, shard_count: int) -> None:
        self._database = database
        self._shard_count = shard_count

    def count_by_state(self, selection: Selection) -> Counter[str]:
        where = self._selected(selection)
        return Counter(
            dict(self._database.rows("count_open_by_state", where.parameters, conditions=where.conditions))
        )

    def page(self, selection: Selection, states: Sequence[str], offset: int, limit: int) -> list[RunKey]:
        """Returns the running runs and then the others, each oldest first."""
        where = self._selected(selection)
        if states:
            where.add_one_of("state", states)
        return self._keys(where, offset, limit)

    def of_backfill(self, key: str, suffix: str, limit: int) -> list[RunKey]:
        where = self._selected(_only(key))
        where.add("suffix = {}", suffix)
        return self._keys(where, 0, limit)

    def backfill_suffixes(self, key: str) -> set[str]:
        """Returns the suffixes of a schedule's backfills that have a run open."""
        where = self._selected(_only(key))
        rows = self._database.rows("open_backfills", where.parameters, conditions=where.conditions)
        return {suffix for (suffix,) in rows}

    def backfill_counts(self, key: str, suffixes: Sequence[str]) -> list[BackfillCount]:
        """Counts all the runs of these backfills, the closed ones too."""
        where = Filter()
        where.add("key = {}", key)
        where.add_one_of("suffix", suffixes)
        rows = self._database.rows("backfill_states", where.parameters, conditions=where.conditions)
        return [BackfillCount(*row) for row in rows]

    def _keys(self, where: Filter, offset: int, limit: int) -> list[RunKey]:
        parameters = [*where.parameters, limit, offset]
        rows = self._database.rows("open_run_keys", parameters, conditions=where.conditions)
        return [RunKey(*row) for row in rows]

    def _selected(self, selection: Selection) -> Filter:
        """Names the first columns of the index of open runs, so that no closed run is read."""
        where = Filter()
        if selection.schedule is None:
            where.add_one_of("shard", range(self._shard_count))
        else:
            key = schedule_key(selection.namespace, selection.schedule)
            where.add("shard = {} AND in_line IN (0, 1)", shard_of(key, self._shard_count))
        where.add_schedules("key", selection, by_index=False)
        return where


def _only(key: str) -> Selection:
    namespace, name = split_key(key)
    return Selection(namespace=namespace, schedule=name)
