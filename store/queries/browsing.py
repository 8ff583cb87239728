"""Reads the dashboard's searches and totals, without unpacking any record."""

from collections import Counter
from collections.abc import Sequence
from datetime import date

from msgspec.structs import replace

from ...messages.commands import Selection
from ...messages.names import ALL_NAMESPACES
from ...messages.states import State
from ..database import Database, Row
from .filters import STATE_CONDITIONS, Filter
from .letter_case import add_contains
from .listings import GROUPS

_MAX_LABELS_ALIKE = 1_000
# Up to this many namespaces, comparing keys is quicker than cutting the namespace out of each.
_MAX_KEY_RANGES = 20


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

    def has_label(self, selection: Selection, name: str, value: str) -> bool:
        return bool(self._rows("has_label", _matching(selection, ()), before=(name, value)))

    def labels_like(self, selection: Selection, text: str) -> list[tuple[str, str]]:
        """Returns the shortest labels whose NAME=VALUE holds the text, in any case."""
        where = _matching(selection, ())
        add_contains(where, "name || '=' || value", text)
        return [(name, value) for name, value in self._rows("labels_like", where, _MAX_LABELS_ALIKE)]

    def label_names(self, selection: Selection, limit: int) -> list[str]:
        return [name for (name,) in self._rows("label_names", _matching(selection, ()), limit)]

    def due_by_day(self, selection: Selection, first: date, last: date | None) -> dict[date, int]:
        rows = self._rows("due_by_day", self._in_days(selection, first, last))
        return {date.fromisoformat(day): count for day, count in rows}

    def breached_by_day(
        self, selection: Selection, first: date, last: date | None
    ) -> list[tuple[date, str, int]]:
        """Returns the count of each cause on each day."""
        rows = self._rows("breached_by_day", self._in_days(selection, first, last))
        return [(date.fromisoformat(day), cause, count) for day, cause, count in rows]

    def worst_groups(
        self, selection: Selection, first: date, last: date | None, by: str, label: str | None, limit: int
    ) -> list[tuple[str | None, int, int]]:
        """Returns each group with its deadlines and its violations, the most violations first."""
        where = self._in_days(selection, first, last)
        if by == "schedule":
            # Choosing the keys first spares a sort of all the rows that were met.
            keys = self._rows("most_breached", where, limit)
            keys += self._rows("keys_with_deadlines", where, limit) if len(keys) < limit else []
            if not keys:
                return []
            where.add_one_of("key", [key for (key,) in keys])
        parts = {"group": GROUPS[by], "unit": "day" if by == "day" else "key"}
        rows = self._rows("worst_groups", where, limit, before=[label] if label else [], **parts)
        return [(name, due, breached) for name, due, breached in rows]

    def _in_days(self, selection: Selection, first: date, last: date | None) -> Filter:
        """Names each day, so that the index finds a few schedules' rows without reading those of all."""
        days = self._database.rows("days_with_deadlines", (first.isoformat(), (last or date.max).isoformat()))
        names = selection.namespaces if selection.namespace == ALL_NAMESPACES else None
        if names and len(names) <= _MAX_KEY_RANGES:
            where = _matching(replace(selection, namespaces=None), ())
            ends = [end for name in names for end in (f"{name}/", f"{name}0")]  # "0" follows "/"
            where.add(f"({' OR '.join(['key > {} AND key < {}'] * len(names))})", *ends)
        else:
            where = _matching(selection, ())
        where.add_one_of("day", [day for (day,) in days] or [first.isoformat()])
        return where

    def _rows(
        self, name: str, where: Filter, *after: object, before: Sequence[object] = (), **parts: str
    ) -> list[Row]:
        parameters = [*before, *where.parameters, *after]
        return self._database.rows(name, parameters, conditions=where.conditions, **parts)


def _matching(selection: Selection, words: Sequence[str]) -> Filter:
    where = Filter()
    where.add_schedules("key", selection)
    for word in words:
        # A namespace holds no slash, so whatever follows one is in the name. A word with one may span both.
        add_contains(where, "key", word, "%{}%" if "/" in word else "%/%{}%")
    return where
