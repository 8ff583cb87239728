"""Takes and frees shards so that this node has its share. It blocks on the store, and keeps no timers."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from ..rules.cluster.balancing import plan_shards
from ..store.shard.writes import Fence
from ..store.store import Store
from .recovery import repair_shards

# How often to look. It bounds how long a free shard waits for its next owner.
TICK_SECONDS = 0.2
_RENEWALS_A_LEASE = 5


class Moves(NamedTuple):
    lost: list[int]
    gained: list[Fence]
    # To be handed over, and then released.
    surplus: list[Fence]


class ShardBalancer:
    def __init__(self, store: Store, node_name: str, lease_seconds: float) -> None:
        self._store = store
        self._leases = store.leases
        self._name = node_name
        self._lease_seconds = lease_seconds
        self.renewed_time = -math.inf

    def tick(self, held: Mapping[int, Fence], steady_time: float) -> Moves:
        """Renews the lease if that is due, and takes free shards. `steady_time` never jumps."""
        if self._is_renewal_due(steady_time):
            self._renew(steady_time)
        # Shards are read first: whoever owned one by then had its lease by then too.
        shards = self._leases.shards()
        serving_nodes = self._leases.serving_nodes()
        if self._name not in serving_nodes:
            # It has stood by, or the store's clock has jumped. What it took would be taken straight back.
            self._renew(steady_time)
        range_ids = {shard: fence.range_id for shard, fence in held.items()}
        plan = plan_shards(self._name, range_ids, shards, serving_nodes)
        gained = [fence for row in plan.take if (fence := self._leases.take(row, self._name))]
        self.release([Fence(row.shard, row.range_id) for row in plan.unclaimed])
        repair_shards(self._store, gained, lambda: self._renew(steady_time))
        return Moves(plan.lost, gained, [held[shard] for shard in plan.surplus])

    def stand_by(self, steady_time: float, clock_fault: str | None = None) -> None:
        """Frees the node's shards, and keeps it listed as live. The next `tick` takes its share again."""
        self._leases.stand_by(self._name, self._lease_seconds, clock_fault)
        self.renewed_time = steady_time

    def keep_standing_by(self, steady_time: float, clock_fault: str) -> None:
        """Takes the place of `tick` while the node's clock is in doubt."""
        if self._is_renewal_due(steady_time) or self._name not in self._leases.clock_faults():
            self.stand_by(steady_time, clock_fault)

    def release(self, fences: list[Fence]) -> None:
        for fence in fences:
            self._leases.release(fence)

    def leave(self) -> None:
        self.renewed_time = -math.inf
        self._leases.leave(self._name)

    def _is_renewal_due(self, steady_time: float) -> bool:
        return steady_time >= self.renewed_time + self._lease_seconds / _RENEWALS_A_LEASE

    def _renew(self, steady_time: float) -> None:
        self._leases.renew(self._name, self._lease_seconds)
        self.renewed_time = steady_time
