"""Says what must be read from the store before a transition, which itself reads nothing."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from ...messages.commands import CancelRun, Change, DeleteSchedule, Pause, PutSchedule, Resume
from ...messages.definition import Definition
from ...messages.events import Completed, Event, RunEvent, Started
from ...messages.internal import Due, Expired, PoolGranted, Published, Requested
from ...messages.names import format_run_id, parent_id_of, parse_run_id
from .effects import Input, Resend, Rewind, Wake
from .model import Run, Schedule
from .watched_jobs import candidate_times


class Named(NamedTuple):
    """The ids of runs and requests to read, each with its schedule's key."""

    runs: list[tuple[str, str]]
    requests: list[tuple[str, str]]


def named_by(inputs: Mapping[str, Sequence[Input]], schedules: Mapping[str, Schedule]) -> Named:
    """Returns the runs and requests that the inputs name. Active runs are at hand, and are left out."""
    runs: list[tuple[str, str]] = []
    requests: list[tuple[str, str]] = []
    for key, items in inputs.items():
        schedule = schedules[key]
        for item in items:
            run_id = None
            if type(item) is Requested:
                request = item.request
                if isinstance(request, RunEvent):
                    if (run_id := request.run_id) is None:
                        runs += [(key, each) for each in _watched_runs(key, schedule.definition, request)]
                else:
                    runs += _runs_of_command(key, request, item.definition)
                    # Only a success is remembered, and a name that was never put has had none.
                    if request.request_id and schedule.record.revision:
                        requests.append((key, request.request_id))
            elif type(item) is not Due and isinstance(item, _NAMING_A_RUN):
                run_id = item.run_id
            if run_id is not None and run_id not in schedule.active_runs:
                runs.append((key, run_id))
                parent_id = parent_id_of(run_id) if "~s" in run_id else None
                if parent_id is not None and parent_id not in schedule.active_runs:
                    runs.append((key, parent_id))
    return Named(runs, requests)


_NAMING_A_RUN = (Published, Resend, Rewind, Wake, PoolGranted)


def needs_pool_waiters(schedule: Schedule, inputs: Iterable[Input]) -> bool:
    """Says whether a transition may affect all the tries of a schedule that wait for pools."""
    requests = (item.request for item in inputs if type(item) is Requested)
    return schedule.record.has_unreviewed_pool_waiters or any(
        isinstance(request, PutSchedule | Pause | Resume | DeleteSchedule)
        or (isinstance(request, CancelRun) and parse_run_id(request.run_id) is None)
        for request in requests
    )


def needs_unslotted_runs(inputs: Iterable[Input]) -> bool:
    """Says whether a transition may affect every open run of a schedule."""
    requests = (item.request for item in inputs if type(item) is Requested)
    return any(type(request) is PutSchedule and request.withdraw for request in requests)


def _watched_runs(key: str, definition: Definition, event: Event | Expired) -> list[str]:
    times = () if isinstance(event, Expired) else candidate_times(definition, event)
    return [format_run_id(key, time) for time in times if time is not None]


def _runs_of_command(key: str, command: Change, definition: Definition | None) -> Sequence[tuple[str, str]]:
    if definition is None:
        return [(key, command.run_id)] if isinstance(command, CancelRun) else ()
    # All of them: after the clock has jumped back, times ahead of it have run too.
    return [(key, format_run_id(key, at)) for at in definition.times.at]


def late_completions(
    schedule: Schedule, inputs: Sequence[Input], runs: Mapping[str, Run]
) -> Iterator[tuple[Run, float]]:
    """Yields each completed run whose dropped starts may have the wrong cause, and from when they may.

    That is from its end, or from its beginning if its worker turns out to report nothing but completions.
    """
    events = [item.request for item in inputs if isinstance(item, Requested)]
    announced = {event.run_id for event in events if isinstance(event, Started)}
    for event in events:
        if isinstance(event, Completed) and (run := runs.get(event.run_id or "")):
            run = runs.get(run.parent_id, run)
            is_silent = run.state == "queued" and run.run_id not in announced
            is_news = is_silent and not schedule.record.completes_silently
            since = (event.start_time if is_news else event.time) or 0.0
            if run.blocked_until is not None and run.blocked_until > since:
                yield run, since


def earlier_revisions(schedule: Schedule, named: Iterable[Run]) -> set[int]:
    """Returns the revisions of the past definitions that these runs and the active ones have frozen."""
    current = schedule.record.definition_revision
    revisions = (run.definition_revision for runs in (schedule.active_runs.values(), named) for run in runs)
    return {revision for revision in revisions if revision is not None and revision != current}


def has_a_past(schedule: Schedule, runs: Iterable[Run]) -> bool:
    """Says whether `late_completions` or `earlier_revisions` could find anything, which is rare."""
    current = schedule.record.definition_revision
    for run in runs:
        if run.blocked_until is not None or (run.definition_revision or current) != current:
            return True
    return False
