"""Words the order of a schedule's steps for `preview`, and their doubtful deadlines for `check`."""

import textwrap
from collections.abc import Iterator

from ..messages.definition import Definition
from ..messages.errors import probably_meant, quoted

_MAX_STAGES = 12
_MAX_STEPS_A_STAGE = 8
# The column of local times, which these lines share, does not wrap.
_WIDTH = 40


def step_lines(definition: Definition) -> Iterator[str]:
    """Yields the steps in numbered stages, each step in the one after its last predecessor's."""
    stage_of: dict[str, int] = {}
    stages: dict[int, list[str]] = {}
    for name in definition.graph.order:
        step = definition.steps[name]
        stage_of[name] = 1 + max((stage_of[each] for each in step.after), default=0)
        label = name if step.when == "succeeded" else f"{name} (when {step.when})"
        stages.setdefault(stage_of[name], []).append(label)
    yield "steps of each run:"
    for number, labels in sorted(stages.items())[:_MAX_STAGES]:
        if (rest := len(labels) - _MAX_STEPS_A_STAGE) > 0:
            labels[_MAX_STEPS_A_STAGE:] = [f"and {rest:,} more"]
        line = f"  {number}. {', '.join(labels)}"
        yield from textwrap.wrap(line, _WIDTH, subsequent_indent="     ", break_on_hyphens=False)
    if (rest := len(stages) - _MAX_STAGES) > 0:
        yield f"  and {rest:,} more; see `dueline graph`"


def step_warnings(definition: Definition) -> Iterator[str]:
    """Yields a warning for each deadline of a misspelt step. It would raise an alarm for every run."""
    for name in definition.sla.steps if definition.sla else ():
        if name not in definition.steps and (meant := probably_meant(name, definition.steps)):
            yield (
                f"sla: steps: {quoted(name)} is not among the steps, so a job must report it itself; "
                f"did you mean {quoted(meant)}?"
            )
