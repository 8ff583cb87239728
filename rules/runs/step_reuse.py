"""Decides which steps of a rerun run again, and which keep the outcome that they had."""

from collections.abc import Iterable, Mapping

from ...messages.step_graph import StepGraph
from .model import Run


def steps_to_run(graph: StepGraph, earlier: Mapping[str, Run], repeats: Iterable[str] = ()) -> list[str]:
    """Returns, in order, the steps that are named or had not succeeded, and all that follow them.

    If there are none, the whole run is repeated.
    """
    wanted = [name for name in graph.names if name not in earlier or not _is_done(earlier[name])]
    names = graph.descendants([*wanted, *(name for name in repeats if name in graph.steps)])
    return [name for name in graph.order if name in names or not names]


def _is_done(step: Run) -> bool:
    return step.state == "succeeded" or step.reason == "not_needed"
