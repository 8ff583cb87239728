"""Keeps one shard's busy schedules and open runs in memory, and loads the rest when they are needed.

It is changed just before the commit. A commit that fails or is refused discards it with the shard.
"""

from collections import OrderedDict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from itertools import islice

from ...messages.definition import Definition
from ...messages.internal import Due
from ...rules.runs import lookups
from ...rules.runs.dispatch import payload_bytes
from ...rules.runs.effects import Input, Prefetched, Transition, TransitionContext
from ...rules.runs.model import Run, Schedule, absent_schedule
from ...rules.runs.prepared import Prepared, prepare
from ...store.shard.schedules import Size
from ...store.store import Store
from ..runtime.timer_queue import TimerQueue
from . import timing
from .buffer_tail import needs_tail, without_tail
from .bulk_work import MAX_LIGHT_ROWS, ROW_BYTES
from .repair_reads import RepairReads

# For a whole node. A schedule counts once, and once more for each waiting start and each kilobyte.
_MAX_SCHEDULES = 120_000
_MAX_OTHER_RUNS = 60_000
_MAX_PREPARED = 24_000
# For a shard.
_PREPARED_A_TURN = 50
# For a shard: past definitions with steps, which open runs have frozen and which cost much to read.
_MAX_PAST_GRAPHS = 64


