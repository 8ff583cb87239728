"""Keeps the feature level that the store requires of nodes. It rises when a feature is first used."""

from typing import NamedTuple

from ...messages.errors import Refusal, quoted
from ...messages.features import LEVEL, Feature
from ..database import Database, StoreRefusal
from .nodes import Leases

_MAX_NODES_NAMED = 5


class Requirement(NamedTuple):
    level: int
    feature: str | None


class Levels:
    def __init__(self, database: Database, leases: Leases) -> None:
        """Reads the level that the store requires, and raises StoreRefusal if this code's is lower."""
        self._database = database
        self._leases = leases
        # The level never falls, so a feature at or below this one needs no look at the store.
        self._known_level, feature = self.required()
        if self._known_level > LEVEL:
            raise StoreRefusal(
                f"the store needs nodes of feature level {self._known_level}, because {feature} has been "
                f"used; this Dueline has level {LEVEL}, so upgrade it"
            )

    def required(self) -> Requirement:
        return Requirement(*self._database.rows("required_level")[0])

    def require(self, feature: Feature) -> None:
        """Makes sure that every node, now and later, has a feature. Raises Refusal if a live one lacks it."""
        if feature.level > self._known_level:
            # First without a lock, so that commands that are refused never hold up a renewal.
            self._check_nodes(feature, self._leases.clock())
            self._raise_level(feature)
            self._known_level = feature.level

    def _raise_level(self, feature: Feature) -> None:
        database, now = self._database, self._leases.clock()
        with database.writing():
            # An older node whose lease has run out may only be frozen, and still hold fences. This can wait
            # for such a node's transaction, so it comes before the lock that renewals wait for.
            database.rows("fence_unserved_shards", (now,))
            if not database.is_exclusive:
                database.rows("lock_nodes")
            # A renewal is either seen here, or comes after the commit and is refused by the table's trigger.
            self._check_nodes(feature, now)
            database.rows("require_level", (feature.level, feature.name, feature.level))
            database.rows("refuse_first_release")

    def _check_nodes(self, feature: Feature, now: float) -> None:
        levels = sorted(self._database.rows("live_levels", (now,)))
        older = [f"{quoted(name)} has level {level}" for name, level in levels if level < feature.level]
        if older:
            unnamed = len(older) - _MAX_NODES_NAMED
            named = ", ".join(older[:_MAX_NODES_NAMED]) + (f", and {unnamed} more" if unnamed > 0 else "")
            raise Refusal(
                f"{feature.name}: needs feature level {feature.level} on every node, but {named}; "
                "finish the upgrade first"
            )
