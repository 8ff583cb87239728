"""The state that an invoker keeps of one shard, and the loading of the rest.

It is changed just before the commit. A commit that fails or is refused discards it with the shard.
"""

from collections import OrderedDict
from collections.abc import Mapping, Sequence

from ..rules import lookups
from ..rules.model import Run, Schedule, absent_schedule
from ..rules.transition import Input, Known, Transition
from ..store.store import Store

# For a whole node.
_MAX_SCHEDULES = 120_000
_MAX_RUNS_BESIDE_LINES = 60_000


class ShardCache:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._max_schedules = _MAX_SCHEDULES // store.shard_count
        self._max_runs = _MAX_RUNS_BESIDE_LINES // store.shard_count
        self._schedules: OrderedDict[str, Schedule] = OrderedDict()
        self._runs: OrderedDict[str, Run] = OrderedDict()

    def warm(self, keys: Sequence[str]) -> None:
        """Loads schedules ahead of their step, as far as there is room."""
        room = self._max_schedules - len(self._schedules)
        absent = [key for key in keys if key not in self._schedules]
        self._schedules.update(self._store.schedules.load(absent[:room]))

    def take(self, inputs: Mapping[str, Sequence[Input]], now: float) -> tuple[dict[str, Schedule], Known]:
        """All that the steps of these schedules will read. They leave the cache until `keep`."""
        store, cached = self._store, self._schedules
        schedules = store.schedules.load([key for key in inputs if key not in cached])
        for key in inputs:
            if key not in schedules:
                schedules[key] = cached.pop(key) if key in cached else absent_schedule(key)

        named = lookups.named_by(inputs, schedules)
        runs = {run_id: run for _, run_id in named.runs if (run := self._runs.get(run_id))}
        runs |= store.ledger.load({run_id for _, run_id in named.runs if run_id not in runs})
        beside_lines: dict[str, dict[str, Run]] = {}
        for key, run_id in named.runs:
            if run_id in runs:
                beside_lines.setdefault(key, {})[run_id] = runs[run_id]

        revisions = []
        blocked: dict[str, list[Run]] = {}
        for key, schedule in schedules.items():
            its_runs = beside_lines[key] | schedule.line if key in beside_lines else schedule.line
            if its_runs and lookups.has_a_past(schedule, its_runs.values()):
                revisions += [(key, each) for each in lookups.earlier_revisions(schedule, its_runs.values())]
                for run, close_time in lookups.late_completions(inputs[key], its_runs):
                    dropped = store.ledger.dropped_behind(key, run, close_time)
                    blocked.setdefault(run.run_id, []).extend(dropped)
        replies = store.schedules.replies(named.requests, now)
        return schedules, Known(runs, blocked, store.schedules.definitions(revisions), replies)

    def keep(self, transition: Transition, soon: float) -> None:
        """A schedule with nothing to do before `soon` is let go."""
        schedule, runs = transition.schedule, self._runs
        record = schedule.record
        if record.line_size or record.unslotted or (record.next_time or soon) < soon:
            self._schedules[record.key] = schedule
        for run_id, run in transition.runs.items():
            if runs:
                runs.pop(run_id, None)
            if run.close_time is None and run_id not in schedule.line:
                runs[run_id] = run

    def trim(self) -> None:
        while len(self._schedules) > self._max_schedules:
            self._schedules.popitem(last=False)
        while len(self._runs) > self._max_runs:
            self._runs.popitem(last=False)
