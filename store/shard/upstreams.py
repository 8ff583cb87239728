"""Reads the dependencies between schedules, and what a dependant must know of its upstreams on any shard."""

from collections.abc import Collection, Iterable

from ...messages.definition import Definition
from ...messages.names import format_run_id
from ...rules.times.caches import SizedCache
from ...rules.upstreams.history import History, extend_history
from ...rules.upstreams.readiness import Known, Outcome, Span, outcome_of
from ..database import Database, Row
from ..records import unpack_run, unpack_schedule
from .ledger import Ledger
from .schedules import Schedules, without_active_runs

_CACHE_BYTES = 32 * 2**20
_ERA_BYTES = 600
_NUMBER_BYTES = 40


class Upstreams:
    def __init__(self, database: Database, schedules: Schedules, ledger: Ledger, shard_count: int) -> None:
        self._database = database
        self._schedules = schedules
        self._ledger = ledger
        self._shard_count = shard_count
        self._histories: SizedCache[str, History] = SizedCache(_CACHE_BYTES)

    def dependants(self, keys: Iterable[str]) -> dict[str, list[str]]:
        """Returns the live dependants of each schedule that has any."""
        return _grouped(self._database.rows_for_keys("dependants", list(keys)))

    def upstreams(self, keys: Iterable[str]) -> dict[str, list[str]]:
        """Returns the upstreams that each live dependant names, whether or not they exist."""
        return _grouped(self._database.rows_for_keys("upstreams", list(keys)))

    def definitions(self, keys: Iterable[str]) -> dict[str, Definition]:
        """Returns the definitions of the live schedules among these."""
        schedules = map(without_active_runs, self._database.rows_for_keys("schedule", list(keys)))
        return {each.record.key: each.definition for each in schedules if each.record.status != "deleted"}

    def are_in_use(self) -> bool:
        return bool(self._database.rows("any_dependency"))

    def dependencies_after(self, last: tuple[str, str], limit: int) -> list[tuple[str, str]]:
        """Returns a page of all pairs of a dependant and an upstream, in order."""
        return [(key, other) for key, other in self._database.rows("dependencies_after", (*last, limit))]

    def shards_with_dependants(self, shard: int) -> list[tuple[str, int]]:
        """Returns each upstream on a shard, once with each shard that has a dependant of it."""
        rows = self._database.rows("shards_with_dependants", (self._shard_count, shard))
        return [(key, other) for key, other in rows]

    def waiting_dependants(self, shard: int) -> list[str]:
        """Returns a shard's dependants that have a start waiting, those that time out soonest first."""
        return [key for (key,) in self._database.rows("waiting_dependants", (shard,))]

    def waiting_dependants_of(self, keys: Iterable[str], shard: int) -> dict[str, list[str]]:
        return _grouped(self._database.rows_for_each("waiting_dependants_of", [(key, shard) for key in keys]))

    def histories(self, keys: Iterable[str]) -> dict[str, History]:
        return {key: known.history for key, known in self.known(set(keys)).items()}

    def known(self, keys: Collection[str]) -> dict[str, Known]:
        """Returns the schedules that exist or have existed. Only their new revisions are read."""
        rows = self._database.rows_for_keys("schedule_record", list(keys))
        records = {record.key: record for record in (unpack_schedule(packed) for (packed,) in rows)}
        histories = {
            key: history
            for key, record in records.items()
            if (history := self._histories.get(key)) and history.revision <= record.revision
        }
        numbers = {key: histories[key].revision if key in histories else 0 for key in records}
        stale = [(key, number) for key, number in numbers.items() if number < records[key].revision]
        revisions = self._schedules.revisions_after(stale)
        wanted = {(key, each.definition_revision) for key, its in revisions.items() for each in its}
        definitions = self._schedules.definitions_without_input(wanted)
        for key, its in revisions.items():
            # The janitor may have pruned the oldest between the two reads.
            its = [each for each in its if (key, each.definition_revision) in definitions]
            by_number = {each.definition_revision: definitions[key, each.definition_revision] for each in its}
            if its:
                history = histories[key] = extend_history(histories.get(key), its, by_number)
                self._histories.put(key, history, _size_bytes(history))
        return {key: Known(records[key], history) for key, history in histories.items()}

    def outcomes(self, spans: Collection[Span]) -> dict[tuple[str, int], Outcome]:
        """Returns what has become of each due time in the spans that has a row, other than a trigger's."""
        by_time: dict[tuple[str, int], dict[str, tuple[float, bytes | None]]] = {}
        for key, time, suffix, closed, record in self._database.rows_for_each(
            "outcomes_in_span", list(spans)
        ):
            by_time.setdefault((key, time), {})[suffix] = closed, record
        outcomes, mixed = {}, {}
        for due, rows in by_time.items():
            if all(record is None for _, record in rows.values()):
                outcomes[due] = Outcome(True, max(closed for closed, _ in rows.values()))
            else:
                mixed[due] = rows
        successes = self._ledger.load(
            format_run_id(*due, suffix)
            for due, rows in mixed.items()
            for suffix, (_, record) in rows.items()
            if record is None
        )
        for due, rows in mixed.items():
            runs = (
                unpack_run(record) if record else successes.get(format_run_id(*due, suffix))
                for suffix, (_, record) in rows.items()
            )
            outcomes[due] = outcome_of([run for run in runs if run])
        return outcomes


def _grouped(pairs: Iterable[Row]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for key, other in sorted(pairs):
        groups.setdefault(key, []).append(other)
    return groups


def _size_bytes(history: History) -> int:
    return sum(
        _ERA_BYTES * (1 + len(era.upstreams) + len(era.times.cron) + len(era.times.calendar))
        + _NUMBER_BYTES * (len(era.times.at) + len(era.times.holidays.days))
        for era in history.eras
    )
