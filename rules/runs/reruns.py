"""Runs a due time again, as a new run that counts for that time."""

import math
from collections.abc import Sequence

import msgspec

from ...messages.commands import Rerun
from ...messages.errors import Refusal, quoted, unknown
from ...messages.instants import format_instant
from ...messages.internal import DueTime
from ...messages.names import format_run_id, parent_id_of, parse_run_id
from ...messages.repairs import PlannedRun, RerunResult
from ..times import timetable
from .buffer import add_start, room_in_buffer
from .cascade_plans import Plan, plan_cascade
from .draft import Draft
from .due_time_status import deciding_run
from .model import MAX_WAITING_STARTS, GraphState, Repair, Requesters, Run
from .named_times import NamedTime
from .step_reuse import steps_to_run


def rerun(draft: Draft, command: Rerun) -> dict[str, object]:
    """Buffers the new run, unless this is a dry run, and returns the command's result."""
    named = draft.named_time(_time_of(draft, command))
    runs = named.runs_with(draft.out.runs.values())
    earlier = _earlier_run(draft, command, named, runs)
    graph = _graph_state(draft, command, earlier)
    if not room_in_buffer(draft):
        raise Refusal(f"{MAX_WAITING_STARTS:,} starts of this schedule are waiting already", code="conflict")
    # A trigger is no due time, so its rerun is a trigger too, which nothing counts on.
    kind = "t" if earlier and earlier.is_trigger else "r"
    suffix = f"{kind}{draft.record.manual_count + 1}"
    run_id = format_run_id(draft.key, named.time, suffix)
    plan = plan_cascade(draft, named.time, command.namespaces) if command.downstream else Plan()
    own = PlannedRun(run_id=run_id, rerun_of=earlier.run_id if earlier else None, steps=_steps(draft, graph))
    if not command.dry_run:
        draft.record.manual_count += 1
        run = add_rerun(draft, named, suffix, earlier, runs)
        run.graph, run.repair = graph, Repair(own.rerun_of, cascade=plan.levels)
    planned = [own, *plan.runs]
    result = RerunResult(run_ids=[each.run_id for each in planned], runs=planned, left_out=plan.left_out)
    return dict(msgspec.to_builtins(result))


def add_rerun(draft: Draft, named: NamedTime, suffix: str, earlier: Run | None, runs: Sequence[Run]) -> Run:
    """Buffers a rerun, which waits for the slot whatever `overlap` says."""
    if earlier is not None and earlier.nominal_time == named.time:
        previous = earlier.previous_nominal_time
    else:
        previous = timetable(named.times).previous_before(named.time)
    due = DueTime(named.time, draft.now if suffix[0] == "t" else named.time, previous)
    run = add_start(
        draft, due, suffix, "allow_all" if draft.definition.overlap == "allow_all" else "buffer_all"
    )
    # Whatever the clocks said, it is newer than the runs that it replaces.
    run.buffered_time = max([draft.now, *(math.nextafter(each.buffered_time, math.inf) for each in runs)])
    run.desired_time, run.input = draft.now, earlier.input if earlier else None
    run.repair = Repair(rerun_of=earlier.run_id if earlier else None)
    draft.measure("reruns")
    run.by = Requesters(draft.by) if draft.by else None
    return run


def _time_of(draft: Draft, command: Rerun) -> float | str:
    if command.run_id is not None:
        if parts := parse_run_id(command.run_id):
            return parts.nominal_time
        raise Refusal(f"run_id: expected the id of one run, got {quoted(command.run_id)}")
    if command.time is None:
        raise Refusal("time: is missing; give a due time, or a run_id")
    return command.time


def _earlier_run(draft: Draft, command: Rerun, named: NamedTime, runs: Sequence[Run]) -> Run | None:
    """Returns the run that is repeated, or None for a time that has had none. Raises Refusal."""
    wanted = command.run_id and (parent_id_of(command.run_id) or command.run_id)
    earlier = next((run for run in runs if run.run_id == wanted), None)
    if earlier is None and wanted not in (None, format_run_id(draft.key, named.time)):
        raise Refusal(f"run_id: no run has the id {quoted(command.run_id)}", code="not_found")
    if earlier and earlier.is_trigger:
        if command.downstream:
            raise Refusal("downstream: that run was triggered, and no dependant counts on a trigger")
        rivals = [run for run in runs if run is earlier or run.rerun_of == earlier.run_id]
    else:
        named.check_is_due(draft.definition.times, runs)
        rivals = [run for run in runs if not run.is_trigger]
        is_coming = named.time > draft.record.cursor and draft.record.status == "active" and not rivals
        if is_coming or named.time > draft.now:
            raise Refusal(f"time: {format_instant(named.time)} has not run yet", code="conflict")
    if rival := next((run for run in rivals if run.is_open), None):
        raise Refusal(f"{rival.run_id} is still {rival.state}; let it end, or cancel it", code="conflict")
    return earlier or deciding_run(rivals)


def _graph_state(draft: Draft, command: Rerun, earlier: Run | None) -> GraphState | None:
    """Returns which run a rerun takes results from, and which steps it must run in any case."""
    steps, repeats = draft.definition.steps, list(command.steps)
    if command.run_id is not None and parent_id_of(command.run_id):
        step = next(draft.read([command.run_id]), None)
        if step is None or step.step is None:
            raise Refusal(f"run_id: no step has the id {quoted(command.run_id)}", code="not_found")
        repeats.append(step.step)
    for name in repeats:
        if name not in steps:
            raise Refusal(
                f"steps: {unknown(name, steps)}" if steps else f"steps: {quoted(draft.name)} has none"
            )
    if not steps or earlier is None or earlier.graph is None:
        return None
    if earlier.step_count:
        return GraphState(reuses=earlier.run_id, repeats=tuple(dict.fromkeys(repeats)))
    # That rerun never began, so this one is to do what it would have done.
    return GraphState(
        reuses=earlier.graph.reuses, repeats=tuple(dict.fromkeys((*earlier.graph.repeats, *repeats)))
    )


def _steps(draft: Draft, state: GraphState | None) -> list[str] | None:
    """Returns the steps that a rerun is to run, or None if the schedule has none."""
    if not draft.definition.steps:
        return None
    runs = draft.read([state.reuses]) if state and state.reuses else ()
    earlier = {step.step or "": step for run in runs for step in draft.steps_of(run)}
    return steps_to_run(draft.definition.graph, earlier, state.repeats if state else ())
