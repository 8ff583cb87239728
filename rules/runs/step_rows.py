"""Begins a run that has steps, by giving each step its row."""

from msgspec.structs import replace

from ...messages.names import format_step_id
from .draft import Draft
from .model import DEFERRED, GraphState, Run
from .step_reuse import steps_to_run


def begin_steps(draft: Draft, run: Run) -> None:
    """Adds the steps of a run that has passed the gate. `steps.py` then starts those that wait for none."""
    graph = draft.definition.graph
    reused = _reused_steps(draft, run)
    run = draft.move(run, "dispatching")
    run.attempt, run.dispatch_time = 1, draft.now
    reuses = run.graph.reuses if run.graph else None
    run.graph = GraphState(
        step_count=len(graph.names), open_count=len(graph.names) - len(reused), reuses=reuses
    )
    for name, position in graph.positions.items():
        step_id = format_step_id(draft.key, run.nominal_time, run.suffix, position)
        if earlier := reused.get(name):
            origin = (earlier.graph and earlier.graph.reuses) or earlier.run_id
            state = GraphState(name, position, settled_as=earlier.state, reuses=origin)
            step = replace(earlier, run_id=step_id, suffix=run.suffix, attempt=0, graph=state)
            step.current_try = replace(earlier.current_try)
            draft.out.runs[step_id] = step  # it has not changed, so it says nothing about this run
        else:
            open_count = sum(each not in reused for each in graph.steps[name].after)
            step = _new_step(draft, run, step_id, GraphState(name, position, open_count=open_count))
            draft.out.runs[step_id] = step
            if not open_count:
                draft.edit(step)


def _new_step(draft: Draft, run: Run, step_id: str, state: GraphState) -> Run:
    return Run(
        run_id=step_id,
        nominal_time=run.nominal_time,
        suffix=run.suffix,
        actual_time=run.actual_time,
        desired_time=run.desired_time,
        previous_nominal_time=run.previous_nominal_time,
        buffered_time=draft.now,
        policy="allow_all",
        state="deferred",
        attempt=DEFERRED,
        definition_revision=run.definition_revision,
        counted=True,  # only its run is an action
        graph=state,
    )


def _reused_steps(draft: Draft, run: Run) -> dict[str, Run]:
    """Returns the steps of an earlier run that a rerun keeps, by name."""
    if run.graph is None or run.graph.reuses is None:
        return {}
    earlier = {
        step.step or "": step for each in draft.read([run.graph.reuses]) for step in draft.steps_of(each)
    }
    graph = draft.definition.graph
    repeated = set(steps_to_run(graph, earlier, run.graph.repeats))
    return {name: earlier[name] for name in graph.names if name not in repeated}
