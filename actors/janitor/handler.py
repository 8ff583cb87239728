"""The janitor prunes what is past its retention, in small fenced steps. It touches nothing that is open."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from ...messages.instants import to_datetime
from ...messages.internal import Retire
from ...rules.cluster.clock_history import pruning_time
from ...rules.runs.retirement import IDLE_SECONDS
from ...rules.sla.deadline_ranges import judged_until
from ...store.shard.retention import OldRun, Prunable
from ...store.shard.schedules import REQUEST_MEMORY_SECONDS
from ...store.shard.writes import Fence, ShardWrite
from ...store.store import Store
from ..metrics import Metrics
from ..runtime import envelopes
from ..runtime.handler import Arrival, Deposed, Effect, Send, ShardGained, ShardLost
from .revision_pruner import RevisionPruner

_ROUND_SECONDS = 60.0
_STEP_SECONDS = 0.05
_ROWS_A_STEP = 1_000


class RetentionPolicy(NamedTuple):
    ledger_seconds: float = 30 * 86_400.0
    violation_seconds: float = 400 * 86_400.0


class Janitor:
    def __init__(self, store: Store, policy: RetentionPolicy, metrics: Metrics) -> None:
        self._store = store
        self._policy = policy
        self._metrics = metrics
        self._revisions = RevisionPruner(store, _ROWS_A_STEP)
        self._fences: dict[int, Fence] = {}
        self._step_time = math.inf
        # What is left of this round.
        self._shards_to_do: list[int] = []
        self._position: OldRun | None = None

    def wake_time(self) -> float:
        return self._step_time if self._fences else math.inf

    def take_turn(self, arrivals: Sequence[Arrival], now: float) -> list[Effect]:
        for arrival in arrivals:
            if isinstance(arrival, ShardGained):
                self._fences[arrival.fence.shard] = arrival.fence
                self._step_time = min(self._step_time, now + _ROUND_SECONDS)
                self._shards_to_do = list(self._fences)
            elif isinstance(arrival, ShardLost):
                self._fences.pop(arrival.shard, None)
                if not self._fences:
                    self._survey(now)
        if self.wake_time() > now:
            return []

        writes = {shard: ShardWrite(fence, now) for shard, fence in self._fences.items()}
        effects: list[Effect] = []
        self._step_time = now + _STEP_SECONDS
        trusted_time = pruning_time(self._store.leases.clocks.history(), now)
        if self._shards_to_do:
            effects += self._prune_shard(writes, trusted_time)
        elif not self._prune_ledger(writes, trusted_time):
            self._shards_to_do, self._step_time = list(self._fences), now + _ROUND_SECONDS
            # `why` explains runs and violations by their eras, so those outlast both.
            self._revisions.prune(writes, trusted_time - max(self._policy))
            self._survey(now)
        if needed := [write for write in writes.values() if write.size]:
            stale = self._store.commit(needed)
            self._metrics.pruned_rows.inc(sum(write.size for write in needed if write.fence not in stale))
            self._metrics.fence_rejections.inc(len(stale))
            for fence in stale:
                del self._fences[fence.shard]
                effects.append(Deposed(fence))
        return effects

    def _survey(self, now: float) -> None:
        """Sets the gauges that cost too much to keep current. A node without shards has nothing to report."""
        cursor = self._store.schedules.furthest_cursor() if self._fences else None
        self._metrics.cursor_ahead.set(max(0.0, (cursor or now) - now))
        sent_times = (self._store.ledger.oldest_running_time(shard) or now for shard in self._fences)
        self._metrics.oldest_running_age.set(max(0.0, now - min(sent_times, default=now)))

    def _prune_shard(self, writes: dict[int, ShardWrite], now: float) -> list[Effect]:
        store, shard = self._store, self._shards_to_do.pop()
        if shard not in writes:
            return []
        violations_before = max(0.0, now - self._policy.violation_seconds)
        bounds: dict[Prunable, float | str] = {
            "violation": violations_before,
            "tally": to_datetime(violations_before).date().isoformat(),
            "reply": now - REQUEST_MEMORY_SECONDS,
        }
        old = {
            kind: store.retention.older_than(kind, shard, bound, _ROWS_A_STEP)
            for kind, bound in bounds.items()
        }
        for kind, rows in old.items():
            writes[shard].remove(kind, rows)
        if any(len(rows) == _ROWS_A_STEP for rows in old.values()):
            self._shards_to_do.insert(0, shard)
            return []
        idle = store.retention.idle_schedules(shard, now - IDLE_SECONDS, _ROWS_A_STEP)
        awaiting_deadlines = {record.key for record in store.deadlines.records(idle) if record.ranges}
        retire = [Retire(key) for key in idle if key not in awaiting_deadlines]
        return [Send(list(envelopes.to_invoker(shard, retire)))] if retire else []

    def _prune_ledger(self, writes: dict[int, ShardWrite], now: float) -> bool:
        """Says whether there is more to look at."""
        before = now - self._policy.ledger_seconds
        rows = self._store.retention.runs_due_before(before, self._position, _ROWS_A_STEP)
        self._position = rows[-1] if len(rows) == _ROWS_A_STEP else None
        old = [
            row
            for row in rows
            if row.shard in writes and row.close_time is not None and row.close_time < before
        ]
        # A run is the evidence for its deadlines, so it stays until they have been judged.
        judged = {r.key: judged_until(r) for r in self._store.deadlines.records({row.key for row in old})}
        for row in old:
            if row.nominal_time <= judged.get(row.key, math.inf):
                writes[row.shard].remove("run", [row[:3]])
        return self._position is not None
