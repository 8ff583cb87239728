"""Stands in for the SLA monitor of one schedule, and keeps in memory what that would store."""

import math
from collections import Counter, defaultdict

from ...messages.definition import Definition
from ...messages.violations import ViolationType
from ..runs.effects import Transition
from ..runs.model import Run, with_steps
from ..sla.deadline_ranges import take_in_revisions
from ..sla.judging import judge
from ..sla.model import DeadlineRecord, Evidence, StoredViolation
from ..sla.risks import sample_duration
from ..windows import Windows

# The step is empty for the whole run.
StepDeadline = tuple[str, ViolationType]


class SimulatedMonitor:
    def __init__(self, key: str, definition: Definition, windows: Windows | None) -> None:
        self._windows = windows
        self._record = DeadlineRecord(key)
        self._definition = definition
        self._definitions: dict[int, Definition] = {}
        self._runs: dict[int, list[Run]] = {}
        self._by_id: dict[str, Run] = {}
        self._steps: defaultdict[int, dict[str, Run]] = defaultdict(dict)
        self._times_with_new_steps: set[int] = set()
        self._violations: dict[int, dict[StepDeadline, StoredViolation]] = {}
        self._dirty_times: set[int] = set()
        self.wake_time = math.inf
        # "met", or the cause of a violation.
        self.outcomes: defaultdict[StepDeadline, Counter[str]] = defaultdict(Counter)
        self.retractions: Counter[StepDeadline] = Counter()

    def take_in(self, transition: Transition, now: float) -> None:
        if self._definition.sla is None:
            return
        for run in transition.runs.values():
            if run.graph is not None:
                self._times_with_new_steps.add(run.nominal_time)
            if run.step:
                self._steps[run.nominal_time][run.step] = run
                continue
            self._runs[run.nominal_time], self._by_id[run.run_id] = [run], run
            self._record = sample_duration(self._record, run)
        # Other dirty marks lead only to warnings of risk, which a simulation does not report.
        self._dirty_times.update(time for time in transition.dirty_times if time and time in self._violations)
        if transition.revisions:
            self._definitions[transition.schedule.record.definition_revision] = self._definition
            self._record = take_in_revisions(self._record, transition.revisions, self._definitions)
        if transition.revisions or self._dirty_times:
            self.wake_time = now

    def judge(self, now: float) -> None:
        for time in self._times_with_new_steps:
            self._runs[time] = [with_steps(run, self._steps[time].values()) for run in self._runs[time]]
        self._times_with_new_steps.clear()
        violations = [each for time in sorted(self._dirty_times) for each in self._violations[time].values()]
        evidence = Evidence(
            self._definitions, self._runs, violations=violations, blockers=self._by_id, windows=self._windows
        )
        judgement = judge(self._record, evidence, now, now)
        self._dirty_times.clear()
        self._record = judgement.record
        self.wake_time = self._record.wake_time or math.inf
        for violation in (*judgement.new_violations, *judgement.changed_violations):
            deadline = violation.step, violation.violation_type
            self._violations.setdefault(violation.nominal_time, {})[deadline] = violation
            self.retractions[deadline] += violation.retracted_time is not None
        for tally in judgement.tallies:
            self.outcomes[tally.step, tally.violation_type][tally.outcome] += tally.amount