class ShardCache:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._max_schedules = _MAX_SCHEDULES // store.shard_count
        self._max_runs = _MAX_OTHER_RUNS // store.shard_count
        self._max_prepared = _MAX_PREPARED // store.shard_count
        # Each stays until its schedule's next transition, which is that of its due time at the latest.
        self.prepared: dict[str, Prepared] = {}
        self.to_prepare: TimerQueue[Due] = TimerQueue()
        self.schedules: OrderedDict[str, Schedule] = OrderedDict()
        self._runs: OrderedDict[str, Run] = OrderedDict()
        self._extra_rows: dict[str, int] = {}
        self._past_graphs: OrderedDict[tuple[str, int], Definition] = OrderedDict()

    def warm(self, due_times: Sequence[Due], now: float) -> None:
        """Loads schedules ahead of these times, as far as there is room, and plans to prepare them."""
        absent = [due.key for due in due_times if due.key not in self.schedules]
        self.load_small(absent[: max(0, self._room())])
        for due in due_times:
            if (time := due.time - timing.PREPARE_SECONDS) >= now:
                self.to_prepare.add(time, due)

    def prepare(self, context: TransitionContext) -> None:
        """Makes some of the transitions that will soon be due, as far as there is room."""
        for due in islice(self.to_prepare.take(context.now), _PREPARED_A_TURN):
            if due.time <= context.now or len(self.prepared) >= self._max_prepared:
                continue
            if schedule := self.schedules.get(due.key):
                with suppress(Exception):  # it fails again at its instant, and is set aside then
                    if prepared := prepare(schedule, due, context):
                        self.prepared[due.key] = prepared

    def load_small(self, keys: Collection[str]) -> dict[str, Size]:
        """Loads the schedules that cost little to load. Returns the sizes of the others."""
        absent = [key for key in keys if key not in self.schedules]
        small, large = self._store.schedules.load_small(absent, MAX_LIGHT_ROWS)
        for key in absent:
            if key not in large:
                self._add(small.get(key) or absent_schedule(key))
        return large

    def take(
        self, inputs: Mapping[str, Sequence[Input]], now: float
    ) -> tuple[dict[str, Schedule], Prefetched]:
        """Returns all that these schedules' transitions will read. They leave the cache until `keep`."""
        store, schedules, pool_waiters = self._store, {}, {}
        unslotted: dict[str, list[str]] = {}
        for key, items in inputs.items():
            self._extra_rows.pop(key, None)
            schedule = self.schedules.pop(key, None)
            if schedule is None or (schedule.tail and needs_tail(schedule, items)):
                schedule = store.schedules.load([key]).get(key) or absent_schedule(key)
            schedules[key] = schedule
            if schedule.record.pool_waiters is not None and lookups.needs_pool_waiters(schedule, items):
                pool_waiters[key] = store.pools.waiters_of_schedule(key)
            if (count := schedule.record.unslotted) and lookups.needs_unslotted_runs(items):
                unslotted[key] = [run.run_id for run in store.ledger.other_runs(key, count)]

        named = lookups.named_by(inputs, schedules)
        for key, run_ids in (*pool_waiters.items(), *unslotted.items()):
            named.runs.extend((key, each) for each in run_ids if each not in schedules[key].active_runs)
        runs = self._read_runs({run_id for _, run_id in named.runs})
        other_runs_of: dict[str, dict[str, Run]] = {}
        for key, run_id in named.runs:
            if run_id in runs:
                other_runs_of.setdefault(key, {})[run_id] = runs[run_id]

        revisions = []
        blocked: dict[str, list[Run]] = {}
        for key, schedule in schedules.items():
            its_runs = (
                other_runs_of[key] | schedule.active_runs if key in other_runs_of else schedule.active_runs
            )
            if its_runs and lookups.has_a_past(schedule, its_runs.values()):
                revisions += [(key, each) for each in lookups.earlier_revisions(schedule, its_runs.values())]
                for run, since in lookups.late_completions(schedule, inputs[key], its_runs):
                    dropped = store.ledger.dropped_behind(key, run, since)
                    blocked.setdefault(run.run_id, []).extend(dropped)
        replies = store.schedules.replies(named.requests, now)
        return schedules, Prefetched(
            runs,
            blocked,
            self._past_definitions(revisions),
            replies,
            self._read_runs,
            pool_waiters=pool_waiters,
            unslotted=unslotted,
            repairs=RepairReads(store),
        )

    def keep(self, transition: Transition, soon: float) -> None:
        """Keeps what a transition has left, unless the schedule has nothing to do before `soon`."""
        schedule, runs = transition.schedule, self._runs
        record = schedule.record
        if record.active_count or record.unslotted or (record.next_time or soon) < soon:
            self._add(without_tail(schedule) if record.active_count > 1 else schedule)
        for run_id, run in transition.runs.items():
            if runs:
                runs.pop(run_id, None)
            if run.close_time is None and run_id not in schedule.active_runs and _run_bytes(run) < ROW_BYTES:
                runs[run_id] = run

    def trim(self) -> None:
        excess = -self._room()
        while excess > 0:
            excess -= 1 + self._extra_rows.pop(self.schedules.popitem(last=False)[0], 0)
        while len(self._runs) > self._max_runs:
            self._runs.popitem(last=False)

    def _read_runs(self, run_ids: Collection[str]) -> dict[str, Run]:
        runs = {run_id: run for run_id in run_ids if (run := self._runs.get(run_id))}
        return runs | self._store.ledger.load([run_id for run_id in run_ids if run_id not in runs])

    def _past_definitions(self, revisions: Sequence[tuple[str, int]]) -> dict[tuple[str, int], Definition]:
        graphs = self._past_graphs
        found = {revision: graphs.pop(revision) for revision in revisions if revision in graphs}
        found |= self._store.schedules.definitions(each for each in revisions if each not in found)
        graphs.update((revision, definition) for revision, definition in found.items() if definition.steps)
        while len(graphs) > _MAX_PAST_GRAPHS:
            graphs.popitem(last=False)
        return found

    def _add(self, schedule: Schedule) -> None:
        key, active_runs = schedule.record.key, schedule.active_runs
        self.schedules[key] = schedule
        size = payload_bytes(schedule.definition, schedule.record) + len(schedule.definition.source or b"")
        for run in active_runs.values():
            size += _run_bytes(run)
        if size >= ROW_BYTES or len(active_runs) > 1:
            self._extra_rows[key] = size // ROW_BYTES + max(0, len(active_runs) - 1)

    def _room(self) -> int:
        return self._max_schedules - len(self.schedules) - sum(self._extra_rows.values())


def _run_bytes(run: Run) -> int:
    return len(run.input or b"") + len(run.current_try.progress or b"")
