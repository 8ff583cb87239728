"""Finds upstreams that can never succeed: those that are missing, and those in a cycle."""

from collections.abc import Callable, Iterable, Iterator, Mapping

from ....messages.amounts import counted
from ....messages.definition import Definition
from ....messages.diagnoses import Severity
from ....messages.identities import Scope, is_within
from ....rules.runs.model import Schedule
from ....rules.runs.upstream_gate import is_held
from ....rules.upstreams.graph import NO_REPORTS, Graph, cycle_through, cycle_words, upstream_keys
from ....rules.upstreams.periods import name_beside
from ..wording import excerpt
from .cases import Case, Period, Symptom, UpstreamFaults


class UpstreamReader:
    """Serves one diagnosis, in which it reads each schedule of the graph once."""

    def __init__(
        self,
        read_definitions: Callable[[list[str]], Mapping[str, Definition]],
        read_upstreams: Callable[[list[str]], Mapping[str, list[str]]],
        readable: Scope,
    ) -> None:
        self._readable = readable
        self._read_definitions = read_definitions
        self._read_upstreams = read_upstreams
        self._graph: dict[str, list[str]] = {}
        self._faults: dict[str, str | None] = {}

    def faults_of(self, schedule: Schedule) -> UpstreamFaults:
        key = schedule.record.key
        upstreams = [] if schedule.record.status == "deleted" else upstream_keys(key, schedule.definition)
        if not upstreams:
            return UpstreamFaults()
        unread = [each for each in upstreams if each not in self._faults]
        found = self._read_definitions(unread)
        self._faults |= {each: _fault_of(found.get(each)) for each in unread}
        unusable = tuple((each, fault) for each in upstreams if (fault := self._faults[each]))
        cycle = tuple(cycle_through(key, self._upstreams_of) or ())
        return UpstreamFaults(unusable, cycle, all(is_within(self._readable, each) for each in cycle))

    def _upstreams_of(self, keys: Iterable[str]) -> Graph:
        keys = list(keys)
        unread = [key for key in keys if key not in self._graph]
        found = self._read_upstreams(unread)
        self._graph |= {key: found.get(key, []) for key in unread}
        return {key: self._graph[key] for key in keys}


def upstream_symptoms(case: Case) -> Iterator[Symptom]:
    unusable, cycle, may_name_cycle = case.upstream_faults
    held = [run for run in case.open_runs if is_held(run)] if unusable or cycle else []
    waiting = f", with {counted(len(held), 'start')} waiting" * bool(held)
    period, run = Period(min((each.buffered_time for each in held), default=None)), next(iter(held), None)
    severity: Severity = "critical" if held else "warning"
    if cycle:
        which = f"the cycle {cycle_words(cycle)}" if may_name_cycle else "a cycle through another namespace"
        detail = f"is in {which}{waiting}"
        yield Symptom("upstream_cycle", severity, detail, period, run, len(held), cause="upstream")
    if unusable:
        faults = (f"{excerpt(name_beside(case.record.key, key))} {fault}" for key, fault in unusable[:3])
        detail = f"its upstream {', and '.join(faults)}{waiting}"
        yield Symptom("unknown_upstream", severity, detail, period, run, len(held), cause="upstream")


def _fault_of(upstream: Definition | None) -> str | None:
    if upstream is None:
        return "does not exist"
    if not upstream.capabilities.reports_completion:
        return f"has {NO_REPORTS}"
    return None if upstream.times.has_times else "has no due times"
