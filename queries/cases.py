"""Reads what the store knows about each schedule that `doctor` examines, within a budget."""

import math
from itertools import islice

from ..messages.amounts import counted
from ..messages.commands import ListSchedules
from ..messages.names import shard_of, split_key
from ..rules.runs.model import Run, Schedule
from ..store.store import Store
from .diagnosis.cases import LATE_SECONDS, Case
from .diagnosis.latencies import generate_latency

MAX_RUNS = 12_000
_MAX_BYTES = 128 * 1024 * 1024
# Read whatever their age: five skips in a row take an hourly schedule five hours.
_HISTORY_RUNS = 19
_MAX_RUNS_A_SCHEDULE = 4_000
_MAX_OPEN_RUNS = 20
_MAX_BLOCKERS = 20
_MAX_ERAS = 50
_MAX_VIOLATIONS = 100


class CaseReader:
    def __init__(self, store: Store, unowned: list[int], since: float, now: float) -> None:
        self._store = store
        self._unowned = unowned
        self._since = since
        self._now = now
        self._bytes = 0
        self._cut_short = 0
        self.notes: list[str] = []

    def read(self, keys: list[str]) -> list[Case]:
        limit = min(_MAX_RUNS_A_SCHEDULE, MAX_RUNS // max(1, len(keys)))
        cases = []
        for done, key in enumerate(keys):
            if self._bytes > _MAX_BYTES:
                left = counted(len(keys) - done, "schedule")
                self.notes.append(f"schedules: {left} left out, because the others' results are so large")
                break
            namespace, name = split_key(key)
            # A page, unlike a load, leaves out the buffer.
            found = self._store.schedules.page(ListSchedules(namespace=namespace, schedule=name), (), None, 1)
            cases += [self._case(schedule, limit) for schedule in found]
        if self._cut_short:
            self.notes.append(f"runs: only the newest {limit:,} of {counted(self._cut_short, 'schedule')}")
        return cases

    def _case(self, schedule: Schedule, limit: int) -> Case:
        store, record, key = self._store, schedule.record, schedule.record.key
        runs = self._newest_runs(key, limit)
        sent = list(store.ledger.load(filter(None, [record.holder])).values())
        sent += store.ledger.other_runs(key, _MAX_OPEN_RUNS) if record.unslotted else []
        known = {run.run_id: run for run in (*runs, *map(self._slim, sent))}
        holder = known.get(record.holder or "")
        if holder is not None and runs and holder.nominal_time < runs[0].nominal_time:
            # The starts that it has blocked have pushed the job's usual runs out of sight.
            before = islice(store.inspection.runs_back_from(key, holder.nominal_time - 1), _HISTORY_RUNS)
            known |= {run.run_id: self._slim(run) for run in before}
        blockers = dict.fromkeys(r.blocked_by for r in reversed(runs) if r.blocked_by not in known)
        found = store.ledger.load(islice(filter(None, blockers), _MAX_BLOCKERS))
        known |= {run_id: self._slim(run) for run_id, run in found.items()}

        is_overdue = record.next_time is not None and record.next_time < self._now
        is_late = is_overdue or any(generate_latency(run) >= LATE_SECONDS for run in runs)
        has_deadlines, second = record.deadlines_until is not None, math.floor(self._now)
        shard = shard_of(key, store.shard_count)
        return Case(
            now=self._now,
            since=self._since,
            record=record,
            definition=schedule.definition,
            runs=runs,
            known=known,
            revisions=store.inspection.revisions_before(key, second + 1, _MAX_ERAS)[::-1] if is_late else [],
            violations=store.inspection.violations_back_from(key, second, _MAX_VIOLATIONS)
            if has_deadlines
            else [],
            shard=shard,
            shard_is_owned=shard not in self._unowned,
        )

    def _newest_runs(self, key: str, limit: int) -> list[Run]:
        runs: list[Run] = []
        for run in self._store.inspection.runs_back_from(key, math.floor(self._now)):
            is_old = run.close_time is not None and run.close_time < self._since
            if len(runs) >= _HISTORY_RUNS and is_old:
                break
            if len(runs) == limit or self._bytes > _MAX_BYTES:
                self._cut_short += 1
                break
            runs.append(self._slim(run))
        return runs[::-1]

    def _slim(self, run: Run) -> Run:
        current = run.current_try
        self._bytes += sum(
            len(value or "") for value in (current.result, run.input, current.progress, current.error)
        )
        current.result = run.input = current.progress = None
        return run
