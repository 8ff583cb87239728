"""Carries out `dueline recover` on a store that was restored from a backup."""

import time
from typing import NamedTuple

from ..messages.errors import Refusal
from ..messages.instants import format_instant
from ..messages.names import shard_of
from ..rules.runs import lookups
from ..rules.runs.effects import Prefetched
from ..rules.runs.model import Run, Schedule
from ..rules.runs.recovery import Recovered, is_in_the_future, recover, rewind
from ..rules.sla.deadline_ranges import furthest_judged
from ..store.database import StoreError
from ..store.shard.writes import ShardWrite
from ..store.store import Store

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
            judged = {record.key: furthest_judged(record) for record in store.deadlines.records(keys)}
            for key, schedule in store.schedules.load(keys).items():
                is_restored = not cursors_only and schedule.record.status != "deleted"
                is_reset = is_in_the_future(max(schedule.record.cursor, judged.get(key, 0)), now)
                if not is_restored and not is_reset:
                    continue
                write = writes[shard_of(key, store.shard_count)]
                done = add_recovery(store, write, schedule, from_time, now, is_reset=is_reset)
                was_reset = done.forget_after is not None
                counts = 1, done.gap_count, done.closed_count, done.backfill_count, was_reset
                summary = Summary(*(total + count for total, count in zip(summary, counts, strict=True)))
            if store.commit(writes):
                raise StoreError("a node took a shard during the recovery; stop the nodes and run it again")
            store.leases.renew(NODE_NAME, _LEASE_SECONDS)
            after = keys[-1]
        return summary
    finally:
        store.leases.leave(NODE_NAME)


def add_recovery(
    store: Store, write: ShardWrite, schedule: Schedule, from_time: float, now: float, *, is_reset: bool
) -> Recovered:
    """Adds one schedule's recovery to a write. `is_reset` brings it back from the future."""
    key, others = schedule.record.key, _other_runs(store, schedule)
    if is_reset:
        others += [run for run in store.ledger.last_automatic_by(key, int(now)) if not run.is_open]
        if schedule.definition.remaining_actions is not None:
            others += store.ledger.closed_automatic_after(key, int(now))
    done = recover(schedule, others, _known(store, schedule, others), from_time, now, is_reset=is_reset)
    write.add_transition(done.transition)
    if done.forget_after is not None:
        write.forget_after(key, done.forget_after)
    return done


def add_rewind(store: Store, write: ShardWrite, schedule: Schedule, now: float) -> None:
    """Adds to a write what starts the timers of one schedule's open runs again."""
    others = _other_runs(store, schedule)
    if others or schedule.active_runs:
        write.add_transition(rewind(schedule, others, _known(store, schedule, others), now))


def _other_runs(store: Store, schedule: Schedule) -> list[Run]:
    record = schedule.record
    return store.ledger.other_runs(record.key, record.unslotted) if record.unslotted else []


def _known(store: Store, schedule: Schedule, others: list[Run]) -> Prefetched:
    revisions = [(schedule.record.key, revision) for revision in lookups.earlier_revisions(schedule, others)]
    return Prefetched({run.run_id: run for run in others}, definitions=store.schedules.definitions(revisions))
