"""How much of a schedule's past definitions and pauses may be forgotten."""

from collections.abc import Iterable

from ..sla.model import Stretch
from .model import Era, Run, Schedule


def can_begin_history(era: Era, before: float) -> bool:
    """It is old enough, and no account of it or of a later era needs an earlier one."""
    is_an_edit = era.revision == era.definition_revision
    return is_an_edit and era.status == "active" and max(era.time, era.after) < before


def oldest_revision_in_use(
    schedule: Schedule, beside_line: Iterable[Run], stretches: Iterable[Stretch]
) -> int:
    """It never falls, since whatever is new takes the current definition."""
    record = schedule.record
    runs = (*schedule.line.values(), *beside_line)
    revisions = [run.definition_revision for run in runs if run.definition_revision is not None]
    revisions += [backfill.definition_revision for backfill in record.backfills]
    revisions += [stretch.definition_revision for stretch in stretches]
    return min([record.definition_revision, *revisions])
