"""Reads the dashboard's searches and totals, without unpacking any record."""

import re
import string
from collections import Counter
from collections.abc import Sequence
from datetime import date

from ...messages.commands import Selection
from ...messages.states import State
from ..database import Database
from .filters import STATE_CONDITIONS, Filter

# Both databases' lower() changes only these in a key.
_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)


class Browsing:
    def __init__(self, database: Database) -> None:
        self._database = database

    def count_by_state(self, selection: Selection, words: Sequence[str]) -> Counter[str]:
        where = _matching(selection, words)
        counts = Counter[str]()
        for status, has_no_time, count in self._database.rows(
            "count_schedules", where.parameters, conditions=where.conditions
        ):
            state = "idle" if status == "active" and has_no_time else status.removesuffix("_on_failure")
            counts[state] += count
        return counts

    def matching_keys(
        self, selection: Selection, words: Sequence[str], state: str | None, after: str | None, limit: int
    ) -> list[str]:
        where = _matching(selection, words)
        where.add_if_given("key > {}", after)
        if state:
            where.add(STATE_CONDITIONS[state])
        rows = self._database.rows("matching_keys", [*where.parameters, limit], conditions=where.conditions)
        return [key for (key,) in rows]

    def soonest(self, selection: Selection, limit: int) -> dict[str, float]:
        """Returns the next times of the schedules that start first, in order."""
        where = _matching(selection, ())
        where.add(STATE_CONDITIONS["active"])
        return dict(
            self._database.rows("soonest_keys", [*where.parameters, limit], conditions=where.conditions)
        )

    def latest_states(self, key: str, limit: int) -> list[State]:
        """Returns the states of a schedule's latest runs, oldest first."""
        return [state for (state,) in reversed(self._database.rows("latest_states", (key, limit)))]

    def daily_outcomes(self, selection: Selection, since: date) -> list[tuple[date, str, int]]:
        """Returns the count of each outcome on each day. An outcome is "met", or the cause of a violation."""
        where = _from_day(selection, since)
        rows = self._database.rows("daily_compliance", where.parameters, conditions=where.conditions)
        return [(date.fromisoformat(day), outcome, count) for day, outcome, count in rows]

    def most_breached(self, selection: Selection, since: date, limit: int) -> dict[str, int]:
        where = _from_day(selection, since)
        rows = self._database.rows("most_breached", [*where.parameters, limit], conditions=where.conditions)
        return dict(rows)


def _matching(selection: Selection, words: Sequence[str]) -> Filter:
    where = Filter()
    where.add_schedules("key", selection)
    for word in words:
        literal = re.sub("[!%_]", r"!\g<0>", word.translate(_ASCII_LOWER))
        # A namespace holds no slash, so whatever follows one is in the name.
        where.add("lower(key) LIKE {} ESCAPE '!'", f"%/%{literal}%")
    return where


def _from_day(selection: Selection, since: date) -> Filter:
    where = _matching(selection, ())
    where.add("day >= {}", since.isoformat())
    return where
