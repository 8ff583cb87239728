"""Repairs a shard after the clock has jumped back. Its new owner does that before it serves the shard."""

from collections.abc import Callable, Sequence

import structlog

from ..rules.cluster.clock_history import without_shard
from ..rules.runs.recovery import is_in_the_future
from ..rules.sla.deadline_ranges import furthest_judged
from ..store.shard.writes import Fence, ShardWrite
from ..store.store import Store
from .recovery import SCHEDULES_A_COMMIT, add_recovery, add_rewind

log = structlog.get_logger()


def repair_shards(store: Store, fences: Sequence[Fence], keep_lease: Callable[[], None]) -> None:
    """Repairs the shards that the clock's history names. It is safe to interrupt and to repeat."""
    history = store.leases.clocks.history() if fences else None
    for fence in fences:
        if history and fence.shard in history.shards_to_rewind:
            _repair(store, fence, fence.shard in history.shards_to_reset, history.time, keep_lease)


def _repair(
    store: Store, fence: Fence, resets: bool, recorded_time: float, keep_lease: Callable[[], None]
) -> None:
    now = max(recorded_time, store.leases.clock())
    keys, reset_count = store.leases.clocks.keys_to_repair(fence.shard, now), 0
    for first in range(0, len(keys), SCHEDULES_A_COMMIT):
        page, write = keys[first : first + SCHEDULES_A_COMMIT], ShardWrite(fence, now)
        judged = {record.key: furthest_judged(record) for record in store.deadlines.records(page)}
        for key, schedule in store.schedules.load(page).items():
            if resets and is_in_the_future(max(schedule.record.cursor, judged.get(key, 0)), now):
                add_recovery(store, write, schedule, now, now, is_reset=True)
                reset_count += 1
            else:
                add_rewind(store, write, schedule, now)
        if store.commit([write]):
            return
        keep_lease()
    store.leases.clocks.change_history(lambda history: history and without_shard(history, fence.shard))
    if reset_count:
        log.warning("cursors_reset", shard=fence.shard, schedules=reset_count)
