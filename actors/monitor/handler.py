"""The SLA monitor judges deadlines from the store, on timers of its own. Messages only wake it."""

from collections.abc import Sequence

from ...broker.transport import Outgoing
from ...messages.names import split_key
from ...rules.runs.effects import Measure
from ...store.shard.writes import Fence
from ...store.store import Store
from ..metrics import Metrics
from ..runtime.membership import Membership
from ..runtime.sharded_writer import ShardedWriter, ShardTurn
from .shard import MonitorShard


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
                if definition is not None:
                    self._metrics.record(split_key(judgement.record.key)[0], definition.backend, measures)
        return []
