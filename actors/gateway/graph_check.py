"""Refuses a put that would make a cycle of schedules, or an upstream that never reports a success.

Two puts that are on their way at once do not see each other. `doctor` finds what they let through.
"""

from collections.abc import Iterable

from ...messages.definition import Definition
from ...messages.errors import Refusal, quoted
from ...messages.identities import Principal
from ...messages.names import split_key
from ...rules.upstreams.graph import NO_REPORTS, Graph, cycle_through, cycle_words, upstream_keys
from ...rules.upstreams.periods import name_beside
from ...store.database import StoreError
from ...store.shard.upstreams import Upstreams


class GraphCheck:
    """Serves one message. It goes by the store, and by the message's earlier puts and deletions."""

    def __init__(self, store: Upstreams, sender: Principal) -> None:
        self._sender = sender
        self._store = store
        self._changed: dict[str, Definition | None] = {}
        self._dependants: dict[str, list[str]] = {}  # among those
        self._stored_upstreams: dict[str, list[str]] = {}
        self._stored_reports: dict[str, bool] = {}
        self._is_any_stored: bool | None = None
        self._store_error: Refusal | None = None

    def check(self, key: str, definition: Definition | None) -> None:
        """Checks a put, or with None a deletion, and notes it if it passes."""
        if definition is not None and (definition.after or not _reports(definition)):
            self._check_put(key, definition)
        self._changed[key] = definition

    def _check_put(self, key: str, definition: Definition) -> None:
        if self._store_error:
            raise self._store_error
        try:
            problem = self._problem(key, definition)
        except StoreError as error:
            self._store_error = Refusal(str(error), code="unavailable")
            raise self._store_error from None
        if problem:
            raise Refusal(f"{split_key(key)[1]}: {problem}")
        for upstream in upstream_keys(key, definition):
            self._dependants.setdefault(upstream, []).append(key)

    def _problem(self, key: str, definition: Definition) -> str | None:
        upstreams = upstream_keys(key, definition)
        if silent := self._without_reports([each for each in upstreams if each != key]):
            return f"after: {quoted(name_beside(key, silent[0]))} has {NO_REPORTS}"
        dependants = self._dependants_of(key)
        if dependants and not definition.capabilities.reports_completion:
            named = next(filter(self._may_name, dependants), None)
            who = quoted(name_beside(key, named)) if named else "a schedule of another namespace"
            return f"{who} runs after it, so it cannot have {NO_REPORTS}"
        # Only a new edge from a schedule that has dependants can close a cycle.
        if key in upstreams or (dependants and not {*upstreams} <= {*self._upstreams_of([key])[key]}):
            cycle = cycle_through(key, lambda keys: self._upstreams_of(keys, {key: upstreams}))
            if cycle and not all(map(self._may_name, cycle)):
                return "after: would make a cycle, through a namespace that the sender may not read"
            if cycle:
                return f"after: would make a cycle: {cycle_words(cycle)}"
        return None

    def _may_name(self, key: str) -> bool:
        return self._sender.may("read", split_key(key)[0])

    def _without_reports(self, keys: list[str]) -> list[str]:
        unread = [key for key in keys if key not in self._changed and key not in self._stored_reports]
        found = self._store.definitions(unread)
        self._stored_reports |= {key: _reports(found.get(key)) for key in unread}
        return [
            key
            for key in keys
            if not (_reports(self._changed[key]) if key in self._changed else self._stored_reports[key])
        ]

    def _dependants_of(self, key: str) -> list[str]:
        if self._is_any_stored is None:
            self._is_any_stored = self._store.are_in_use()
        stored = self._store.dependants([key]).get(key, []) if self._is_any_stored else []
        new = self._upstreams_of(self._dependants.get(key, ()))
        return [
            *(other for other in stored if other not in self._changed),
            *(other for other, upstreams in new.items() if key in upstreams),
        ]

    def _upstreams_of(self, keys: Iterable[str], instead: Graph | None = None) -> Graph:
        keys = list(keys)
        unread = [key for key in keys if key not in self._changed and key not in self._stored_upstreams]
        found = self._store.upstreams(unread)
        self._stored_upstreams |= {key: found.get(key, []) for key in unread}
        return {
            key: instead[key] if instead and key in instead else self._known_upstreams(key) for key in keys
        }

    def _known_upstreams(self, key: str) -> list[str]:
        if key not in self._changed:
            return self._stored_upstreams[key]
        definition = self._changed[key]
        return upstream_keys(key, definition) if definition else []


def _reports(definition: Definition | None) -> bool:
    return definition is None or definition.capabilities.reports_completion
