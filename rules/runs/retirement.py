"""A schedule whose times are over, or whose actions are used up, goes after a week without work."""

from ...messages.definition import Definition
from .draft import Draft
from .revisions import begin_revision

IDLE_SECONDS = 7 * 86_400.0


def idle_since(draft: Draft) -> float | None:
    """None unless it is finished. One that has no times at all exists to be triggered, and stays."""
    record, times = draft.record, draft.definition.times
    if (
        record.next_time is not None
        or draft.active_runs
        or draft.tail
        or record.unslotted
        or record.backfills
    ):
        return None
    has_times = bool(times.at or times.cron or times.calendar or times.every_seconds)
    if not (has_times and record.status in ("active", "exhausted")):
        return None
    return (
        draft.now if record.idle_since is None or draft.out.runs or draft.out.revisions else record.idle_since
    )


def retire(draft: Draft) -> None:
    """Leaves a tombstone: just enough that putting the schedule again does not run it again."""
    since = idle_since(draft)
    if since is None or draft.now < since + IDLE_SECONDS:
        return
    record, past = draft.record, draft.definition
    tombstone = Definition(times=past.times, remaining_actions=past.remaining_actions, labels=past.labels)
    begin_revision(draft, "deleted", note="finished, and idle for 7 days", definition=tombstone)
    record.retired = True
    record.last_result = record.last_failure = record.last_failed_run = record.last_holder = None
    draft.out.forgets_revisions = True
