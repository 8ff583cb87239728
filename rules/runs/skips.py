"""Skips one due time on request: it will not run, and nothing waits for it."""

from msgspec.structs import replace

from ...messages.commands import Skip
from ...messages.errors import Refusal, quoted
from ...messages.internal import DueTime
from ...messages.names import format_run_id
from ..times import Timetable, timetable
from . import outcomes
from .buffer import add_start, split_ranges
from .draft import Draft
from .due_time_status import deciding_run, status_of
from .generation import Times
from .history import mark_stopped
from .model import Repair, Run
from .named_times import NamedTime
from .notices import announce_skip
from .skipped_times import forget_passed_skips
from .watched_jobs import expect_until

MAX_SKIPPED_AHEAD = 1_000


def skip(draft: Draft, command: Skip) -> dict[str, object]:
    """Skips the named time, or else the next, unless this is a dry run. Returns the command's result."""
    split_ranges(draft)  # an open one must not be split later, over the time's own row
    named = draft.named_time(_next_time(draft) if command.time is None else command.time)
    if named.time <= draft.now and not draft.definition.capabilities.events_name_run:
        expect_until(draft, named.time)  # a watched job may have run, and its events be on their way
    runs = [run for run in named.runs_with(draft.out.runs.values()) if not run.is_trigger]
    named.check_is_due(draft.definition.times, runs)
    deciding, status = deciding_run(runs), status_of(runs)
    if deciding and status == "succeeded":
        raise Refusal(f"{deciding.run_id} has succeeded, so there is nothing to skip", code="conflict")
    if begun := next((run for run in runs if run.is_open and _may_have_begun(draft, run)), None):
        raise Refusal(f"{begun.run_id} is {begun.state}; cancel it, and then skip it", code="conflict")
    forget_passed_skips(draft)
    is_ahead = named.time > draft.record.cursor and all(run.manual for run in runs)
    if is_ahead and len(draft.record.skipped_times) >= MAX_SKIPPED_AHEAD:
        raise Refusal(
            f"time: {MAX_SKIPPED_AHEAD:,} times are skipped ahead already; use the schedule's `skip` key",
            code="too_large",
        )
    if not command.dry_run and status != "skipped":
        _skip_runs(draft, named, runs, command.note)
        if is_ahead:
            draft.record.skipped_times = tuple(sorted({*draft.record.skipped_times, named.time}))
    return {
        "run_id": format_run_id(draft.key, named.time),
        "earlier_state": deciding.state if deciding else None,
    }


def skip_ahead_again(draft: Draft) -> None:
    """Gives the times that are skipped ahead their rows again, after a reset has removed those."""
    forget_passed_skips(draft)
    for time in draft.record.skipped_times:
        if time > draft.now:  # an earlier one that the cursor has yet to pass keeps its row
            _skip_runs(draft, NamedTime(time, draft.definition.times), [], None)


def _next_time(draft: Draft) -> int:
    """Returns the first due time that has not come and has not been skipped."""
    times, skipped = Times(draft.key, draft.definition), set(draft.record.skipped_times)
    time = times.table.next_after(times.last_reached(draft.record.cursor, draft.now, jittered=True))
    while time in skipped:
        time = times.table.next_after(time)
    if time is None:
        raise Refusal(f"time: is missing, and {quoted(draft.name)} has no due time ahead")
    return time


def _may_have_begun(draft: Draft, run: Run) -> bool:
    """Says whether a worker may be at work on an open run, or could begin without asking."""
    if run.attempt < 1 or run.state == "retrying":
        return False
    definition = draft.definition_of(run)
    can_be_held_back = definition.claims or not definition.capabilities.is_sent
    return run.state == "running" or bool(definition.steps) or not can_be_held_back


def _skip_runs(draft: Draft, named: NamedTime, runs: list[Run], note: str | None) -> None:
    """Closes the time's open runs, and marks every run. The time gets a row of its own if it has none."""
    table = timetable(named.times)
    if all(run.manual for run in runs):
        due = DueTime(named.time, named.time, table.previous_before(named.time))
        runs = [add_start(draft, due), *runs]
    for run in runs:
        own = draft.edit(run) if run.count == 1 else _take_out_of_range(draft, run, named.time, table)
        if own.is_open:
            outcomes.skip(draft, own, "by_request")
        # A deadline is excused by the first skip, not by a repeat after a rerun.
        own.repair = replace(own.repair or Repair(), skip_time=own.skip_time or draft.now, skip_note=note)
        mark_stopped(draft, own)
        if run.count == 1:
            announce_skip(draft, own)


def _take_out_of_range(draft: Draft, shared: Run, time: int, table: Timetable) -> Run:
    """Splits a row that stands for many times around one of them, and returns that time's own row."""
    last = shared.last_nominal_time or time
    spans = (shared.nominal_time - 1, time - 1), (time - 1, time), (time, last)
    for after, until in spans:
        first, count = table.next_after(after), table.count_between(after, until)
        if first is None or not count:
            continue
        part = replace(shared, current_try=replace(shared.current_try), count=count)
        part.last_nominal_time = table.previous_before(until + 1) if count > 1 else None
        if first != shared.nominal_time:
            part.run_id, part.nominal_time = format_run_id(draft.key, first), first
            part.actual_time = part.desired_time = first
            part.previous_nominal_time = table.previous_before(first)
        draft.out.runs[part.run_id] = part
    return draft.out.runs[format_run_id(draft.key, time)]
