"""The SLA monitor judges deadlines from the store, on timers of its own. Messages only wake it."""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from ..broker.transport import Outgoing
from ..messages.definition import Definition
from ..messages.internal import Changed, Marker
from ..messages.names import split_key
from ..rules.runs.effects import Measure
from ..rules.runs.model import Revision
from ..rules.sla.causes import blocker_ids
from ..rules.sla.deadline_ranges import take_in_revisions
from ..rules.sla.forecasts import needs_forecast
from ..rules.sla.judging import count_backlog, judge, spans_to_read
from ..rules.sla.model import DeadlineRecord, Evidence, Judgement, NominalSpan, StoredViolation
from ..store.pipeline_reader import read_roots, stale_dependants
from ..store.shard.writes import Fence
from ..store.store import Store
from .invoker.timing import MAX_ALARM_WAIT_SECONDS
from .metrics import Metrics
from .runtime.barrier import Barrier
from .runtime.membership import Membership
from .runtime.outbox_relay import OutboxRelay
from .runtime.sharded_writer import ShardedWriter, ShardTurn

_SWEEP_SECONDS = 5.0
_POLL_ANCESTORS_SECONDS = 2.0
_MAX_SCHEDULES_A_TURN = 1_000
# For a whole node. After an outage, each schedule may have many deadlines to judge.
_MAX_BACKLOG_A_TURN = 2_000
# For all shards. A burst of alarms leaves in parts, so that the broker takes one while the next is judged.
_MAX_DUE_A_TURN = 2_000
_OVERDUE_MARKER_SECONDS = 1.0
_ROUNDING_SECONDS = 0.001


class _Task(NamedTuple):
    """Holds one schedule's part in a turn."""

    record: DeadlineRecord
    watermark: float
    spans: set[NominalSpan]


