"""Changes a schedule's definition or status, and counts the actions that it has used."""

import math
from typing import Any

from msgspec.structs import replace

from ...messages.definition import Definition
from ...messages.plain_words import ending_words
from ...messages.states import FAILED_STATES
from . import outcomes
from .buffer import add_dropped, add_range, buffer_due, expect, may_share_rows, split_ranges, take_due
from .catch_up import begin_catch_up, end_catch_up
from .draft import Draft
from .generation import generate, next_due_time
from .history import record_own_change
from .model import Revision, Run, ScheduleStatus
from .notices import announce_pause
from .upstream_gate import change_upstreams


def begin_revision(
    draft: Draft,
    status: ScheduleStatus,
    *,
    note: str | None = None,
    definition: Definition | None = None,
    catch_up: bool = False,
    pause_end: float | None = None,
) -> None:
    """Gives the schedule a new status or definition.

    The times due so far are settled first, so that none falls between two revisions. With `pause_end`, the
    revision is in force from that instant, however long ago it was.
    """
    record = draft.record
    second = math.floor(draft.now) if pause_end is None else math.ceil(pause_end) - 1
    was_paused, is_failure = record.paused, status == "paused_on_failure"
    # A failure during a timed pause takes its end away, which people must hear of.
    is_new_pause = not was_paused or (is_failure and record.status != status)
    same_times = definition is None or definition.times == draft.definition.times
    is_watched = not (definition or draft.definition).capabilities.is_sent
    withdrawn: list[Run] = []
    if record.status == "active":
        withdrawn = _settle_due_times(draft, status, may_hold_back=same_times and not is_watched)
    # Only a row of its own excuses a buffered time from its deadlines.
    is_excused = status != "active" and record.deadlines_until is not None
    if is_excused or not may_share_rows(definition or draft.definition, "skip"):
        split_ranges(draft)
    if status != "active" or is_watched:
        end_catch_up(draft)
    if not draft.definition.capabilities.is_sent:
        # The job has been started for these times already, so the change must not drop or send them.
        for run in draft.waiting():
            expect(draft, run)
            if definition is None and not run.manual:
                record.actions_used += 1
    # A paused schedule keeps its place, in case the resume asks to catch up on the same times.
    keeps_place = was_paused and same_times and (catch_up or status in ("paused", "paused_on_failure"))
    if not (keeps_place or record.catch_up_overflows):
        record.cursor = max(record.cursor, second)

    if draft.definition.after or (definition and definition.after):
        change_upstreams(draft, status, definition or draft.definition)
    record.revision += 1
    record.status, record.note = status, note
    if not record.paused:
        record.pause = None
    if definition is not None:
        draft.definition, record.definition_revision = definition, record.revision
    after, catches_up = max(record.cursor, second), keeps_place and status == "active"
    withdrawn_after = withdrawn[0].nominal_time - 1 if withdrawn and not is_failure else None
    add_revision(draft, after, definition=definition, catches_up=catches_up, withdrawn_after=withdrawn_after)
    if pause_end is not None:
        draft.out.revisions[-1] = replace(draft.out.revisions[-1], time=pause_end, ends_timed_pause=True)
    if keeps_place and record.next_time is not None and record.next_time <= draft.now:
        begin_catch_up(draft, after)
    draft.out.generator_is_stale = True
    if draft.definition.sla is not None or record.deadlines_until == math.inf:
        record.deadlines_until = after if draft.definition.sla is None else math.inf
        draft.out.dirty_times.add(None)

    if record.paused and is_new_pause:
        announce_pause(draft)
    for run in withdrawn:
        outcomes.skip_inactive(draft, run)
    skip_while_inactive(draft)


def add_revision(draft: Draft, after: int, **details: Any) -> None:
    """Adds the record's new revision to the history, and finds its first due time."""
    record, is_active = draft.record, draft.record.status == "active"
    record.next_time = next_due_time(draft.key, draft.definition, record.cursor) if is_active else None
    is_used_up = unpaused_status(draft.definition, record.actions_used) == "exhausted"
    state = record.status, record.definition_revision, record.note
    revision = Revision(
        record.revision, after, draft.now, *state, is_used_up=is_used_up, by=draft.by, **details
    )
    draft.out.revisions.append(revision)


def _settle_due_times(draft: Draft, status: ScheduleStatus, *, may_hold_back: bool) -> list[Run]:
    """Records the times that are due, unless a catch-up can go on with them in the next revision.

    Returns the rows of the times that a catch-up had held back, which must be skipped whatever their jitter.
    """
    record = draft.record
    due = generate(draft.key, record.revision, draft.definition, record.cursor, draft.now, ignore_jitter=True)
    if status == "active" and may_hold_back:
        take_due(draft, due)
        return []
    overruns = buffer_due(draft, due)
    record.catch_up_overflows = False
    if status != "active" and record.catch_up_until is not None:
        return [add_range(draft, overrun) for overrun in overruns]
    for overrun in overruns:
        add_dropped(draft, overrun)
    return []


def pause_after_failure(draft: Draft, run: Run) -> None:
    """Pauses the schedule under `pause_on_failure`, if the try that has just ended left its run failed."""
    would_go_on = draft.record.status in ("active", "exhausted") or draft.record.paused_until is not None
    can_pause = draft.definition.pause_on_failure and would_go_on
    if can_pause and run.state in FAILED_STATES and not run.step:
        status = draft.record.status
        keep_paused(draft)
        begin_revision(draft, "paused_on_failure", note=f"run {run.run_id} {ending_words(run.state)}")
        record_own_change(draft, "pause", status)


def keep_paused(draft: Draft) -> None:
    """Takes the end away from a pause, since something else now wants the schedule paused too."""
    if draft.record.pause is not None:
        draft.record.pause = replace(draft.record.pause, until=None)


def unpaused_status(definition: Definition, actions_used: int) -> ScheduleStatus:
    limit = definition.remaining_actions
    return "exhausted" if limit is not None and actions_used >= limit else "active"


def use_actions(draft: Draft, count: int) -> None:
    """Counts actions against `remaining_actions`. A negative count gives them back."""
    record = draft.record
    record.actions_used = max(0, record.actions_used + count)
    if draft.definition.remaining_actions is not None and record.status in ("active", "exhausted"):
        status = unpaused_status(draft.definition, record.actions_used)
        if status != record.status:
            begin_revision(draft, status)


def skip_while_inactive(draft: Draft) -> None:
    """Skips the buffered starts of a schedule that is not active.

    One that jitter still holds back is left, since the schedule may be active again by its time.
    """
    status = draft.record.status
    if status == "active":
        return
    for run in draft.waiting():
        if status == "deleted" or (not run.manual and run.actual_time <= draft.now):
            outcomes.skip_inactive(draft, run)
