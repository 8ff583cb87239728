"""Repairs a store after a restore, for `dueline recover`, and a shard after the clock has jumped back."""

import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import structlog

from ..messages.errors import Refusal
from ..messages.instants import LATEST_INSTANT, format_instant
from ..messages.names import shard_of
from ..rules.cluster.clock_history import without_shard
from ..rules.history import DUELINE, HistoryRecord
from ..rules.runs import lookups
from ..rules.runs.effects import Prefetched
from ..rules.runs.model import Run, Schedule
from ..rules.runs.recovery import Recovered, is_in_the_future, recover, rewind
from ..rules.sla.deadline_ranges import furthest_judged
from ..rules.sla.model import DeadlineRecord
from ..store.database import StoreError
from ..store.shard.writes import Fence, ShardWrite
from ..store.store import Store

log = structlog.get_logger()

NODE_NAME = "recover"
_LEASE_SECONDS = 60.0
SCHEDULES_A_COMMIT = 500
# Nodes of the history that was lost may hold fences higher than any that the backup knows.
_RANGE_ID_JUMP = 1_000_000


class Summary(NamedTuple):
    schedules: int = 0
    due_times_in_gap: int = 0
    runs_closed: int = 0
    backfills_dropped: int = 0
    cursors_reset: int = 0


def recover_store(
    store: Store, from_time: float, now: float | None = None, *, cursors_only: bool = False
) -> Summary:
    """Recovers every schedule. It holds all shards meanwhile, so nodes wait for it. It is safe to repeat."""
    now = time.time() if now is None else now
    if from_time > now:
        raise Refusal(f"--from: {format_instant(from_time)} is in the future")
    store.leases.end_all()
    store.leases.renew(NODE_NAME, _LEASE_SECONDS)
    try:
        fences = [
            store.take_shard(shard, NODE_NAME, raise_by=_RANGE_ID_JUMP) for shard in range(store.shard_count)
        ]
        summary, after = Summary(), ""
        while keys := store.schedules.keys_after(after, SCHEDULES_A_COMMIT):
            writes = [ShardWrite(fence, now) for fence in fences]
            schedules = store.schedules.load(keys)
            ahead = _keys_in_the_future(store, schedules, now)
            for key, schedule in schedules.items():
                is_reset = key in ahead
                is_restored = not cursors_only and schedule.record.status != "deleted"
                if not is_restored and not is_reset:
                    continue
                write = writes[shard_of(key, store.shard_count)]
                done = _add_recovery(store, write, schedule, from_time, now, is_reset=is_reset)
                counts = 1, done.gap_count, done.closed_count, done.backfill_count, is_reset
                summary = Summary(*(total + count for total, count in zip(summary, counts, strict=True)))
            if store.commit(writes):
                raise StoreError("a node took a shard during the recovery; stop the nodes and run it again")
            store.leases.renew(NODE_NAME, _LEASE_SECONDS)
            after = keys[-1]
        return summary
    finally:
        store.leases.leave(NODE_NAME)


def repair_shards(store: Store, fences: Sequence[Fence], keep_lease: Callable[[], None]) -> None:
    """Repairs those of a node's new shards that the clock's history names, before the node serves them.

    It is safe to interrupt and to repeat.
    """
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
        write = ShardWrite(fence, now)
        schedules = store.schedules.load(keys[first : first + SCHEDULES_A_COMMIT])
        ahead = _keys_in_the_future(store, schedules, now) if resets else set()
        for key, schedule in schedules.items():
            if key in ahead:
                _add_recovery(store, write, schedule, now, now, is_reset=True)
                reset_count += 1
            elif (
                (others := _other_runs(store, schedule)) or schedule.active_runs or schedule.record.backfills
            ):
                write.add_transition(rewind(schedule, others, _prefetch(store, schedule, others), now))
        if store.commit([write]):
            return
        keep_lease()
    store.leases.clocks.change_history(lambda history: history and without_shard(history, fence.shard))
    if reset_count:
        log.warning("cursors_reset", shard=fence.shard, schedules=reset_count)


def _keys_in_the_future(store: Store, schedules: dict[str, Schedule], now: float) -> set[str]:
    """Returns the schedules whose cursor, revision or judged deadlines are in the future."""
    times = [(key, schedule.record.cursor) for key, schedule in schedules.items()]
    times += [(record.key, _judged_through(store, record)) for record in store.deadlines.records(schedules)]
    latest = store.schedules.revisions_after(
        (key, each.record.revision - 1) for key, each in schedules.items()
    )
    times += [(key, revision.after) for key, revisions in latest.items() for revision in revisions]
    return {key for key, nominal_time in times if is_in_the_future(nominal_time, now)}


def _judged_through(store: Store, record: DeadlineRecord) -> int:
    """Returns the last nominal time that was judged. Of a finished range, only its violations are left."""
    newest = store.inspection.violations_back_from(record.key, LATEST_INSTANT, 1)
    return max([furthest_judged(record), *(each.last_nominal_time or each.nominal_time for each in newest)])


def _add_recovery(
    store: Store, write: ShardWrite, schedule: Schedule, from_time: float, now: float, *, is_reset: bool
) -> Recovered:
    """Adds one schedule's recovery to a write. `is_reset` brings it back from the future."""
    key, others = schedule.record.key, _other_runs(store, schedule)
    if is_reset:
        others += [run for run in store.ledger.last_automatic_by(key, int(now)) if not run.is_open]
        if schedule.definition.remaining_actions is not None:
            others += store.ledger.closed_automatic_after(key, int(now))
    done = recover(schedule, others, _prefetch(store, schedule, others), from_time, now, is_reset=is_reset)
    write.add_transition(done.transition)
    details = {
        "from": format_instant(from_time),
        "skipped_times": done.gap_count,
        "closed_runs": done.closed_count,
    }
    write.add_history(key, HistoryRecord("recover", DUELINE, details=details))
    if is_reset:
        write.forget_after(key, int(now))  # what is recorded past it never really happened
    return done


def _other_runs(store: Store, schedule: Schedule) -> list[Run]:
    record = schedule.record
    return store.ledger.other_runs(record.key, record.unslotted) if record.unslotted else []


def _prefetch(store: Store, schedule: Schedule, others: list[Run]) -> Prefetched:
    revisions = [(schedule.record.key, revision) for revision in lookups.earlier_revisions(schedule, others)]
    runs = {run.run_id: run for run in others}
    return Prefetched(runs, definitions=store.schedules.definitions(revisions), read_runs=store.ledger.load)
