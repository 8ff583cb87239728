"""Gives a run the outcome that its steps add up to."""

from collections.abc import Sequence

import msgpack

from ...messages.amounts import counted
from ...messages.errors import quoted
from ...messages.plain_words import ending_words, reason_words
from ...messages.states import FAILED_STATES, STOPPED_STATES
from . import outcomes
from .draft import Draft
from .model import Run, without_result
from .revisions import pause_after_failure
from .step_results import gather_results

_MAX_NAMES_SHOWN = 5
_MAX_ERROR_CHARACTERS = 200
_MAX_STEPS_IN_A_NOTICE = 100


def has_failed(step: Run) -> bool:
    return step.state in FAILED_STATES or step.state == "missed"


def counts_as_failure(step: Run) -> bool:
    """Says whether a step failed or was skipped for a failure. A skip behind a stopped step has no cause."""
    return has_failed(step) or (step.reason == "upstream_failed" and step.cause is not None)


def is_withheld(step: Run) -> bool:
    """Says whether a closed step neither succeeded nor was left out by its own `when`."""
    return step.state != "succeeded" and step.reason != "not_needed"


def close_run(draft: Draft, run: Run) -> None:
    """Closes a run whose last step has closed. `run` is the draft's own copy."""
    steps = _read_steps(draft, run)
    last = max(steps, key=lambda step: (_close_time(step), step.current_try.completion_time or 0.0))
    close_time = max(_close_time(last), run.dispatch_time or 0.0)
    withheld = sorted(filter(is_withheld, steps), key=lambda step: (not has_failed(step), _close_time(step)))
    if any(map(counts_as_failure, withheld)):
        run.current_try.error = _failure_text(withheld)
        outcomes.end_run(draft, run, "failed", close_time, withheld[:_MAX_STEPS_IN_A_NOTICE])
        pause_after_failure(draft, run)
    elif not withheld:
        outcomes.end_run(draft, run, "succeeded", close_time)
    elif run.stop is not None:
        outcomes.close_stopped(draft, run, run.stop)
    else:
        first = _first_withheld(withheld)
        outcomes.close(draft, run, first.state, close_time, first.reason, first.cause)
    if last.current_try.completion_time == draft.now:
        if draft.definition.backend == "v2":
            draft.measure("callback_latency", draft.now - close_time)
        outcomes.blame_late_callback(draft, run, close_time)


def correct_run(draft: Draft, run: Run) -> None:
    """Looks at a closed run again, after a late completion has corrected a step. Skipped steps stay so."""
    run = draft.edit(run)
    steps = _read_steps(draft, run)
    withheld = sorted(filter(is_withheld, steps), key=lambda step: (not has_failed(step), _close_time(step)))
    close_time = max(map(_close_time, steps))
    if not withheld:
        run.current_try.error = None
        outcomes.correct(draft, run, "succeeded", close_time)
        outcomes.blame_late_callback(draft, run, close_time)
    elif run.state == "lost":
        return  # only a recovery closes a run so, and its error says that
    elif any(map(counts_as_failure, withheld)):
        run.current_try.error = _failure_text(withheld)
        if run.state not in FAILED_STATES:
            outcomes.correct(draft, run, "failed", close_time)
    elif run.state == "failed":
        first, run.current_try.error = _first_withheld(withheld), None
        outcomes.correct(draft, run, first.state, close_time)
        run.reason, run.cause = first.reason, first.cause


def _first_withheld(withheld: Sequence[Run]) -> Run:
    """Returns the step that gives its outcome to a run that neither succeeded nor failed."""
    return min(
        withheld, key=lambda step: (step.reason == "upstream_failed", step.state not in STOPPED_STATES)
    )


def _read_steps(draft: Draft, run: Run) -> list[Run]:
    """Returns a run's steps, and gives the run the results of its last ones."""
    results = gather_results(draft.steps_of(run, draft.definition_of(run).graph.last))
    run.current_try.result = msgpack.packb(results.by_name, datetime=True)
    return [without_result(step) for step in draft.steps_of(run)]


def _close_time(step: Run) -> float:
    return step.close_time or 0.0


def _failure_text(withheld: Sequence[Run]) -> str:
    """Names the first step that failed with its error, then the others, and what was skipped for them."""
    failed = [step for step in withheld if has_failed(step)]
    skipped = [step for step in withheld if step.reason == "upstream_failed"]
    if not failed:
        return f"skipped {_names(skipped)}, since a step's completion came only after it had been given up"
    first = failed[0]
    text = f"step {quoted(first.step)} {ending_words(first.state)}"
    if first.current_try.number > 1:
        text += f" on try {first.current_try.number}"
    notes = [f"{_names(failed[1:])} also failed"] if failed[1:] else []
    notes += [f"skipped {_names(skipped)}"] if skipped else []
    if notes:
        text += f" ({'; '.join(notes)})"
    detail = reason_words(first.reason) if first.reason else first.current_try.error
    return f"{text}: {_end_of(detail)}" if detail else text


def _end_of(error: str) -> str:
    """Returns an error's end on one line, so that it does not crowd out the step's name."""
    line = " ".join(error.split())
    return line if len(line) <= _MAX_ERROR_CHARACTERS else f"…{line[-_MAX_ERROR_CHARACTERS:]}"


def _names(steps: Sequence[Run]) -> str:
    names = ", ".join(quoted(step.step) for step in steps[:_MAX_NAMES_SHOWN])
    rest = len(steps) - _MAX_NAMES_SHOWN
    return f"{names} and {counted(rest, 'more step')}" if rest > 0 else names
