"""The janitor prunes what is past its retention, in small fenced batches. It removes nothing that is open."""

import math
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

from ..messages.internal import Retire
from ..messages.names import RunKey, shard_of
from ..rules.cluster.clock_history import pruning_time
from ..rules.runs.retention import IDLE_SECONDS, can_begin_history, oldest_revision_in_use
from ..rules.sla.deadline_ranges import judged_until
from ..store.shard.retention import OldRun, StoredRevision
from ..store.shard.schedules import REQUEST_MEMORY_SECONDS
from ..store.shard.writes import Fence, ShardWrite
from ..store.store import Store
from .metrics import Metrics
from .runtime import envelopes
from .runtime.handler import Arrival, Deposed, Effect, Send, ShardGained, ShardLost
from .trouble_notes import TroubleNotes
from .upstream_retention import UpstreamRetention

_ROUND_SECONDS = 60.0
_BATCH_GAP_SECONDS = 0.05
_ROWS_A_BATCH = 1_000


class RetentionPolicy(NamedTuple):
    ledger_seconds: float = 30 * 86_400.0
    violation_seconds: float = 400 * 86_400.0
    history_seconds: float = 400 * 86_400.0


class Janitor:
    def __init__(self, store: Store, policy: RetentionPolicy, metrics: Metrics) -> None:
        self._store = store
        self._policy = policy
        self._metrics = metrics
        self._notes = TroubleNotes(store)
        self._fences: dict[int, Fence] = {}
        self._batch_time = math.inf
        # What is left of this round.
        self._shards_to_do: list[int] = []
        self._position: OldRun | None = None
        self._revisions_position: StoredRevision | None = None
        self._is_reviewing = True
        self._upstreams = UpstreamRetention(store, policy.ledger_seconds)

    def wake_time(self) -> float:
        return self._batch_time if self._fences else math.inf

    def take_turn(self, arrivals: Sequence[Arrival], now: float) -> list[Effect]:
        for arrival in arrivals:
            if isinstance(arrival, ShardGained):
                self._fences[arrival.fence.shard] = arrival.fence
                self._batch_time = min(self._batch_time, now + _ROUND_SECONDS)
                self._shards_to_do = list(self._fences)
            elif isinstance(arrival, ShardLost):
                self._fences.pop(arrival.shard, None)
                if not self._fences:
                    self._set_gauges(now)
        if self.wake_time() > now:
            return []

        writes = {shard: ShardWrite(fence, now) for shard, fence in self._fences.items()}
        effects: list[Effect] = []
        self._batch_time = now + _BATCH_GAP_SECONDS
        # The survey goes first, since it needs the runs that pruning removes.
        is_surveying = self._notes.survey(writes, now)
        if not is_surveying and self._is_reviewing:
            self._is_reviewing = self._notes.review(writes, now)
        noted = {write.fence: write.size for write in writes.values()}
        if not (is_surveying or self._is_reviewing):
            effects += self._prune(writes, now)
        if needed := [write for write in writes.values() if write.size]:
            stale = self._store.commit(needed)
            self._metrics.pruned_rows.inc(
                sum(write.size - noted[write.fence] for write in needed if write.fence not in stale)
            )
            self._metrics.fence_rejections.inc(len(stale))
            for fence in stale:
                del self._fences[fence.shard]
                effects.append(Deposed(fence))
        return effects

    def _prune(self, writes: dict[int, ShardWrite], now: float) -> list[Effect]:
        """Removes the round's next batch, and ends the round if that was its last."""
        trusted_time = pruning_time(self._store.leases.clocks.history(), now)
        if self._shards_to_do:
            return self._prune_shard(writes, trusted_time)
        if not self._prune_ledger(writes, trusted_time):
            self._shards_to_do, self._batch_time = list(self._fences), now + _ROUND_SECONDS
            self._is_reviewing = True
            self._upstreams = UpstreamRetention(self._store, self._policy.ledger_seconds)
            # `why` explains runs and violations by their revisions, so those outlast both.
            kept_seconds = max(self._policy.ledger_seconds, self._policy.violation_seconds)
            self._prune_revisions(writes, trusted_time - kept_seconds)
            self._set_gauges(now)
        return []

    def _set_gauges(self, now: float) -> None:
        """Sets the gauges that cost too much to keep current. A node without shards has nothing to report."""
        cursor = self._store.schedules.furthest_cursor() if self._fences else None
        self._metrics.cursor_ahead.set(max(0.0, (cursor or now) - now))
        sent_times = (self._store.ledger.oldest_sent_time(shard, "running") or now for shard in self._fences)
        self._metrics.oldest_running_age.set(max(0.0, now - min(sent_times, default=now)))

    def _prune_shard(self, writes: dict[int, ShardWrite], now: float) -> list[Effect]:
        """Removes a batch of one shard's old rows outside the ledger, then retires idle schedules."""
        store, shard = self._store, self._shards_to_do.pop()
        if shard not in writes:
            return []
        violations_before = max(0.0, now - self._policy.violation_seconds)
        limits = violations_before, now - REQUEST_MEMORY_SECONDS, now - self._policy.history_seconds
        old = store.retention.expired(shard, *limits, _ROWS_A_BATCH)
        writes[shard].remove_expired(old)
        if any(len(rows) == _ROWS_A_BATCH for rows in old):
            self._shards_to_do.insert(0, shard)
            return []
        idle = store.retention.idle_schedules(shard, now - IDLE_SECONDS, _ROWS_A_BATCH)
        awaiting_deadlines = {record.key for record in store.deadlines.records(idle) if record.ranges}
        # A dependant may need a finished schedule's last success for ever.
        kept = awaiting_deadlines | store.upstreams.dependants(idle).keys()
        retire = [Retire(key) for key in idle if key not in kept]
        return [Send(list(envelopes.to_invoker(shard, retire)))] if retire else []

    def _prune_ledger(self, writes: dict[int, ShardWrite], now: float) -> bool:
        """Removes the old runs on one page of the ledger, and says whether more pages are left."""
        before = now - self._policy.ledger_seconds
        rows = self._store.retention.runs_due_before(before, self._position, _ROWS_A_BATCH)
        # Steps count towards the batch, since they go with their run.
        sizes = list(accumulate(1 + row.step_count for row in rows))
        last = bisect_left(sizes, _ROWS_A_BATCH)
        rows, self._position = rows[: last + 1], rows[last] if last < len(rows) else None
        old = [
            row
            for row in rows
            if row.shard in writes and row.close_time is not None and row.close_time < before
        ]
        # A run is the evidence for its deadlines, so it stays until they have been judged.
        judged = {r.key: judged_until(r) for r in self._store.deadlines.records({row.key for row in old})}
        needed = self._upstreams.needed_from({row.key for row in old}, now)
        for row in old:
            is_needed = row.nominal_time >= needed.get(row.key, math.inf)
            if row.nominal_time <= judged.get(row.key, math.inf) and not is_needed:
                run = RunKey(row.key, row.nominal_time, row.suffix)
                writes[row.shard].remove_run(run)
                if row.step_count:
                    writes[row.shard].remove_steps(run)
        return self._position is not None

    def _prune_revisions(self, writes: Mapping[int, ShardWrite], before: float) -> None:
        """Removes the old revisions on one page. Only a history's beginning goes, so it has no gap."""
        store = self._store
        page = store.retention.revisions_from(self._revisions_position, _ROWS_A_BATCH)
        self._revisions_position = page[-1] if len(page) == _ROWS_A_BATCH else None
        by_shard: dict[int, list[StoredRevision]] = {}
        for row in page:
            if row.revision.number > row.first_revision and can_begin_history(row.revision, before):
                by_shard.setdefault(shard_of(row.key, store.shard_count), []).append(row)
        for shard in by_shard.keys() & writes.keys():
            self._prune_up_to(by_shard[shard], writes[shard])

    def _prune_up_to(self, beginnings: list[StoredRevision], write: ShardWrite) -> None:
        store, keys = self._store, {row.key for row in beginnings}
        with store.snapshot():
            dirty_marks = store.deadlines.dirty_marks(write.fence.shard, _ROWS_A_BATCH)
            if len(dirty_marks) == _ROWS_A_BATCH:
                return
            # A revision that the monitor has not yet read may have deadlines.
            keys -= {mark.key for mark in dirty_marks if mark.nominal_time is None}
            ranges = {record.key: record.ranges for record in store.deadlines.records(keys)}
            in_use = {}
            for key, schedule in store.schedules.load(keys).items():
                others = store.ledger.other_runs(key, schedule.record.unslotted)
                in_use[key] = oldest_revision_in_use(schedule, others, ranges.get(key, ()))
        latest = {row.key: row for row in beginnings if row.revision.number <= in_use.get(row.key, 0)}
        for key, first_revision, revision in latest.values():
            write.remove_revisions(key, range(first_revision, revision.number))
