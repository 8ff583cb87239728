"""Holds a start at the gate for a window, an upstream or a pool, and says what it waits for."""

from .draft import Draft
from .model import DEFERRED, Obstacle, Run


def hold(draft: Draft, run: Run, obstacles: tuple[Obstacle, ...]) -> Run:
    """Defers a start until `release`. A retry stays `retrying`. Nothing is written if nothing has changed."""
    if run.waiting_for == obstacles:
        return run
    run = draft.move(run, "deferred") if run.state == "buffered" else draft.edit(run)
    run.waiting_for, run.waited_for = obstacles, obstacles[0]
    if run.state == "deferred":
        run.attempt = DEFERRED
    return run


def release(draft: Draft, run: Run, cleared_time: float) -> Run:
    """Lets a held start go on to the gate's next check. Its DesiredTime is when the obstacle cleared."""
    run = draft.edit(run)
    run.waiting_for = ()
    if run.state == "deferred":
        run.desired_time = max(run.desired_time, min(cleared_time, draft.now))
    return run
