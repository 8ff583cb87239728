"""Works out which due times of which dependants a rerun with `downstream` reaches, and in what order."""

from collections.abc import Collection, Iterator, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import takewhile
from typing import NamedTuple

from ...messages.errors import Refusal
from ...messages.names import format_run_id, split_key
from ...messages.repairs import PlannedRun
from ..upstreams.periods import dependant_times
from .draft import Draft
from .due_time_status import deciding_run, status_of
from .model import Dependant, Run

MAX_CASCADE_TIMES = 1_000


class Plan(NamedTuple):
    """The dependants by level, each in a later one than its upstreams, and the runs that they will have."""

    levels: tuple[tuple[Dependant, ...], ...] = ()
    runs: Sequence[PlannedRun] = ()
    left_out: int = 0


def plan_cascade(draft: Draft, time: int, namespaces: Collection[str] | None) -> Plan:
    """Returns the plan for one of the schedule's due times. Raises Refusal if it is too large."""
    walk = _Walk(draft, namespaces)
    level = {draft.key: {time}}
    while level:
        level = walk.dependants_of(level)
    levels, runs = [], list[PlannedRun]()
    for keys in walk.levels():
        levels.append(tuple(walk.dependant(key) for key in keys))
        for each in levels[-1]:
            runs += (_planned(each, time, walk.reached[each.key][time]) for time in each.times)
    return Plan(tuple(levels), runs, walk.left_out)


def is_affected(runs: Sequence[Run]) -> bool:
    """Says whether a dependant's due time has used its upstreams, missed them, or is about to use them."""
    return status_of(runs) != "skipped" and any(
        not run.is_trigger and (run.is_open or run.attempt >= 1 or run.state == "missed") for run in runs
    )


def waiting_run(runs: Sequence[Run]) -> Run | None:
    """Returns the run that can stand for a rerun: it alone is open, decides its time, and has no slot yet."""
    run = deciding_run(runs)
    if run is None or not run.is_open or run.attempt >= 1 or run.waits_for_pool:
        return None
    return None if any(each.is_open and not each.is_trigger for each in runs if each is not run) else run


def _planned(dependant: Dependant, time: int, runs: Sequence[Run]) -> PlannedRun:
    if waiting := waiting_run(runs):
        return PlannedRun(run_id=waiting.run_id, rerun_of=waiting.rerun_of, is_waiting=True)
    earlier = deciding_run(runs)
    run_id = format_run_id(dependant.key, time, f"r{dependant.number}")
    return PlannedRun(run_id=run_id, rerun_of=earlier.run_id if earlier else None)


class _Walk:
    """Follows due times from upstreams to their dependants, and visits each once."""

    def __init__(self, draft: Draft, namespaces: Collection[str] | None) -> None:
        self._draft, self._source, self._namespaces = draft, draft.repair_source, namespaces
        self._seen: set[tuple[str, int]] = set()
        self._upstreams: dict[str, set[str]] = {draft.key: set()}
        self._manual_counts: dict[str, int] = {}
        self.reached: dict[str, dict[int, list[Run]]] = {}
        self.left_out = 0

    def dependants_of(self, times: dict[str, set[int]]) -> dict[str, set[int]]:
        """Returns the affected due times that need these, other than those that it has returned before."""
        now, dependants = self._draft.now, self._source.dependants(times)
        known = self._source.known({*dependants, *(key for keys in dependants.values() for key in keys)})
        found: dict[str, set[int]] = {}
        for upstream, keys in dependants.items():
            for key in (key for key in keys if key in known and upstream in known):
                record, history = known[key]
                self._manual_counts[key] = record.manual_count
                for time in times[upstream]:
                    # A backfill needs all that a regular run does, and the upstream's earliest times too.
                    for is_backfill in (False, True):
                        later = dependant_times(
                            key, history, upstream, known[upstream].history, time, is_backfill=is_backfill
                        )
                        for due in takewhile(lambda due: due <= now, later):
                            if self._visit(key, due):
                                found.setdefault(key, set()).add(due)
                            if due in self.reached.get(key, ()):
                                self._upstreams.setdefault(key, set()).add(upstream)
        return found

    def levels(self) -> Iterator[list[str]]:
        sorter = TopologicalSorter(self._upstreams)
        try:
            sorter.prepare()
        except CycleError:
            message = "downstream: the dependants make a cycle, which `dueline doctor` names"
            raise Refusal(message, code="conflict") from None
        sorter.done(*sorter.get_ready())  # the rerun's own schedule
        while keys := sorted(sorter.get_ready()):
            yield keys
            sorter.done(*keys)

    def dependant(self, key: str) -> Dependant:
        return Dependant(key, tuple(sorted(self.reached[key])), self._manual_counts[key] + 1)

    def _visit(self, key: str, time: int) -> bool:
        """Says whether a due time is new and is to run again."""
        if (key, time) in self._seen:
            return False
        self._seen.add((key, time))
        if len(self._seen) > MAX_CASCADE_TIMES:
            raise Refusal(
                f"downstream: reaches over {MAX_CASCADE_TIMES:,} due times of dependants; "
                "rerun this time without it, and then backfill those",
                code="too_large",
            )
        runs = self._source.named_time(key, time, None).runs_with()
        if not is_affected(runs):
            return False
        if self._namespaces is not None and split_key(key)[0] not in self._namespaces:
            self.left_out += 1
            return False
        self.reached.setdefault(key, {})[time] = runs
        return True
