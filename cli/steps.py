"""Words a run's steps for the tables of `runs`, `describe` and `why`."""

from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any

from ..messages.amounts import counted, format_duration
from ..messages.plain_words import state_words
from ..messages.replies import StepRecord
from ..messages.states import OPEN_STATES
from .output import as_written, print_table

MAX_STEPS_SHOWN = 30
_MAX_STEPS_NAMED = 3


def took(start_time: datetime | None, close_time: datetime | None) -> str:
    return format_duration((close_time - start_time).total_seconds()) if close_time and start_time else "-"


def last_line(error: str) -> str:
    return error.strip().rpartition("\n")[2][:120]  # a traceback ends with what matters


def progress_of(steps: Mapping[str, StepRecord]) -> str | None:
    """Says how far a run is with its steps, and which are under way, unless it has none of its own."""
    own = _own(steps)
    if not own:
        return None
    done = f"{sum(step.state == 'succeeded' for step in own.values()):,} of {counted(len(own), 'step')} done"
    names = [name for name, step in own.items() if step.state in OPEN_STATES and step.desired_time]
    if len(names) > _MAX_STEPS_NAMED:
        names[_MAX_STEPS_NAMED:] = [f"{len(names) - _MAX_STEPS_NAMED:,} more"]
    return f"{done}, now {', '.join(names)}" if names else done


def step_rows(
    steps: Mapping[str, StepRecord], limit: int | None = None
) -> Iterator[tuple[str, str, datetime | str, str, str]]:
    """Yields each step's name, state, start, duration and detail. A limit keeps those that tell most."""
    own = _own(steps)
    shown = set(sorted(own, key=lambda name: _dullness(own[name]))[:limit])
    names = {step.run_id: name for name, step in own.items()}
    for name, step in own.items():
        if name in shown:
            state = state_words(step.state or "", step.reason)
            detail = _detail(step, names.get(step.blocked_by))
            yield name, state, step.start_time or "-", took(step.start_time, step.close_time), detail
    if rest := len(own) - len(shown):
        yield f"and {rest:,} more", "", "", "", ""


def print_step_definitions(steps: Mapping[str, Mapping[str, Any]]) -> None:
    """Prints a definition's `steps` table, a step a line."""
    rows = []
    for name, keys in list(steps.items())[:MAX_STEPS_SHOWN]:
        after = keys.get("after") or "-"
        others = (f"{key} = {as_written(value)}" for key, value in keys.items() if key != "after")
        rows.append((name, after if isinstance(after, str) else as_written(after), ", ".join(others)))
    print_table(("Step", "After", "Keys"), rows)
    if len(steps) > MAX_STEPS_SHOWN:
        print(f"and {len(steps) - MAX_STEPS_SHOWN:,} more; --json shows all")


def _own(steps: Mapping[str, StepRecord]) -> dict[str, StepRecord]:
    return {name: step for name, step in steps.items() if step.run_id}


def _dullness(step: StepRecord) -> tuple[bool, bool]:
    is_idle = step.state == "skipped" or step.desired_time is None
    return step.state == "succeeded", is_idle


def _detail(step: StepRecord, blocker: str | None) -> str:
    awaited = [each.name if each.kind == "step" else f"{each.kind} {each.name}" for each in step.waiting_for]
    waits = ", ".join(awaited[:_MAX_STEPS_NAMED]) + " and others" * (len(awaited) > _MAX_STEPS_NAMED)
    parts = (
        waits and f"waits for {waits}",
        blocker and f"because of {blocker}",
        step.reused_from and "kept from the earlier run",
        (step.try_number or 1) > 1 and f"try {step.try_number}",
        step.error and last_line(step.error),
    )
    return "; ".join(part for part in parts if part)
