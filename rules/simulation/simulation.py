"""Takes one schedule through a scenario under each overlap policy, jumping from one event to the next."""

import heapq
import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from ...messages.commands import PutSchedule
from ...messages.definition import DeadlinePair, Definition, Overlap, Sla
from ...messages.internal import Published, Requested, StartOrder
from ...messages.names import split_key
from ...messages.violations import ViolationType
from ..runs.buffer import wants_due_times
from ..runs.effects import Input, Prefetched, Transition, TransitionContext, Wake
from ..runs.generation import generate
from ..runs.lookups import late_completions
from ..runs.model import Run, absent_schedule
from ..runs.transition import transition
from .monitor import SimulatedMonitor
from .scenario import Scenario
from .workers import SimulatedWorkers

# Runs that are open when the span ends are followed for as long again, and for at least this long.
_MIN_FOLLOW_SECONDS = 7 * 86_400
_NEVER_SECONDS = 1e10


class DeadlineCounts(Struct, frozen=True):
    met: int
    breached: dict[str, int]  # by cause
    retracted: int  # alarms that a late event proved wrong. They count as met.


class Outcomes(Struct, frozen=True, kw_only=True):
    """The totals of one simulation. `ran`, `skipped`, `missed`, `inactive` and `unfinished` make `due`."""

    due: int
    ran: dict[str, int]  # by state
    skipped: dict[str, int]  # by reason
    missed: dict[str, int]
    inactive: int  # the schedule had paused on a failure, or used up its actions
    unfinished: int
    dropped_by_late_callback: int
    retries: int
    most_at_once: int
    # From a run's actual time to the start of its first try.
    median_wait_seconds: float | None
    longest_wait_seconds: float | None
    deadlines: dict[ViolationType, DeadlineCounts]


Spread = Callable[[Callable[[Overlap], Outcomes], Sequence[Overlap]], Iterable[Outcomes]]


def compare_policies(
    key: str,
    definition: Definition,
    policies: Sequence[Overlap],
    scenario: Scenario,
    on_progress: Callable[[float], None],
    spread: Spread = map,
) -> dict[Overlap, Outcomes]:
    """Returns the outcomes under each policy.

    `on_progress` is told how many are done, in fractions. `spread` runs all but the first, as `map` would.
    """
    first, *others = policies
    simulation = _Simulation(key, _as_simulated(definition, first, scenario), scenario)
    for share in simulation.play():
        on_progress(share)
    results = {first: simulation.outcomes()}
    if first != "allow_all" and not simulation.had_overlap():
        # No policy was ever asked, so all would do the same.
        return dict.fromkeys(policies, results[first])
    found = spread(partial(_outcomes_under, key, definition, scenario), others)
    for policy, outcomes in zip(others, found, strict=True):
        results[policy] = outcomes
        on_progress(len(results))
    return results


def _outcomes_under(key: str, definition: Definition, scenario: Scenario, policy: Overlap) -> Outcomes:
    return compare_policies(key, definition, [policy], scenario, lambda share: None)[policy]


def _as_simulated(definition: Definition, policy: Overlap, scenario: Scenario) -> Definition:
    """Returns the definition cut to the scenario's span, without the features that are not simulated."""
    times, sla = definition.times, definition.sla
    first = max(scenario.start, times.start or 0)
    last = min(scenario.end - 1, scenario.end if times.end is None else times.end)
    return replace(
        definition,
        times=replace(times, start=first, end=last),
        overlap=policy,
        max_running=definition.max_running if policy == "allow_all" else None,
        paused=None,
        input=None,
        # This stands for heartbeats that always arrive, which would otherwise be most of the work.
        heartbeat_timeout_seconds=_NEVER_SECONDS,
        sla=Sla(sla.run) if sla and sla.run != DeadlinePair() else None,
    )


class _Simulation:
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
        self._apply([Requested(self._key, put, definition=self._definition)], now)
        percent = 0
        while (now := scenario.first_time_up(max(now, self._next_time()))) <= last_time:
            inputs = list(self._inputs(now))
            while inputs:
                inputs = self._apply(inputs, now)
            if self._monitor.wake_time <= now:
                self._monitor.judge(now)
            if percent < (percent := min(100, int(100 * (now - scenario.start) / span_seconds))):
                yield percent / 100

    def had_overlap(self) -> bool:
        return any(run.was_deferred or run.reason or run.probe_time for run in self._runs.values())

    def outcomes(self) -> Outcomes:
        """Sums up what has happened, in the words of the ledger."""
        runs, monitor = self._runs.values(), self._monitor
        due = self._scenario.count_due(self._definition.times)
        is_active = self._schedule.record.status == "active"
        counts: dict[str, Counter[str]] = {group: Counter() for group in ("ran", "skipped", "missed", "open")}
        for run in runs:
            group = "open" if run.is_open else run.state if run.reason else "ran"
            counts[group][run.reason or run.state] += run.count
        without_row = due - sum(run.count for run in runs)
        waits = [wait for run in runs if (wait := _wait_seconds(run)) is not None]
        return Outcomes(
            due=due,
            ran=dict(counts["ran"]),
            skipped=dict(counts["skipped"]),
            missed=dict(counts["missed"]),
            inactive=0 if is_active else without_row,
            unfinished=counts["open"].total() + (without_row if is_active else 0),
            dropped_by_late_callback=sum(run.count for run in runs if run.cause == "late_callback"),
            retries=sum(run.current_try.number - 1 for run in runs),
            most_at_once=self._workers.most_at_once,
            median_wait_seconds=round(statistics.median(waits), 3) if waits else None,
            longest_wait_seconds=round(max(waits), 3) if waits else None,
            deadlines={
                kind: DeadlineCounts(
                    met=outcomes["met"],
                    breached={cause: count for cause, count in outcomes.items() if count and cause != "met"},
                    retracted=monitor.retractions[kind],
                )
                for kind, outcomes in sorted(monitor.outcomes.items(), reverse=True)
            },
        )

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
        record, active_runs = self._schedule.record, self._schedule.active_runs
        return (record.next_time or math.inf) if wants_due_times(record, active_runs) else math.inf

    def _inputs(self, now: float) -> Iterator[Input]:
        """Yields what has come due. Events come first, as they do after a real outage."""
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

    def _apply(self, inputs: list[Input], now: float) -> list[Input]:
        """Makes one transition, and returns what the broker and the workers answer at once."""
        blocked = {
            run.run_id: [self._runs[run_id] for run_id in self._dropped_behind.pop(run.run_id, ())]
            for run, _ in late_completions(self._schedule, inputs, self._runs)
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


def _wait_seconds(run: Run) -> float | None:
    sent_time = run.earlier_tries[0].sent_time if run.earlier_tries else run.current_try.sent_time
    return None if sent_time is None else sent_time - run.actual_time
