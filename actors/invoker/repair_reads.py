"""Reads from the store what a `rerun` or a `skip` asks for during its transition."""

from collections.abc import Collection, Iterable

from ...definitions.asked_times import asked_time
from ...messages.definition import Definition, TimeSpec
from ...rules.runs.named_times import NamedTime
from ...rules.upstreams.readiness import Known
from ...store.store import Store


class RepairReads:
    def __init__(self, store: Store) -> None:
        self._store = store

    def asked_time(self, written: float | str, present: TimeSpec, now: float) -> int:
        return asked_time(written, present, now)

    def named_time(self, key: str, time: int, present: TimeSpec | None) -> NamedTime:
        ledger, history = self._store.ledger, self._store.upstreams.histories([key]).get(key)
        times = history.era_at(time).times if history else present or TimeSpec()
        return NamedTime(time, times, [*ledger.last_automatic_by(key, time), *ledger.at(key, time)])

    def dependants(self, keys: Iterable[str]) -> dict[str, list[str]]:
        return self._store.upstreams.dependants(keys)

    def known(self, keys: Collection[str]) -> dict[str, Known]:
        return self._store.upstreams.known(keys)

    def definitions(self, keys: Iterable[str]) -> dict[str, Definition]:
        return self._store.upstreams.definitions(keys)
