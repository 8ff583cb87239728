"""Decides what may be forgotten: a finished schedule, and a schedule's old revisions."""

from collections.abc import Iterable

from ...messages.definition import Definition
from ..sla.model import DeadlineRange
from .draft import Draft
from .history import record_own_change
from .model import Revision, Run, Schedule
from .revisions import begin_revision

IDLE_SECONDS = 7 * 86_400.0


def idle_since(draft: Draft) -> float | None:
    """Returns since when a schedule has had no work, with its times over or its actions used up.

    One that has no times at all exists to be triggered, and is never idle.
    """
    record = draft.record
    if record.next_time is not None or draft.active_runs or draft.tail:
        return None
    is_live = record.status in ("active", "exhausted")
    if record.unslotted or record.backfills or not (is_live and draft.definition.times.has_times):
        return None
    has_changed = draft.out.runs or draft.out.revisions
    return draft.now if has_changed or record.idle_since is None else record.idle_since


def retire(draft: Draft) -> None:
    """Deletes a schedule that has been idle for a week, keeping just enough that a put will not rerun it."""
    since = idle_since(draft)
    if since is None or draft.now < since + IDLE_SECONDS:
        return
    record, past, status = draft.record, draft.definition, draft.record.status
    tombstone = Definition(times=past.times, remaining_actions=past.remaining_actions, labels=past.labels)
    begin_revision(draft, "deleted", note="finished, and idle for 7 days", definition=tombstone)
    record_own_change(draft, "delete_schedule", status)
    record.retired = True
    record.last_result = record.last_failure = record.last_failed_run = record.last_holder = None
    draft.out.forgets_revisions = True


def can_begin_history(revision: Revision, before: float) -> bool:
    """Says whether a revision is old enough, and neither it nor a later one needs an earlier one."""
    is_an_edit = revision.number == revision.definition_revision
    return is_an_edit and revision.status == "active" and max(revision.time, revision.after) < before


def oldest_revision_in_use(
    schedule: Schedule, other_runs: Iterable[Run], deadline_ranges: Iterable[DeadlineRange]
) -> int:
    """Returns the oldest definition that is needed. It never falls, since new work takes the current one."""
    record = schedule.record
    runs = (*schedule.active_runs.values(), *other_runs)
    revisions = [run.definition_revision for run in runs if run.definition_revision is not None]
    revisions += [backfill.definition_revision for backfill in record.backfills]
    revisions += [each.definition_revision for each in deadline_ranges]
    return min([record.definition_revision, *revisions])
