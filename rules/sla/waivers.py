"""Says which deadlines a maintenance window has waived. It goes by the windows as they were."""

import math
from collections.abc import Iterator, Mapping

from ...messages.names import split_key
from ..runs.model import Run
from ..windows import Cover, Period, Windows
from .model import NominalSpan

# Past this many windows in one span, the rest of it is judged as if there were none.
_MAX_PERIODS = 1_000


def cover_of(windows: Windows | None, key: str, labels: Mapping[str, str]) -> Cover | None:
    return windows.cover(split_key(key)[0], labels) if windows else None


def is_waived(
    windows: Windows | None,
    key: str,
    labels: Mapping[str, str],
    nominal_time: int,
    run: Run | None,
    limit: float,
) -> bool:
    """Says whether the time fell in a window with `waive_deadlines`, or one held its run or a step of it.

    That must have been before `limit`. A run that was under way and that the window never held keeps
    its deadlines.
    """
    if windows is None:
        return False
    cover = cover_of(windows, key, labels)
    if cover and _waives(cover.period(nominal_time)):
        return True
    jobs = (run, *run.step_runs.values()) if run else ()
    held = [(job.waited_for.name, job) for job in jobs if job.waited_for and job.waited_for.kind == "window"]
    if not held:
        return False
    until = min(limit, max(_held_until(job) for _, job in held))
    # By name too, since the schedule may have been given the window's labels after this time.
    covers = [cover, *(windows.named(split_key(key)[0], name) for name in {name for name, _ in held})]
    return any(any(map(_waives, each.periods(nominal_time, until, _MAX_PERIODS))) for each in covers if each)


def _held_until(job: Run) -> float:
    """Returns the latest time at which a window can have held a run or a step."""
    if job.attempt < 1 or job.waiting_for or job.state == "retrying":
        return job.close_time or math.inf
    return job.dispatch_time or math.inf


def unwaived_parts(cover: Cover | None, span: NominalSpan) -> Iterator[NominalSpan]:
    """Cuts a span where windows begin and end, and leaves out the times in those that waive."""
    after = span.after
    for period in cover.periods(after + 1, span.last, _MAX_PERIODS) if cover else ():
        first, last = max(after, math.ceil(period.start) - 1), min(span.last, math.ceil(period.end) - 1)
        yield NominalSpan(after, first)
        if not _waives(period):
            yield NominalSpan(first, last)
        after = last
    yield NominalSpan(after, span.last)


def _waives(period: Period) -> bool:
    return any(span.definition.waive_deadlines for span in period.spans)
