"""Stands in for the store that dependants read their upstreams from, and for the word of a change."""

from collections.abc import Collection, Mapping

from ...messages.definition import Definition
from ...messages.names import format_run_id
from ..runs.effects import Transition
from ..runs.model import Run, ScheduleRecord
from ..upstreams.graph import upstream_keys
from ..upstreams.history import History
from ..upstreams.readiness import Known, Outcome, Span, outcome_of
from .scenario import Scenario


class SimulatedUpstreams:
    """Answers for the schedules of one simulation. Their due times outside its span count as successes."""

    def __init__(self, definitions: Mapping[str, Definition], scenario: Scenario) -> None:
        self._scenario = scenario
        self._histories = {key: History.of(definition) for key, definition in definitions.items()}
        self._dependants: dict[str, list[str]] = {}
        for key, definition in definitions.items():
            for upstream in upstream_keys(key, definition):
                self._dependants.setdefault(upstream, []).append(key)
        self._records: dict[str, ScheduleRecord] = {}
        self._runs: dict[str, Run] = {}
        # The dependants that have yet to look at what has changed.
        self.with_news: set[str] = set()

    def take_in(self, transition: Transition) -> None:
        record = transition.schedule.record
        if dependants := self._dependants.get(record.key):
            self._records[record.key] = record
            runs = {run_id: run for run_id, run in transition.runs.items() if not run.step}
            self._runs |= runs
            if any(run.state == "succeeded" for run in runs.values()):
                self.with_news.update(dependants)

    def known(self, keys: Collection[str]) -> dict[str, Known]:
        return {key: Known(self._records[key], self._histories[key]) for key in keys if key in self._records}

    def outcomes(self, spans: Collection[Span]) -> dict[tuple[str, int], Outcome]:
        found = {}
        for key, first, last in spans:
            for era in self._histories[key].between(first - 1, last):
                for time in era.due_times():
                    if not self._scenario.start <= time < self._scenario.end:
                        found[key, time] = Outcome(True, 0.0)
                    elif run := self._runs.get(format_run_id(key, time)):
                        found[key, time] = outcome_of([run])
        return found
