"""How much of a schedule's past definitions and pauses may be forgotten."""

from collections.abc import Iterable

from ..sla.model import DeadlineRange
from .model import Revision, Run, Schedule


def can_begin_history(revision: Revision, before: float) -> bool:
    """It is old enough, and no account of it or of a later era needs an earlier one."""
    is_an_edit = revision.number == revision.definition_revision
    return is_an_edit and revision.status == "active" and max(revision.time, revision.after) < before


def oldest_revision_in_use(
    schedule: Schedule, other_runs: Iterable[Run], stretches: Iterable[DeadlineRange]
) -> int:
    """It never falls, since whatever is new takes the current definition."""
    record = schedule.record
    runs = (*schedule.active_runs.values(), *other_runs)
    revisions = [run.definition_revision for run in runs if run.definition_revision is not None]
    revisions += [backfill.definition_revision for backfill in record.backfills]
    revisions += [stretch.definition_revision for stretch in stretches]
    return min([record.definition_revision, *revisions])
