"""Builds the WHERE clause of a query. Users' text goes only into parameters."""

import math
import string
from collections.abc import Sequence

from ...messages.commands import Listing, Selection
from ...messages.names import ALL_NAMESPACES, schedule_key

STATE_CONDITIONS = {
    "active": "schedules.status = 'active' AND next_time IS NOT NULL",
    "paused": "schedules.status IN ('paused', 'paused_on_failure')",
    "exhausted": "schedules.status = 'exhausted'",
    "idle": "schedules.status = 'active' AND next_time IS NULL",
}


class Filter:
    def __init__(self) -> None:
        self._conditions: list[str] = []
        self.parameters: list[object] = []

    @property
    def conditions(self) -> str:
        return " AND ".join(self._conditions) or "1 = 1"

    def add(self, condition: str, *parameters: object) -> None:
        self._conditions.append(condition)
        self.parameters += parameters

    def add_if_given(self, condition: str, parameter: object) -> None:
        if parameter is not None:
            self.add(condition, parameter)

    def add_one_of(self, column: str, values: Sequence[object]) -> None:
        self.add(f"{column} IN ({', '.join(['{}'] * len(values))})", *values)

    def add_nominal_times(self, listing: Listing) -> None:
        if listing.since is not None:
            self.add("nominal_time >= {}", math.ceil(listing.since))
        if listing.until is not None:
            self.add("nominal_time <= {}", math.floor(listing.until))

    def add_schedules(self, key_column: str, listing: Selection, *, by_index: bool = True) -> None:
        """Keeps to the selected schedules. Without `by_index`, rows are still read in time order."""
        if listing.schedule is not None:
            self.add(key_column + " = {}", schedule_key(listing.namespace, listing.schedule))
        elif listing.namespace != ALL_NAMESPACES:
            prefix = schedule_key(listing.namespace, "")
            if by_index:
                self.add(key_column + " > {}", prefix)
                self.add(key_column + " < {}", f"{listing.namespace}0")  # "0" follows "/"
            else:
                self.add(f"substr({key_column}, 1, {len(prefix)})" + " = {}", prefix)
        elif listing.namespaces is not None:
            self._add_namespaces(key_column, listing.namespaces, by_index)
        for name, value in listing.labels.items():
            self.add(key_column + " IN (SELECT key FROM labels WHERE name = {} AND value = {})", name, value)

    def _add_namespaces(self, key_column: str, namespaces: Sequence[str], by_index: bool) -> None:
        if not namespaces:
            self.add("1 = 0")
            return
        prefixes = [schedule_key(namespace, "") for namespace in namespaces]
        if by_index:
            self.add(key_column + " > {}", min(prefixes))
            self.add(key_column + " < {}", max(f"{namespace}0" for namespace in namespaces))
        self.add_one_of(namespace_of(key_column) + " || '/'", prefixes)


def namespace_of(key_column: str) -> str:
    """Returns SQL for a key's namespace. The list has all its characters, but not the slash after it."""
    letters = f"{string.ascii_letters}{string.digits}_-"
    return f"substr({key_column}, 1, length({key_column}) - length(ltrim({key_column}, '{letters}')))"
