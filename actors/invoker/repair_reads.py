"""Reads from the store what a `rerun` or a `skip` asks for during its transition."""

from ...definitions.asked_times import asked_time
from ...messages.definition import TimeSpec
from ...rules.runs.named_times import NamedTime
from ...store.store import Store


class RepairReads:
    def __init__(self, store: Store) -> None:
        self._store = store

    def asked_time(self, written: float | str, present: TimeSpec, now: float) -> int:
        return asked_time(written, present, now)

    def named_time(self, key: str, time: int, present: TimeSpec, now: float) -> NamedTime:
        store, times = self._store, present
        for revision in store.inspection.revisions_before(key, time, 1) if time <= now else ():
            for definition in store.schedules.definitions([(key, revision.definition_revision)]).values():
                times = definition.times
        return NamedTime(
            time, times, [*store.ledger.last_automatic_by(key, time), *store.ledger.at(key, time)]
        )
