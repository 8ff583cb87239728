"""Applies producers' commands. A refusal is raised before anything has changed."""

import math
from itertools import zip_longest

import msgspec

from ...messages.celery_tasks import input_problems
from ...messages.commands import (
    Backfill,
    CancelRun,
    Change,
    DeleteSchedule,
    Pause,
    PutSchedule,
    Rerun,
    Resume,
    Skip,
    Trigger,
)
from ...messages.definition import Definition
from ...messages.errors import Refusal, problems_of, quoted
from ...messages.internal import DroppedTimes, DueTime
from ...messages.limits import MAX_PAGE_ITEMS
from ...messages.names import format_run_id, split_key
from ...messages.replies import failure, success
from ...messages.values import unpack_value
from ..times import check_new_expressions, timetable
from . import outcomes
from .backfills import begin_backfill, cancel_backfill
from .buffer import add_dropped, add_start, on_due, room_in_buffer
from .draft import Draft
from .effects import Reply
from .generation import generate
from .history import before_command, record_command
from .pauses import pause
from .reruns import rerun
from .revisions import begin_revision, keep_paused, unpaused_status
from .skips import skip
from .stopping import request_stop
from .windows import has_room_for_trigger, trigger_warning
from .withdrawal import finish_withdrawal, start_again, withdraw_admitted

_LATE_AT_SECONDS = 3_600


def on_command(draft: Draft, command: Change, definition: Definition | None) -> Reply:
    """Applies a command and returns its reply. A repeated request gets the first reply again."""
    request_id = command.request_id
    if request_id is not None:
        stored = draft.prefetched.replies.get((draft.key, request_id))
        if earlier := draft.out.remembered.get(request_id, stored):
            return earlier
    before = before_command(draft, command)
    try:
        result = _apply(draft, command, definition)
    except Refusal as refusal:
        return failure(refusal.code, str(refusal))
    record_command(draft, command, before, result)
    reply = success(result)
    if request_id is not None and not getattr(command, "dry_run", False):
        draft.out.remembered[request_id] = reply
    return reply


def no_such_schedule(key: str) -> Refusal:
    namespace, name = split_key(key)
    return Refusal(f"schedule: there is no {quoted(name)} in the namespace {namespace}", code="not_found")


def _apply(draft: Draft, command: Change, definition: Definition | None) -> dict[str, object] | None:
    record = draft.record
    match command:
        case PutSchedule() if definition is not None:
            result = _put(draft, command, definition)
            return {"conflict_token": record.revision, **result}
        case CancelRun():
            _cancel(draft, command)
        case _ if record.status == "deleted":
            raise no_such_schedule(draft.key)
        case Pause():
            return pause(draft, command)
        case Resume() if record.paused:
            status = unpaused_status(draft.definition, record.actions_used)
            begin_revision(draft, status, note=command.note, catch_up=command.catch_up)
        case DeleteSchedule():
            _delete(draft, command.note)
        case Trigger() | Backfill() | Rerun() if not draft.definition.capabilities.is_sent:
            raise Refusal(f"schedule: {quoted(draft.name)} is only watched, so Dueline cannot start it")
        case Trigger():
            warning = trigger_warning(draft)
            return {"run_id": _trigger(draft, command)} | ({"warning": warning} if warning else {})
        case Backfill():
            result = begin_backfill(draft, command)
            _take_overdue_times(draft)
            return result
        case Rerun():
            _take_overdue_times(draft)
            return rerun(draft, command)
        case Skip():
            return skip(draft, command)
    return None


def _put(draft: Draft, command: PutSchedule, definition: Definition) -> dict[str, object]:
    """Stores the definition unless it is to be left out, and returns what the options add to the result."""
    record, conflict_token = draft.record, command.conflict_token
    is_new = record.status == "deleted"
    if conflict_token is not None:
        if command.if_absent:
            raise Refusal("if_absent: cannot go with a conflict_token, which only an existing schedule has")
        if is_new:
            raise no_such_schedule(draft.key)
        if str(conflict_token) != str(record.revision):
            message = f"conflict_token: is {record.revision} by now, not {conflict_token}"
            raise Refusal(message, code="conflict")
    withdrawn: list[str] = []
    if is_new or not (command.if_absent or means_the_same(definition, draft.definition)):
        previous = draft.definition
        # Here and not at the gateway, which cannot know what the schedule already runs on.
        if definition.times.cron:
            with problems_of(draft.name):
                check_new_expressions(definition.times, None if is_new else previous.times)
        admitted = withdraw_admitted(draft, definition) if command.withdraw else []
        _replace_definition(draft, definition)
        withdrawn = finish_withdrawal(draft, admitted) if command.withdraw else []
        _take_past_at_times(draft, previous)
    result: dict[str, object] = {"created": is_new} if command.if_absent else {}
    return result | {"withdrawn": withdrawn[:MAX_PAGE_ITEMS]} if command.withdraw else result


