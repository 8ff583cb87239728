"""Reads what a run's page shows beside the answer of `why`: its steps, its waits and its possible repairs."""

from datetime import datetime
from typing import Literal, NamedTuple

from ..messages.commands import Why
from ..messages.diagnoses import DeadlineStatus, Explanation
from ..messages.identities import Principal
from ..messages.instants import optional_datetime
from ..messages.names import parent_id_of, schedule_key, split_key
from ..messages.states import ObstacleKind, State
from ..rules.runs.due_time_status import deciding_run, status_of
from ..rules.runs.model import Run, Schedule, absent_schedule
from ..rules.runs.run_records import waiting_for
from ..rules.runs.upstream_gate import is_held
from ..store.store import Store
from .dashboard import why_from_store
from .diagnosis.why.reading import deciding_row
from .related_runs import Related, related_times
from .step_views import StepView, critical_path, step_views

# The outcomes of `why` for a due time that has come and has no row.
_PASSED_WITHOUT_A_RUN = ("paused", "exhausted", "before_creation", "pruned")
_COMING = ("future", "held_by_jitter", "overdue")


class Wait(NamedTuple):
    """One thing that holds a run or a step. `time` and `run_id` are set where it is another run."""

    kind: ObstacleKind | Literal["step"]
    namespace: str
    name: str
    time: datetime | None = None
    run_id: str | None = None
    state: State | None = None
    exists: bool = True


class RunDetail(NamedTuple):
    # On a step's page, its name and its run.
    step: str | None
    parent_id: str | None
    # The name of the step that it is behind, if that is a step.
    blocking_step: str | None
    is_trigger: bool
    steps: dict[str, StepView]
    critical_path: list[str]
    # Those of the due time, which a rerun or a backfill may still meet.
    deadlines: list[DeadlineStatus]
    waits: list[Wait]
    # The namespace and the name of each schedule in its chain that has no page.
    never_put: set[tuple[str, str]]
    related: Related
    # The run that now decides the due time, if that is another.
    superseded_by: Run | None
    can_rerun: bool
    can_skip: bool

    @property
    def kept_from(self) -> str | None:
        """Returns, for a step that a rerun has kept, the id under which it ran."""
        return self.steps[self.step].reused_from if self.step in self.steps else None


def run_detail(store: Store, explained: Explanation, reader: Principal, now: float) -> RunDetail:
    key, time = schedule_key(explained.namespace, explained.schedule), int(explained.time.timestamp())
    schedule = store.schedules.load([key]).get(key) or absent_schedule(key)
    own_id = explained.run_id or ""
    parent_id = parent_id_of(own_id)
    rows = store.ledger.load({own_id, parent_id or own_id, explained.blocked_by or own_id})
    blocker = rows.get(explained.blocked_by or "")
    own, run = rows.get(own_id), rows.get(parent_id or own_id)
    is_trigger, is_coming = bool(run and run.is_trigger), explained.outcome in _COMING
    has_graph = bool(run.step_count or run.is_open) if run else is_coming
    steps = step_views(store, schedule, run, now) if has_graph else {}

    deadlines = explained.deadlines
    if run and run.manual and run.step_count and not (is_trigger or parent_id) and schedule.definition.sla:
        query = Why(namespace=explained.namespace, schedule=explained.schedule, time=float(time))
        deadlines = why_from_store(store, query, now, reader.scope("read")).deadlines

    rivals = (
        [run] if run and is_trigger else [each for each in store.ledger.at(key, time) if not each.is_trigger]
    )
    deciding, is_live = deciding_run(rivals), schedule.record.status != "deleted"
    is_due = run is not None or explained.outcome in _PASSED_WITHOUT_A_RUN
    is_with_worker = any(each.state == "running" or (each.is_open and each.step_count) for each in rivals)
    chain_keys = {schedule_key(job.namespace, job.schedule) for job in explained.chain}
    return RunDetail(
        step=own.step if own else None,
        parent_id=parent_id,
        blocking_step=blocker.step if blocker and reader.may("read", split_key(blocker.run_id)[0]) else None,
        is_trigger=is_trigger,
        steps=steps,
        critical_path=critical_path(steps),
        deadlines=deadlines,
        waits=_waits(store, schedule, own, steps, reader) if own and own.is_open else [],
        never_put=set(map(split_key, chain_keys - store.schedules.load(chain_keys).keys())),
        related=Related([], [], 0)
        if is_trigger or parent_id
        else related_times(store, key, time, run, reader),
        superseded_by=deciding
        if deciding and deciding.manual and not (run and run.run_id == deciding.run_id)
        else None,
        can_rerun=is_live
        and is_due
        and time <= now
        and schedule.definition.capabilities.is_sent
        and not any(each.is_open for each in rivals),
        can_skip=is_live
        and (is_due or is_coming)
        and not (is_trigger or parent_id or is_with_worker)
        and status_of(rivals) in ("open", "unsuccessful"),
    )


def _waits(
    store: Store, schedule: Schedule, run: Run, steps: dict[str, StepView], reader: Principal
) -> list[Wait]:
    key = schedule.record.key
    namespace = split_key(key)[0]
    if is_held(run) and run.upstream_wait:
        return [
            _upstream(store, each.key, each.gap if reader.may("read", split_key(each.key)[0]) else None)
            for each in run.upstream_wait.progress
            if each.is_blocked
        ]
    if run.step in steps and (before := steps[run.step].open_before):
        return [Wait("step", namespace, name, None, steps[name].run_id, steps[name].state) for name in before]
    of_steps = () if run.step else (each for step in steps.values() for each in step.waiting_for)
    holder = next(iter(store.ledger.load(filter(None, [schedule.record.holder])).values()), None)
    return [
        Wait(
            "slot", namespace, each.name, optional_datetime(holder.nominal_time), holder.run_id, holder.state
        )
        if each.kind == "slot" and holder and holder.run_id != run.run_id
        else Wait(each.kind, namespace, each.name)
        for each in dict.fromkeys([*waiting_for(key, run), *of_steps])
    ]


def _upstream(store: Store, key: str, time: int | None) -> Wait:
    run = None if time is None else deciding_row(store, key, time)
    run_id = run.run_id if run and run.count == 1 else None
    state, exists = run.state if run else None, bool(store.schedules.load([key]))
    return Wait("upstream", *split_key(key), optional_datetime(time), run_id, state, exists)
