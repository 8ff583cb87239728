"""Reads from a run's row whether a worker has had it, and since when."""

from .model import Run


def was_taken(run: Run) -> bool:
    """Says whether any worker has reported on the run."""
    current = run.current_try
    has_reported = current.start_time or run.alive_time or current.completion_time
    return bool(has_reported) or any(past.start_time for past in run.earlier_tries)


def is_only_claimed(run: Run) -> bool:
    """Says whether a worker has claimed the current try ahead, and has not said that it began."""
    current = run.current_try
    return current.claim is not None and current.start_time is None and current.completion_time is None


def began(run: Run) -> float | None:
    """Returns when the job began or, if no worker has said, when its start was sent."""
    return run.current_try.start_time or run.current_try.sent_time
