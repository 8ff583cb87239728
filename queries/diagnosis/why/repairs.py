"""Tells what `rerun` and `skip` have done to a due time, and when to use them."""

from ....rules.runs.due_time_status import status_of
from ....rules.runs.model import Run
from ..wording import excerpt, local, run_command
from .facts import Facts
from .no_run import backfill_advice


def rerun_opening(facts: Facts, run: Run) -> str:
    asked = f"{_by(run.by.requested_by if run.by else None)} at {facts.at(run.buffered_time)}"
    replaced = f", in place of {run.rerun_of}" if run.rerun_of else ""
    opening = f"A rerun of {local(facts.time, facts.timezone)} was asked for{asked}{replaced}."
    if run.repair is not None and run.repair.follows:
        opening += f" It follows the rerun {run.repair.follows[-1]}."
    if run.repair is not None and run.repair.cascade and run.is_open:
        opening += " It starts once all its dependants have their reruns."
    return opening


def skip_sentence(facts: Facts, run: Run) -> str:
    assert run.repair is not None
    note = f", with the note {excerpt(run.repair.skip_note)}" if run.repair.skip_note else ""
    asked = f"{_by(run.by.stopped_by if run.by else None)} at {facts.at(run.skip_time or facts.now)}{note}"
    subject = "It" if run.reason == "by_request" else "Its due time"
    return f"{subject} was skipped on request{asked}, so that nothing waits for it."


def repair_advice(facts: Facts, run: Run) -> list[str]:
    """Suggests how to run an unsuccessful due time again, unless that is settled or under way."""
    runs = [run, *facts.manual_runs]
    if any(each.repair for each in runs) and status_of(runs) != "unsuccessful":
        return []
    backfill = backfill_advice(facts)
    # A backfill would not bring back the dependants that have been missed meanwhile.
    is_needed = facts.has_dependants and run.count == 1
    if not (backfill and (run.step_count or run.from_rerun or is_needed)):
        return backfill
    latest = max((each for each in runs if not each.is_trigger), key=lambda each: each.buffered_time)
    what = "the steps that did not succeed" if latest.step_count else "it"
    if is_needed:
        rerun = run_command("rerun", latest.run_id, "--downstream")
        return [f"To run {what} again, and then the schedules that need it: {rerun}"]
    return [f"To run {what} again: {run_command('rerun', latest.run_id)}"]


def _by(sender: str | None) -> str:
    return f" by {sender}" if sender else ""
