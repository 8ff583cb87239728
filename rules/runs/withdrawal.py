"""Takes back the starts that no worker has claimed, for a put with `withdraw`.

A time that the new definition still has is run with that definition, as a rerun. Any other counts as
skipped, so that it has no deadline and nothing waits for it.
"""

from collections.abc import Iterator

from msgspec.structs import replace

from ...messages.definition import Definition
from ...messages.names import format_run_id
from ..times import timetable
from . import outcomes
from .buffer import split_ranges
from .draft import Draft
from .history import mark_stopped
from .model import Repair, Run
from .named_times import NamedTime
from .reruns import add_rerun
from .stopping import send_control


def withdraw_admitted(draft: Draft, new: Definition) -> list[Run]:
    """Closes the admitted runs that no worker has, and returns them. Call it before `new` is in force."""
    withdrawn = []
    run_ids = (*draft.active_runs, *draft.out.runs, *draft.prefetched.unslotted.get(draft.key, ()))
    for run in list(draft.read(list(dict.fromkeys(run_ids)))):
        if not run.is_open or run.step or run.from_backfill or (run.attempt < 1 and not run.waits_for_pool):
            continue
        is_still_due = _is_due(run, new)
        if run.state == "retrying":
            if not is_still_due:
                last = outcomes.take_back_retry(draft, run)
                outcomes.end_run(draft, run, last.state, last.close_time)
        elif _can_be_withdrawn(draft, run, is_still_due):
            for job in _jobs_of(draft, run):
                if job.attempt >= 1 and draft.definition_of(job).capabilities.uses_celery_messages:
                    send_control(draft, job, "cancel")
            withdrawn.append(_close(draft, run))
            if run.attempt >= 1 and not is_still_due and _withdrawn_time_of(draft, run):
                draft.record.actions_used = max(0, draft.record.actions_used - 1)
    return withdrawn


def finish_withdrawal(draft: Draft, withdrawn: list[Run]) -> list[str]:
    """Closes the waiting starts that are no longer due, and starts again the withdrawn ones that are.

    Returns the ids of all that were withdrawn. Call it once the new definition is in force.
    """
    split_ranges(draft)
    definition = draft.definition
    waiting = [run for run in draft.waiting() if not (run.from_backfill or _is_due(run, definition))]
    withdrawn = withdrawn + [_close(draft, run) for run in waiting]
    for run in withdrawn:
        if _is_due(run, definition) and definition.capabilities.is_sent and not draft.record.paused:
            start_again(draft, run)
        elif own := _withdrawn_time_of(draft, run):
            for each in (draft.edit(own), draft.edit(run)):
                each.repair = replace(each.repair or Repair(), skip_time=draft.now)
    return [run.run_id for run in withdrawn]


def start_again(draft: Draft, withdrawn: Run) -> None:
    draft.record.manual_count += 1
    named = NamedTime(withdrawn.nominal_time, draft.definition.times)
    add_rerun(draft, named, f"r{draft.record.manual_count}", withdrawn, [withdrawn])


def _is_due(run: Run, definition: Definition) -> bool:
    time = run.nominal_time
    return not run.is_trigger and timetable(definition.times).next_after(time - 1) == time


def _jobs_of(draft: Draft, run: Run) -> Iterator[Run]:
    return draft.steps_of(run) if run.step_count else iter((run,))


def _can_be_withdrawn(draft: Draft, run: Run, is_still_due: bool) -> bool:
    if run.attempt < 1:
        return not is_still_due  # it has frozen no definition, so it will go by the new one
    for job in _jobs_of(draft, run):
        capabilities = draft.definition_of(job).capabilities
        is_unclaimed = job.is_open and job.state not in ("running", "retrying")
        # A revocation reaches only the workers that are up, so a second start could run the time twice.
        may_run_anyway = capabilities.uses_celery_messages or draft.record.completes_silently
        is_a_retry = job.current_try.number > 1
        if not (is_unclaimed and capabilities.is_sent and capabilities.reports_completion):
            return False
        if is_still_due and (may_run_anyway or is_a_retry):
            return False
    return True


def _close(draft: Draft, run: Run) -> Run:
    closed = outcomes.skip(draft, run, "withdrawn")
    mark_stopped(draft, closed)
    return closed


def _withdrawn_time_of(draft: Draft, run: Run) -> Run | None:
    """Returns the due time's own row if that was withdrawn, now or by an earlier put."""
    if run.is_trigger:
        return None
    rows = draft.read([format_run_id(draft.key, run.nominal_time)])
    return next((row for row in rows if row.reason == "withdrawn"), None)