class MonitorShard:
    """Reads what has changed or fallen due on one shard, and judges it."""

    def __init__(
        self, store: Store, fence: Fence, membership: Membership, lease_seconds: float, now: float
    ) -> None:
        self._store = store
        self.fence = fence
        self.outbox_relay = OutboxRelay(store, fence.shard, "monitor")
        self._membership = membership
        self._lease_seconds = lease_seconds
        self._barrier = Barrier(fence.shard, membership, now, for_monitor=True)
        self._sweep_time = now
        self._timer_time = now
        self._poll_time = now  # infinite while no deadline here depends on another schedule
        self._unproven_watermark: float | None = None
        self._most_due = self._share_of_turn = math.ceil(_MAX_DUE_A_TURN / store.shard_count)
        self.judgements: list[tuple[Judgement, Definition | None]] = []

    def wake_time(self) -> float:
        timers = min(self._barrier.wake_time(self._timer_time), self._giving_up_time())
        return min(timers, self._sweep_time, self._poll_time, self.outbox_relay.wake_time())

    def decide(self, turn: ShardTurn, now: float) -> None:
        if any(isinstance(item, Changed) for item in turn.items):
            self._sweep_time = now
        self._barrier.take_in([item for item in turn.items if isinstance(item, Marker)], now)
        if now >= self._giving_up_time():
            self._give_up_waiting(now)
        watermark = self._barrier.watermark or 0.0
        deadlines, shard = self._store.deadlines, self.fence.shard
        self.judgements = []
        with self._store.snapshot():
            dirty_marks = (
                deadlines.dirty_marks(shard, _MAX_SCHEDULES_A_TURN) if self._sweep_time <= now else []
            )
            is_due = self._timer_time <= watermark
            due = deadlines.to_wake(shard, watermark, self._most_due) if is_due else []
            dirty_times: dict[str, set[int]] = {mark.key: set() for mark in dirty_marks}
            for mark in dirty_marks:
                if mark.nominal_time is not None:
                    dirty_times[mark.key].add(mark.nominal_time)
            stale = self._poll_ancestors(now) if self._poll_time <= now else set()
            for key in sorted(stale):
                dirty_times.setdefault(key, set())
            if dirty_times or due:
                self._judge(self._records(dirty_times, due), dirty_times, stale, watermark, now)
        if self._sweep_time <= now:
            self._sweep_time = now if len(dirty_marks) == _MAX_SCHEDULES_A_TURN else now + _SWEEP_SECONDS
        turn.write.remove_dirty_marks(dirty_marks)
        for judgement, _ in self.judgements:
            turn.write.add_judgement(judgement)
            if judgement.ancestry and judgement.ancestry.marks:
                self._poll_time = min(self._poll_time, now + _POLL_ANCESTORS_SECONDS)

    def committed(self, turn: ShardTurn, now: float) -> None:
        if any(judgement.notices for judgement, _ in self.judgements):
            self.outbox_relay.note_new()
        if self.judgements or self._timer_time <= now:
            self._timer_time = self._store.deadlines.first_wake_time(self.fence.shard) or math.inf
        turn.messages += self._barrier.ask(self._timer_time, now)

    def _poll_ancestors(self, now: float) -> set[str]:
        """Returns the schedules with an ancestor that has had a setback, on whichever shard that is."""
        stale = stale_dependants(self._store, self.fence.shard)
        if stale is None:
            self._poll_time = math.inf
            return set()
        self._poll_time = now if len(stale) > _MAX_SCHEDULES_A_TURN else now + _POLL_ANCESTORS_SECONDS
        return set(stale[:_MAX_SCHEDULES_A_TURN])

    def _give_up_waiting(self, now: float) -> None:
        barrier = self._barrier
        # A monitor that is late itself gives up on a marker that it has only just sent, which shows nothing.
        is_held_up = now - (barrier.asked_time or now) >= _OVERDUE_MARKER_SECONDS
        was_held_up = self._unproven_watermark is not None and barrier.watermark == self._unproven_watermark
        barrier.advance_to(now - self._max_wait_seconds() + _ROUNDING_SECONDS)
        self._unproven_watermark = barrier.watermark if is_held_up or was_held_up else None

    def _giving_up_time(self) -> float:
        """Returns when to judge without a proof, since a queue that is stuck must not silence the alarms."""
        barrier = self._barrier
        if barrier.asked_time is None:
            return math.inf
        since = min(barrier.asked_time, self._timer_time) if barrier.watermark else barrier.asked_time
        return since + self._max_wait_seconds()

    def _max_wait_seconds(self) -> float:
        """Returns how long to wait for a proof. If another node may hold events, that includes its lease."""
        is_alone = self._membership.is_complete and self._membership.size == 1
        return MAX_ALARM_WAIT_SECONDS + (0.0 if is_alone else self._lease_seconds)

    def _records(
        self, dirty_times: Mapping[str, set[int]], due: Sequence[DeadlineRecord]
    ) -> list[DeadlineRecord]:
        records = {key: DeadlineRecord(key) for key in dirty_times} | {record.key: record for record in due}
        stored = self._store.deadlines.records(dirty_times.keys() - {record.key for record in due})
        return list((records | {record.key: record for record in stored}).values())

    def _judge(
        self,
        records: list[DeadlineRecord],
        dirty_times: Mapping[str, set[int]],
        stale: Collection[str],
        watermark: float,
        now: float,
    ) -> None:
        store = self._store
        revisions = store.schedules.revisions_after((record.key, record.revision) for record in records)
        definitions = self._definitions(records, revisions)
        records = [take_in_revisions(r, revisions.get(r.key, ()), definitions[r.key]) for r in records]
        tasks = self._choose(records, definitions, dirty_times, watermark)
        runs, complete_until = store.ledger.in_spans(
            (task.record.key, span) for task in tasks for span in sorted(task.spans)
        )
        blockers = store.ledger.load(
            blocker_ids(its for by_time in runs.values() for its in by_time.values())
        )
        violations: defaultdict[str, list[StoredViolation]] = defaultdict(list)
        marked_times = [(key, time) for key, times in dirty_times.items() for time in sorted(times)]
        for key, violation in store.deadlines.violations_at(marked_times):
            violations[key].append(violation)
        windows, roots = store.windows.read(), None
        for record, until, _ in tasks:
            key, its_definitions = record.key, definitions[record.key]
            its_times = sorted(dirty_times.get(key, ()))
            has_forecast = (
                record.forecast is not None
                or key in stale
                or any(map(needs_forecast, its_definitions.values()))
            )
            if has_forecast and roots is None:
                roots = read_roots(store, now, watermark)
            evidence = Evidence(
                its_definitions,
                runs.get(key, {}),
                complete_until.get(key),
                its_times,
                violations[key],
                blockers,
                lacks_events=watermark == self._unproven_watermark,
                windows=windows,
                roots=roots if has_forecast else None,
                is_forecast_stale=key in stale,
            )
            self.judgements.append((judge(record, evidence, until, now), evidence.newest_definition))

    def _choose(
        self,
        records: Sequence[DeadlineRecord],
        definitions: Mapping[str, Mapping[int, Definition]],
        dirty_times: Mapping[str, set[int]],
        watermark: float,
    ) -> list[_Task]:
        """Takes as much of a backlog as fits in a turn. Other deadlines stay due, but no dirty mark waits."""
        tasks, room, taken = [], _MAX_BACKLOG_A_TURN / self._store.shard_count, 0
        for record in records:
            if room > 0 or record.key in dirty_times:
                until = watermark if room > 0 else 0.0
                spans = spans_to_read(record, definitions[record.key], dirty_times.get(record.key, ()), until)
                tasks.append(_Task(record, until, spans))
                taken += room > 0
                room -= count_backlog(spans, definitions[record.key])
        # So that the next turn does not load many schedules only to put them off again.
        self._most_due = self._share_of_turn if room > 0 else min(self._share_of_turn, 2 * taken)
        return tasks

    def _definitions(
        self, records: Sequence[DeadlineRecord], revisions: Mapping[str, list[Revision]]
    ) -> defaultdict[str, dict[int, Definition]]:
        wanted = {
            (r.key, s.definition_revision) for r in records for s in (*r.ranges, *revisions.get(r.key, ()))
        }
        # A paused schedule has no range, but its notices still need its labels and its deadlines.
        wanted |= {(r.key, r.definition_revision) for r in records if r.definition_revision}
        by_key: defaultdict[str, dict[int, Definition]] = defaultdict(dict)
        for (key, revision), definition in self._store.schedules.definitions_without_input(wanted).items():
            by_key[key][revision] = definition
        return by_key


class Monitor(ShardedWriter[MonitorShard]):
    def __init__(self, store: Store, metrics: Metrics, membership: Membership, lease_seconds: float) -> None:
        super().__init__(store, metrics, membership)
        self._lease_seconds = lease_seconds

    def _open(self, fence: Fence, now: float) -> MonitorShard:
        return MonitorShard(self._store, fence, self._membership, self._lease_seconds, now)

    def _follow_up(self, turns: Sequence[tuple[MonitorShard, ShardTurn]], now: float) -> list[Outgoing]:
        for shard, _ in turns:
            for judgement, definition in shard.judgements:
                measures: list[Measure] = [
                    ("sla_violations", violation.count, (violation.violation_type,))
                    for violation in judgement.new_violations
                ]
                measures += [("sla_warnings", 1, (cause,)) for cause in judgement.warning_causes]
                measures += [
                    ("sla_blocked_violations", violation.count, (violation.root_cause,))
                    for violation in judgement.new_violations
                    if violation.root_cause
                ]
                measures += [("incidents", 1, ("deadlines", change)) for change in judgement.incident_changes]
                if definition is not None:
                    self._metrics.record(split_key(judgement.record.key)[0], definition.backend, measures)
        return []
