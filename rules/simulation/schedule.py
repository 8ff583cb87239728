"""Stands in for the generator, the invoker and the executor of one schedule, and for their store."""

import heapq
import math
from collections import defaultdict
from collections.abc import Iterator
from functools import partial

from msgspec.structs import replace

from ...messages.commands import PutSchedule
from ...messages.definition import Definition
from ...messages.internal import Published, Requested, StartOrder
from ...messages.names import split_key
from ..runs.buffer import wants_due_times
from ..runs.effects import Input, Prefetched, Transition, TransitionContext, Wake
from ..runs.generation import generate
from ..runs.lookups import late_completions, needs_pool_waiters
from ..runs.model import Run, absent_schedule
from ..runs.pool_requests import set_latest_starts
from ..runs.transition import transition
from ..upstreams.graph import upstream_keys
from ..upstreams.model import UpstreamEvidence
from ..upstreams.readiness import answer
from .latest_starts import assumed_latest_starts
from .monitor import SimulatedMonitor
from .pools import SimulatedPools
from .scenario import Scenario
from .upstreams import SimulatedUpstreams
from .workers import SimulatedWorkers


class SimulatedSchedule:
    def __init__(
        self,
        key: str,
        definition: Definition,
        scenario: Scenario,
        pools: SimulatedPools,
        upstreams: SimulatedUpstreams,
    ) -> None:
        self.key, self.definition, self._scenario = key, definition, scenario
        self._pools, self._upstreams = pools, upstreams
        self.state = absent_schedule(key)
        self.workers = SimulatedWorkers(scenario)
        self.monitor = SimulatedMonitor(key, definition, scenario.windows)
        self.runs: dict[str, Run] = {}
        # What the rest of the simulation has sent it since its last turn.
        self.inbox: list[Input] = []
        self._dropped_behind: defaultdict[str, set[str]] = defaultdict(set)
        # Entries that a run has since moved are dropped when they come to the top.
        self._timers: list[tuple[float, str]] = []

    def put(self, now: float) -> None:
        namespace, name = split_key(self.key)
        put = PutSchedule(namespace=namespace, schedule=name, definition={})
        self._apply([Requested(self.key, put, definition=self.definition)], now)

    def take_turn(self, now: float) -> None:
        """Applies all that has come due, and what the broker and the workers answer at once."""
        inputs, self.inbox = [*self._inputs(now), *self.inbox], []
        while inputs:
            inputs = self._apply(inputs, now)
        if self.monitor.wake_time <= now:
            self.monitor.judge(now)

    def had_overlap(self) -> bool:
        runs = (run for run in self.runs.values() if not run.step)
        return any(run.was_deferred or run.reason or run.probe_time or run.stop for run in runs)

    def next_time(self) -> float:
        """Returns when something next happens to this schedule by itself."""
        if self.inbox or self.key in self._upstreams.with_news:
            return -math.inf
        record, timers = self.state.record, self._timers
        while timers and self.runs[timers[0][1]].wake_time != timers[0][0]:
            heapq.heappop(timers)
        return min(
            self._next_due_time(),
            record.wake_time or math.inf,
            timers[0][0] if timers else math.inf,
            self.workers.next_arrival_time(),
            self.monitor.wake_time,
        )

    def _next_due_time(self) -> float:
        record, active_runs = self.state.record, self.state.active_runs
        return (record.next_time or math.inf) if wants_due_times(record, active_runs) else math.inf

    def _inputs(self, now: float) -> Iterator[Input]:
        """Yields what has come due. Events come first, as they do after a real outage."""
        key, record = self.key, self.state.record
        yield from (Requested(key, event) for event in self.workers.completions(now))
        if self._next_due_time() <= now:
            yield generate(key, record.revision, self.definition, record.cursor, now)
        if (record.wake_time or math.inf) <= now or key in self._upstreams.with_news:
            yield Wake(key)
        while self._timers and self._timers[0][0] <= now:
            time, run_id = heapq.heappop(self._timers)
            if self.runs[run_id].wake_time == time:
                yield Wake(key, run_id)

    def _apply(self, inputs: list[Input], now: float) -> list[Input]:
        """Makes one transition, and returns what the broker and the workers answer at once."""
        blocked = {
            run.run_id: [self.runs[run_id] for run_id in self._dropped_behind.pop(run.run_id, ())]
            for run, _ in late_completions(self.state, inputs, self.runs)
        }
        context = TransitionContext(now, self._scenario.up_since(now), now, self._scenario.windows)
        prefetched = Prefetched(self.runs, blocked, pool_waiters=self._pool_waiters(inputs))
        result = self._transition(inputs, prefetched, context)
        self._keep(result)
        self.monitor.take_in(result, now)
        answers: list[Input] = []
        for order in result.orders:
            job = None
            if isinstance(order, StartOrder):
                job = self._scenario.jobs.get((self.key, self.runs[order.run_id].step))
                answers.append(Published(self.key, order.run_id, order.try_number, order.attempt, now))
            if self.definition.capabilities.reports_completion and (
                event := self.workers.answer(order, job, now)
            ):
                answers.append(Requested(self.key, event))
        return answers

    def _transition(
        self, inputs: list[Input], prefetched: Prefetched, context: TransitionContext
    ) -> Transition:
        """Returns the transition, which is made again with the answers if it asks about upstreams."""
        if not self.definition.after:
            return transition(self.state, inputs, prefetched, context)
        news = dict.fromkeys(self._upstreams.with_news & {self.key})
        self._upstreams.with_news.discard(self.key)
        evidence = UpstreamEvidence(
            news, {}, dict.fromkeys(upstream_keys(self.key, self.definition), context.now)
        )
        result = transition(self.state, inputs, replace(prefetched, upstreams=evidence), context)
        if not result.upstream_questions:
            return result
        evidence = replace(evidence, findings=answer(result.upstream_questions, self._upstreams, math.inf))
        return transition(self.state, inputs, replace(prefetched, upstreams=evidence), context)

    def _pool_waiters(self, inputs: list[Input]) -> dict[str, list[str]]:
        if self.state.record.pool_waiters is None or not needs_pool_waiters(self.state, inputs):
            return {}
        return {self.key: [run_id for run_id, run in self.runs.items() if run.waits_for_pool]}

    def _keep(self, result: Transition) -> None:
        self.state = result.schedule
        self.runs |= result.runs
        self._upstreams.take_in(result)
        if result.pool_changes:
            set_latest_starts(result, partial(assumed_latest_starts, self.definition, self._scenario))
            self._pools.take_in(result.pool_changes, self.runs)
        for run_id, run in result.runs.items():
            if run.wake_time is not None:
                heapq.heappush(self._timers, (run.wake_time, run_id))
            if run.reason and run.blocked_by and not run.step and run.cause != "upstream":
                self._dropped_behind[run.blocked_by].add(run_id)
