"""Says what came of a button, going by what the store holds now and not by what was asked for."""

from collections.abc import Mapping
from typing import NamedTuple

from ..messages.amounts import counted
from ..messages.diagnoses import Explanation
from ..messages.plain_words import ending_words, reason_words, words
from ..messages.replies import RunRecord
from ..messages.states import OPEN_STATES, STOPPED_STATES
from ..queries.backfills import Progress
from ..queries.schedule_detail import ScheduleDetail
from .formats import tone

_REPEAT = "This repeated an earlier request that had gone through, so nothing new was started."


class Outcome(NamedTuple):
    tone: str
    text: str
    run_id: str | None = None


def outcome_of(given: Mapping[str, str], detail: ScheduleDetail) -> Outcome | None:
    """Reads `done`, `subject` and `already`, which a button's redirect puts in the address."""
    kind, was_already, run = given.get("done"), "already" in given, detail.subject
    backfill = next((each for each in detail.backfills if each.backfill_id == given.get("subject")), None)
    if kind in ("pause", "resume"):
        return _pause_or_resume(kind == "pause", was_already, detail.description.paused)
    if kind == "cancel_run":
        return _cancel(run, was_already) if run else _cancel_backfill(backfill, was_already)
    if kind == "backfill":
        outcome = _backfill(backfill)
    elif kind == "trigger" and run:
        outcome = _new_run("The triggered run", run)
    else:
        return None
    return outcome._replace(tone="warn", text=f"{_REPEAT} {outcome.text}") if was_already else outcome


def outcome_of_repair(given: Mapping[str, str], run: Explanation) -> Outcome | None:
    """Does as `outcome_of`, for the page of the run that a rerun or a skip has led to."""
    if given.get("done") == "rerun" and run.state and run.manual:
        outcome = _new_run("The rerun", run)
    elif given.get("done") == "skip" and run.skip_time:
        outcome = Outcome("good", "Skipped. Nothing waits for this due time any more.")
    else:
        return None
    return outcome._replace(tone="warn", text=f"{_REPEAT} {outcome.text}") if "already" in given else outcome


def _pause_or_resume(asked_to_pause: bool, was_already: bool, is_paused: bool) -> Outcome:
    if is_paused != asked_to_pause:
        return Outcome("warn", f"It has been {'paused' if is_paused else 'resumed'} again since.")
    if was_already:
        return Outcome("info", "It was paused already." if is_paused else "It was not paused any more.")
    return Outcome("good", "Paused." if is_paused else "Resumed.")


def _new_run(subject: str, run: RunRecord | Explanation) -> Outcome:
    assert run.state is not None
    if run.reason == "overlap":
        return Outcome(
            "warn", f"Nothing ran. {subject} was skipped, since another was under way.", run.run_id
        )
    if run.reason:
        text = f"Nothing ran. {subject} was {run.state}: {reason_words(run.reason)}."
        return Outcome("warn", text, run.run_id)
    if run.waiting_for:
        holds = ("an earlier run" if w.kind == "slot" else f"the {w.kind} {w.name}" for w in run.waiting_for)
        return Outcome("wait", f"{subject} is waiting for {' and '.join(holds)}.", run.run_id)
    state = {
        "buffered": "has not been sent yet",
        "dispatching": "is being sent",
        "queued": "is waiting for a worker",
        "running": "is running",
        "retrying": "is waiting for its next try",
    }.get(run.state) or ending_words(run.state)
    return Outcome(tone(run.state), f"{subject} {state}.", run.run_id)


def _cancel(run: RunRecord, was_already: bool) -> Outcome:
    if run.state in OPEN_STATES:
        return Outcome(
            "wait", "Its worker has been asked to stop, but the run has not ended yet.", run.run_id
        )
    if run.state in STOPPED_STATES:
        text = f"The run was {run.state}{' already' * was_already}."
        return Outcome("info" if was_already else "good", text, run.run_id)
    return Outcome("warn", f"Nothing was stopped: the run {ending_words(run.state)} first.", run.run_id)


def _backfill(backfill: Progress | None) -> Outcome:
    if backfill is None:
        return Outcome("info", "The backfill has ended, and no due time needed a run.")
    if not backfill.is_over:
        return Outcome("good", "The backfill has begun.")
    is_good = all(tone(state) == "good" for state, _ in backfill.endings)
    return Outcome("good" if is_good else "warn", f"The backfill has ended: {_endings(backfill)}.")


def _cancel_backfill(backfill: Progress | None, was_already: bool) -> Outcome:
    if backfill is None:
        return Outcome("info", "The backfill has ended without a run.")
    if not backfill.is_over:
        still = counted(backfill.total - backfill.closed, "run")
        return Outcome("wait", f"The backfill starts nothing more, and still has {still} open.")
    if was_already:
        return Outcome("warn", f"Nothing was stopped, since the backfill had ended: {_endings(backfill)}.")
    return Outcome("good", f"The backfill has ended: {_endings(backfill)}.")


def _endings(backfill: Progress) -> str:
    return ", ".join(f"{count:,} {words(state)}" for state, count in backfill.endings)