def _replace_definition(draft: Draft, definition: Definition) -> None:
    record, previous = draft.record, draft.definition
    is_new = record.status == "deleted"
    if definition.remaining_actions != previous.remaining_actions or (is_new and not record.retired):
        record.actions_used = 0
    if is_new and record.revision:
        _reset_counts(draft)
    if definition.paused:
        keep_paused(draft)
    if record.paused and definition.paused is not False:
        begin_revision(draft, record.status, note=record.note, definition=definition)
    else:
        status = "paused" if definition.paused else unpaused_status(definition, record.actions_used)
        begin_revision(draft, status, definition=definition)


def means_the_same(one: Definition, other: Definition) -> bool:
    """Says whether two definitions differ in nothing but their source."""
    return msgspec.structs.replace(one, source=None) == msgspec.structs.replace(other, source=None)


def _reset_counts(draft: Draft) -> None:
    """Clears the counts and results of a name that is put again. It keeps its holder and its cursor."""
    record = draft.record
    record.action_count, record.retired = 0, False
    record.overlap_skipped = record.missed_catchup_window = record.buffer_dropped = 0
    record.last_result = record.last_failure = record.last_failed_run = None
    record.last_result_time = record.last_failure_time = 0.0


def _take_past_at_times(draft: Draft, previous: Definition) -> None:
    """Buffers or drops each new `at` that is behind the cursor, where the generator never looks."""
    spec = draft.definition.times
    if not spec.at:
        return
    table, seen = timetable(spec), set(previous.times.at)
    for at in spec.at:
        is_due = at <= draft.record.cursor and at not in seen and table.next_after(at - 1) == at
        row = draft.find(format_run_id(draft.key, at)) if is_due else None
        if row and row.reason == "withdrawn" and row.skip_time and at >= draft.now - _LATE_AT_SECONDS:
            draft.edit(row).repair = None  # it has been moved back, so it counts again
            start_again(draft, row)
        if row or not is_due:
            continue
        due = DueTime(at, at, table.previous_before(at))
        if at < draft.now - _LATE_AT_SECONDS:
            # It has no cause, since the scheduler was not late.
            outcomes.miss(draft, add_start(draft, due), "not_buffered", None)
        elif not room_in_buffer(draft):
            add_dropped(draft, DroppedTimes("buffer_overrun", due, at, 1))
        else:
            # Its actual time is now: it is due at once, and the scheduler is not late.
            add_start(draft, DueTime(at, max(at, draft.now), due.previous_nominal_time))
            revision = draft.out.revisions[-1]
            draft.out.revisions[-1] = msgspec.structs.replace(revision, late_times=(*revision.late_times, at))


def _delete(draft: Draft, note: str | None) -> None:
    begin_revision(draft, "deleted", note=note)
    draft.record.backfills = ()
    if holder := draft.holder:
        outcomes.withdraw(draft, holder)


def _trigger(draft: Draft, command: Trigger) -> str:
    steps = draft.definition.steps
    takers = (
        job for job, step in zip_longest(draft.definition.jobs(), steps.values()) if not (step and step.input)
    )
    is_celery = any(job.capabilities.uses_celery_messages for job in takers)
    if is_celery and (problems := input_problems(unpack_value(command.input))):
        raise Refusal(*problems)
    draft.record.manual_count += 1
    has_room = room_in_buffer(draft) > 0 or has_room_for_trigger(draft)
    second = math.floor(draft.now)
    due = DueTime(second, draft.now, timetable(draft.definition.times).previous_before(second))
    run = add_start(draft, due, f"t{draft.record.manual_count}", command.overlap)
    run.input = command.input
    if not has_room:
        outcomes.miss_overrun(draft, run)
    _take_overdue_times(draft)
    return run.run_id


def _take_overdue_times(draft: Draft) -> None:
    """Buffers the times that the generator is late with, so that a manual run cannot take their slot."""
    record = draft.record
    if record.next_time is not None and record.next_time <= draft.now and not record.catch_up_overflows:
        on_due(draft, generate(draft.key, record.revision, draft.definition, record.cursor, draft.now))


def _cancel(draft: Draft, command: CancelRun) -> None:
    run = draft.find(command.run_id)
    if run is None:
        if not cancel_backfill(draft, command.run_id):
            raise Refusal(f"run_id: no run has the id {quoted(command.run_id)}", code="not_found")
    elif run.is_open:
        request_stop(draft, run, "terminate" if command.terminate else "cancel")
