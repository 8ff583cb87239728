"""Reads a run's steps for the dashboard: their order, their times and their critical path."""

from collections.abc import Mapping
from typing import NamedTuple

from ..messages.definition import Definition, When
from ..messages.diagnoses import Phase, Span
from ..messages.instants import optional_datetime, to_datetime
from ..messages.replies import WaitingFor
from ..messages.states import Reason, State
from ..rules.runs.model import Run, Schedule
from ..rules.runs.run_records import waiting_for
from ..store.store import Store
from .diagnosis.run_times import first_dispatch_time
from .diagnosis.why.timeline import has_waited_for_pool, timeline_of


class StepView(NamedTuple):
    """One step. It has only its first three fields until its run begins."""

    name: str
    after: tuple[str, ...]
    when: When
    run_id: str | None = None
    state: State | None = None
    reason: Reason | None = None
    try_number: int = 1
    reused_from: str | None = None
    # The steps before it that have yet to close.
    open_before: tuple[str, ...] = ()
    waiting_for: tuple[WaitingFor, ...] = ()
    spans: tuple[Span, ...] = ()

    @property
    def end(self) -> float | None:
        """Returns when it closed, or now while it is under way. It is None for one that has taken no time."""
        return self.spans[-1].start_time.timestamp() + self.spans[-1].seconds if self.spans else None

    @property
    def ran_seconds(self) -> float | None:
        running = [span.seconds for span in self.spans if span.phase == "run"]
        return sum(running) if running else None


def step_views(store: Store, schedule: Schedule, run: Run | None, now: float) -> dict[str, StepView]:
    """Returns a run's steps, each after its predecessors. One that has not begun has the schedule's."""
    key = schedule.record.key
    if run is None or not run.step_count:
        graph = schedule.definition.graph
        return {name: StepView(name, graph.steps[name].after, graph.steps[name].when) for name in graph.order}
    revision = key, run.definition_revision or 0
    graph = store.schedules.definitions([revision]).get(revision, Definition()).graph
    steps, views = store.ledger.with_steps(run).step_runs, {}
    for name in (name for name in graph.order if name in steps):
        step, own = steps[name], graph.steps[name]
        before = [steps[each] for each in own.after if each in steps]
        reused_from = step.graph.reuses if step.graph else None
        views[name] = StepView(
            name,
            own.after,
            own.when,
            step.run_id,
            step.state,
            step.reason,
            step.current_try.number,
            reused_from,
            tuple(each.step or "" for each in before if each.is_open and step.is_open),
            tuple(waiting_for(key, step)),
            () if reused_from else _spans(step, before, now),
        )
    return views


def critical_path(steps: Mapping[str, StepView]) -> list[str]:
    """Returns the steps that decided when the run ended, or how far it has got, from first to last.

    Each is the predecessor of the next that closed last. Of the steps under way, it ends in the one with the
    longest line of steps still behind it.
    """
    behind = dict.fromkeys(steps, 0)
    for step in reversed(list(steps.values())):
        for name in step.after:
            behind[name] = max(behind.get(name, 0), behind[step.name] + 1)

    def lateness(step: StepView) -> tuple[bool, float]:
        is_under_way = step.state == "retrying" or step.spans[-1].end_time is None
        return is_under_way, behind[step.name] if is_under_way else step.end or 0.0

    # A step that took no time is as late as the one that it had waited for.
    latenesses: dict[str, tuple[bool, float]] = {}
    last_before: dict[str, str | None] = {}
    for name, step in steps.items():
        before = (each for each in step.after if each in latenesses)
        last = last_before[name] = max(before, key=latenesses.__getitem__, default=None)
        if step.spans:
            latenesses[name] = lateness(step)
        elif last is not None:
            latenesses[name] = latenesses[last]
    path: list[str] = []
    last = max((name for name in steps if steps[name].spans), key=latenesses.__getitem__, default=None)
    while last is not None:
        path.append(last)
        last = last_before[last]
    return path[::-1]


def _spans(step: Run, before: list[Run], now: float) -> tuple[Span, ...]:
    """Returns a step's phases, with its wait for a window or a pool in front."""
    spans = timeline_of(step, None, now)
    obstacle = step.waiting_for[0] if step.waiting_for else step.waited_for
    if obstacle is None or (step.is_open and step.open_predecessors):
        return tuple(spans)
    if obstacle.kind not in ("window", "pool"):
        return tuple(spans)
    ready = max([step.buffered_time, *(each.close_time or 0.0 for each in before)])
    released = first_dispatch_time(step) if step.attempt >= 1 else step.close_time
    request = step.pool_request
    waits: list[tuple[Phase, float, float | None]]
    if request and step.waited_for and step.waited_for.kind == "window" and has_waited_for_pool(step):
        waits = [("window", ready, request.since), ("pool", request.since, released)]
    else:
        waits = [("pool" if obstacle.kind == "pool" else "window", ready, released)]
    before_start = (
        Span(phase, to_datetime(begin), optional_datetime(end), max(0.0, (end or now) - begin))
        for phase, begin, end in waits
    )
    return (*before_start, *spans)
