"""Decides which steps of a rerun run again, and which keep the outcome that they had."""

from collections.abc import Iterable, Mapping

from ...messages.step_graph import StepGraph
from .model import Run


def steps_to_run(graph: StepGraph, earlier: Mapping[str, Run], repeats: Iterable[str] = ()) -> list[str]:
    """Returns, in order, the steps that are named or had not succeeded, and all that follow them.

    If that leaves no work, the whole run is repeated.
    """
    succeeded = {name for name, step in earlier.items() if step.state == "succeeded"}
    unneeded = _needed_only_after_failure(graph, succeeded)
    left_out = {name for name in unneeded if name in earlier and earlier[name].reason == "not_needed"}
    wanted = graph.steps.keys() - succeeded - left_out
    named = graph.steps.keys() & repeats
    if not named and wanted <= unneeded - earlier.keys():
        return list(graph.order)
    names = graph.descendants(wanted | named)
    return [name for name in graph.order if name in names]


def _needed_only_after_failure(graph: StepGraph, succeeded: set[str]) -> set[str]:
    """Goes by the present graph, since an edit may have made a step needed that was left out before."""
    names: set[str] = set()
    for name in graph.order:
        step = graph.steps[name]
        follows_one = step.when == "succeeded" and not names.isdisjoint(step.after)
        if name not in succeeded and (step.when == "failed" or follows_one):
            names.add(name)
    return names
