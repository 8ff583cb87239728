"""Chooses the step by which a run with steps is explained, and whose log its page shows."""

from ...rules.runs.model import Run
from ...rules.runs.step_outcomes import has_failed, is_withheld


def telling_step(run: Run) -> Run | None:
    """Returns the step that says most about a run that was read with its steps.

    That is the one that has been under way for longest, or the first that went wrong, or the last to close.
    """
    steps = run.step_runs.values()
    if under_way := [step for step in steps if step.is_open and not step.open_predecessors]:
        return min(under_way, key=lambda step: (step.state == "running", step.desired_time))
    if withheld := [step for step in steps if is_withheld(step)]:
        return min(
            withheld,
            key=lambda step: (
                not has_failed(step),
                step.reason == "upstream_failed",
                step.attempt < 1,
                step.close_time or 0.0,
            ),
        )
    return max(steps, key=lambda step: (step.state == "succeeded", step.close_time or 0.0), default=None)
