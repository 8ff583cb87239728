"""Matches a watched job's events to its runs. Something else starts it, and they name only the schedule."""

import math

from ...messages.definition import Definition
from ...messages.events import Completed, Event, Started, Step
from ...messages.names import format_run_id
from ..times import timetable
from .buffer import expect, take_due
from .draft import Draft
from .generation import generate
from .model import Run
from .revisions import use_actions

_MAX_CLOCK_LEAD_SECONDS = 30.0
_MAX_START_DELAY_SECONDS = 60.0


def expect_ready_starts(draft: Draft, until: float) -> None:
    """Moves the buffered runs that are due by `until` out of the buffer, to await their events."""
    for run in sorted(draft.waiting(), key=lambda run: run.nominal_time):
        if (run.nominal_time <= until or run.manual) and run.run_id in draft.active_runs:
            expect(draft, run)
            if not run.manual:
                use_actions(draft, 1)


def candidate_times(definition: Definition, event: Event) -> tuple[int | None, int | None]:
    """Returns the latest due time by the event, and the next if a clock slightly ahead may mean it."""
    time = (event.start_time if isinstance(event, Completed) else None) or event.time or 0.0
    table = timetable(definition.times)
    latest, following = table.previous_before(math.floor(time) + 1), table.next_after(math.floor(time))
    if following is None:
        return latest, None
    gap = math.inf if latest is None else following - latest
    return latest, following if following - time <= min(_MAX_CLOCK_LEAD_SECONDS, gap / 4) else None


def run_of(draft: Draft, event: Event) -> Run | None:
    """Returns the run that an event belongs to. It is made now if the generator has not reached it yet."""
    time = _due_time_of(draft, event)
    if time is None:
        return None
    if not draft.definition.capabilities.events_name_run:
        expect_until(draft, time)
    # A due time stays with the protocol that it had, whatever the schedule has been given since.
    run = draft.find(format_run_id(draft.key, time))
    return None if run is None or draft.definition_of(run).capabilities.events_name_run else run


def is_started_by_dueline(draft: Draft, event: Event) -> bool:
    """Says whether Dueline answers for the due time of an event that has no watched run."""
    record, time = draft.record, _due_time_of(draft, event)
    if record.status == "deleted":
        return False
    if time is not None and (run := draft.find(format_run_id(draft.key, time))):
        return draft.definition_of(run).capabilities.is_sent
    # A schedule that was put just after this due time will never start it.
    is_passed_over = (
        time is not None
        and time <= record.cursor
        and (event.time or draft.now) - time <= _MAX_START_DELAY_SECONDS
        and record.status == "active"
        and not record.action_count
    )
    return draft.definition.capabilities.is_sent and not is_passed_over


def _due_time_of(draft: Draft, event: Event) -> int | None:
    time, early = candidate_times(draft.definition, event)
    if early is not None and (time is None or _means_the_early_one(draft, event, time, early)):
        return early
    return time


def expect_until(draft: Draft, time: int) -> None:
    """Gives the due times up to `time` runs that await their events."""
    record = draft.record
    if time > record.cursor and record.status == "active":
        due = generate(draft.key, record.revision, draft.definition, record.cursor, time, ignore_jitter=True)
        take_due(draft, due)
        draft.out.generator_is_stale = True
    expect_ready_starts(draft, time)


def _means_the_early_one(draft: Draft, event: Event, latest: int, early: int) -> bool:
    """Says whether an event that comes just before a due time belongs to that time.

    One that says when the job began does. Any other may end a long run of the latest time.
    """
    if isinstance(event, Started) or (isinstance(event, Completed) and event.start_time is not None):
        return True
    earlier, later = (draft.find(format_run_id(draft.key, time)) for time in (latest, early))
    if later is not None and later.attempt >= 1:
        return True
    if earlier is None or earlier.current_try.completion_time is not None:
        return True
    return isinstance(event, Step) and event.status == "started" and not earlier.alive_time
