"""Reads from a nominal time's runs when a thing happened, and whether the time is excused."""

import math
from collections.abc import Iterator, Sequence

from ...messages.violations import ViolationType
from ..runs.due_time_status import deciding_run, status_of
from ..runs.model import Run
from ..runs.pickup import is_only_claimed


def happened_time(runs: Sequence[Run], step: str, violation_type: ViolationType) -> float | None:
    """Returns the earliest start or success of the run or of its step, in any try, backfill or rerun."""
    is_start = violation_type == "START_TIME_BREACH"
    times = (time for run in runs if not _ran_ahead(run) for time in _times(run, step, is_start))
    return min((time for time in times if time is not None), default=None)


def may_have_begun_unheard(runs: Sequence[Run], step: str) -> bool:
    """Says whether a worker has the run or its step claimed ahead. It reports such a beginning afterwards."""
    rows: list[Run] = []
    for run in runs:
        rows += [run.step_runs[step]] if step in run.step_runs else [run, *run.step_runs.values()]
    return any(row.state == "running" and is_only_claimed(row) for row in rows)


def _ran_ahead(run: Run) -> bool:
    """Says whether a backfill sent the run before its time had come, as the first release's could."""
    return run.from_backfill and (run.first_dispatch_time or run.dispatch_time or 0.0) < run.nominal_time


def _times(run: Run, step: str, is_start: bool) -> Iterator[float | None]:
    if is_start and step in run.step_runs:
        # Its row can fail without a worker, so only a worker's word proves that it began.
        yield from _times(run.step_runs[step], "", is_start)
    elif step:
        if times := run.steps.get(step):
            yield times.success_time
            if is_start:
                yield from (times.start_time, times.failure_time)
    elif is_start:
        # Any word from a worker proves a start no later than itself.
        yield from (run.current_try.start_time, run.alive_time)
        for past in run.earlier_tries:
            yield past.start_time
    else:
        yield run.close_time if run.state == "succeeded" else None
        yield from _earlier_success_times(run)
        if run.state == "succeeded" and any(map(_earlier_success_times, run.step_runs.values())):
            steps = (name for name, row in run.step_runs.items() if row.state == "succeeded")
            yield max((run.steps[name].success_time or math.inf for name in steps), default=None)


def _earlier_success_times(run: Run) -> list[float | None]:
    """Returns the ends of the tries that were retried only because word of their success came late."""
    return [past.close_time for past in run.earlier_tries if past.state == "succeeded"]


def automatic_run(runs: Sequence[Run]) -> Run | None:
    return next((run for run in runs if not run.manual), None)


def is_withdrawn(run: Run) -> bool:
    """Says whether a person or the schedule's own limit dropped the run. A pause on failure is neither."""
    return run.reason in ("paused", "deleted", "exhausted", "recovered") and run.cause is None


def is_excused(run: Run | None, limit: float, deleted_time: float | None) -> bool:
    """Says whether the run was withdrawn or skipped, or its schedule deleted before a worker began it.

    None of these undoes a deadline that had passed by then, however late that is judged.
    """
    if run is None:
        return False
    if (is_withdrawn(run) and closed_by(run, limit)) or (run.skip_time or math.inf) <= limit:
        return True
    if deleted_time is None or deleted_time > limit:
        return False
    return not (started_by(run, deleted_time) or closed_by(run, deleted_time))


def is_not_needed(runs: Sequence[Run], step: str) -> bool:
    """Says whether a step was left out by its own `when`, and so has no deadline."""
    run = deciding_run(runs) if step else None
    return run is not None and step in run.step_runs and run.step_runs[step].reason == "not_needed"


def is_skipped(runs: Sequence[Run]) -> bool:
    """Says whether the `skip` command has settled the time."""
    return any(run.skip_time for run in runs) and status_of(runs) == "skipped"


def could_have_met(runs: Sequence[Run], limit: float, deleted_time: float | None) -> bool:
    """Says whether a time needs its own verdict: it is excused, or a run existed in time and was sent."""
    return any(
        is_excused(run, limit, deleted_time) or (run.attempt >= 1 and existed_by(run, limit)) for run in runs
    )


def existed_by(run: Run, limit: float) -> bool:
    """Says whether the run had a row by `limit`, or had begun without one, as a watched job can."""
    return run.buffered_time <= limit or started_by(run, limit)


def started_by(run: Run, limit: float) -> bool:
    return any(time is not None and time <= limit for time in _times(run, "", is_start=True))


def closed_by(run: Run, limit: float) -> bool:
    return run.close_time is not None and run.close_time <= limit
