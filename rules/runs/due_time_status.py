"""Says where one due time stands, going by all its runs: the automatic one, backfills and reruns.

The latest rerun decides. What succeeded before it was made no longer counts.
"""

from collections.abc import Iterable
from typing import Literal

from .model import Run

DueTimeStatus = Literal["succeeded", "open", "skipped", "unsuccessful"]

_BEST_FIRST: tuple[DueTimeStatus, ...] = ("succeeded", "open", "skipped", "unsuccessful")


def status_of(runs: Iterable[Run]) -> DueTimeStatus:
    """Returns the status of the time that these runs share. "skipped" means by the `skip` command."""
    run = deciding_run(runs)
    return "unsuccessful" if run is None else _status_of_run(run)


def deciding_run(runs: Iterable[Run]) -> Run | None:
    """Returns the run that gives the time its status. Of several that would, it is the newest."""
    counted = [run for run in runs if not (run.is_trigger or _is_withdrawn_rerun(run))]
    since = max((run.buffered_time for run in counted if run.from_rerun), default=0.0)
    return min(
        (run for run in counted if run.buffered_time >= since),
        key=lambda run: (_BEST_FIRST.index(_status_of_run(run)), -run.buffered_time),
        default=None,
    )


def _is_withdrawn_rerun(run: Run) -> bool:
    """Says whether a rerun was cancelled before it was sent, and so has changed nothing."""
    return run.from_rerun and run.attempt < 1 and run.stop is not None and run.skip_time is None


def _status_of_run(run: Run) -> DueTimeStatus:
    if run.state in ("succeeded", "sent"):
        return "succeeded"
    if run.is_open:
        return "open"
    return "unsuccessful" if run.skip_time is None else "skipped"
