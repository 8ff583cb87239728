"""Names the steps of a run that failed, and those that it was in when it ended or is in now."""

from ....rules.runs.model import Run, StepTimes
from ..wording import excerpt
from .facts import Facts

_MAX_STEPS_NAMED = 3


def step_sentences(facts: Facts, run: Run) -> list[str]:
    failed, unfinished = [], []
    for name, times in run.steps.items():
        if (time := _own_failure_time(run, times)) is not None:
            failed.append((time, f"Its step {excerpt(name)} failed at {facts.at(time)}{_in_try(run, time)}."))
        elif (time := times.start_time) is not None and times.success_time is None and _was_cut_off(run):
            began = f"which began at {facts.at(time)}{_in_try(run, time)}"
            unfinished.append(
                (time, f"It {'is' if run.is_open else 'was'} in its step {excerpt(name)}, {began}.")
            )
    sentences = [sentence for _, sentence in (*sorted(failed), *sorted(unfinished))]
    if len(sentences) > _MAX_STEPS_NAMED:
        sentences[_MAX_STEPS_NAMED:] = [f"The steps that did not succeed come to {len(sentences):,}."]
    return sentences


def _own_failure_time(run: Run, times: StepTimes) -> float | None:
    """Returns when a step failed, unless it succeeded later or only gave way to a request to stop."""
    if times.failure_time is None or (times.success_time or 0.0) > times.failure_time:
        return None
    told_time = run.close_time if run.state == "timed_out" else run.stop_time
    return None if told_time is not None and times.failure_time >= told_time else times.failure_time


def _was_cut_off(run: Run) -> bool:
    return run.state not in ("succeeded", "sent", "retrying", "dispatching", "queued")


def _in_try(run: Run, time: float) -> str:
    """Says in which earlier try something happened. A step keeps only the first of each of its times."""
    past = next((past for past in run.earlier_tries if time <= past.close_time), None)
    return f", first in try {past.try_number}" if past else ""
