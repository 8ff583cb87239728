"""Takes one schedule through a scenario. Time jumps from each thing that happens to the next."""

import heapq
import math
from collections import defaultdict
from collections.abc import Iterator

from ...messages.commands import PutSchedule
from ...messages.definition import Definition
from ...messages.internal import Published, Requested, StartOrder
from ...messages.names import split_key
from ..runs.buffer import wants_due_times
from ..runs.effects import Input, Prefetched, Transition, TransitionContext, Wake
from ..runs.generation import generate
from ..runs.lookups import late_completions
from ..runs.model import Run, absent_schedule
from ..runs.transition import transition
from .monitor import SimulatedMonitor
from .outcomes import Outcomes, outcomes_of
from .scenario import Scenario
from .workers import SimulatedWorkers

# Runs that are open when the span ends are followed for as long again, and for at least this long.
_MIN_FOLLOW_SECONDS = 7 * 86_400


class Simulation:
    """Stands in for the generator, the invoker, the executor and their store."""

    def __init__(self, key: str, definition: Definition, scenario: Scenario) -> None:
        self._key, self._definition, self._scenario = key, definition, scenario
        self._schedule = absent_schedule(key)
        self._workers = SimulatedWorkers(scenario)
        self._monitor = SimulatedMonitor(key, definition)
        self._runs: dict[str, Run] = {}
        self._dropped_behind: defaultdict[str, set[str]] = defaultdict(set)
        # Entries that a run has since moved are dropped when they come to the top.
        self._timers: list[tuple[float, str]] = []

    def play(self) -> Iterator[float]:
        """Yields the share of the span that is done, as that grows."""
        scenario = self._scenario
        span_seconds = scenario.end - scenario.start
        last_time = scenario.end + max(span_seconds, _MIN_FOLLOW_SECONDS)
        namespace, name = split_key(self._key)
        put = PutSchedule(namespace=namespace, schedule=name, definition={})
        now = scenario.start - 1.0
        self._step([Requested(self._key, put, definition=self._definition)], now)
        percent = 0
        while (now := scenario.first_time_up(max(now, self._next_time()))) <= last_time:
            inputs = list(self._inputs(now))
            while inputs:
                inputs = self._step(inputs, now)
            if self._monitor.wake_time <= now:
                self._monitor.judge(now)
            if percent < (percent := min(100, int(100 * (now - scenario.start) / span_seconds))):
                yield percent / 100

    def had_overlap(self) -> bool:
        return any(run.was_deferred or run.reason or run.probe_time for run in self._runs.values())

    def outcomes(self) -> Outcomes:
        due = self._scenario.count_due(self._definition.times)
        is_active = self._schedule.record.status == "active"
        return outcomes_of(self._runs.values(), due, is_active, self._workers.most_at_once, self._monitor)

    def _next_time(self) -> float:
        record, timers = self._schedule.record, self._timers
        while timers and self._runs[timers[0][1]].wake_time != timers[0][0]:
            heapq.heappop(timers)
        return min(
            self._next_due_time(),
            record.wake_time or math.inf,
            timers[0][0] if timers else math.inf,
            self._workers.next_arrival_time(),
            self._monitor.wake_time,
        )

    def _next_due_time(self) -> float:
        record = self._schedule.record
        return (
            (record.next_time or math.inf)
            if wants_due_times(record, self._schedule.active_runs)
            else math.inf
        )

    def _inputs(self, now: float) -> Iterator[Input]:
        """Events come first, as they do after a real outage."""
        key, record = self._key, self._schedule.record
        yield from (Requested(key, event) for event in self._workers.completions(now))
        if self._next_due_time() <= now:
            yield generate(key, record.revision, self._definition, record.cursor, now)
        if (record.wake_time or math.inf) <= now:
            yield Wake(key)
        while self._timers and self._timers[0][0] <= now:
            time, run_id = heapq.heappop(self._timers)
            if self._runs[run_id].wake_time == time:
                yield Wake(key, run_id)

    def _step(self, inputs: list[Input], now: float) -> list[Input]:
        """Returns what the broker and the workers answer at once."""
        blocked = {
            run.run_id: [self._runs[run_id] for run_id in self._dropped_behind.pop(run.run_id, ())]
            for run, _ in late_completions(inputs, self._runs)
        }
        context = TransitionContext(now, self._scenario.up_since(now), now)
        result = transition(self._schedule, inputs, Prefetched(self._runs, blocked), context)
        self._keep(result)
        self._monitor.take_in(result, now)
        answers: list[Input] = []
        for order in result.orders:
            if isinstance(order, StartOrder):
                answers.append(Published(self._key, order.run_id, order.try_number, order.attempt, now))
            if self._definition.capabilities.reports_completion and (
                event := self._workers.answer(order, now)
            ):
                answers.append(Requested(self._key, event))
        return answers

    def _keep(self, result: Transition) -> None:
        self._schedule = result.schedule
        self._runs |= result.runs
        for run_id, run in result.runs.items():
            if run.wake_time is not None:
                heapq.heappush(self._timers, (run.wake_time, run_id))
            if run.reason and run.blocked_by:
                self._dropped_behind[run.blocked_by].add(run_id)
