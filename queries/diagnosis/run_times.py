"""Works out when things happened to a run, from whichever times its row has."""

from ...rules.runs.model import Run


def ready_time(run: Run) -> float:
    """When the start was both due and in the buffer."""
    return run.buffered_time if run.manual else max(run.actual_time, run.buffered_time)


def generated_time(run: Run) -> float:
    return run.generated_time or run.buffered_time


def was_taken(run: Run) -> bool:
    """Whether any worker has said anything about it."""
    return bool(run.current_try.start_time or run.alive_time or run.current_try.completion_time)


def began(run: Run) -> float | None:
    """When the job began, or failing word of that, when it could have."""
    return run.current_try.start_time or run.current_try.sent_time


def duration(run: Run, now: float) -> float:
    return (run.close_time or now) - (began(run) or run.close_time or now)


def first_dispatch_time(run: Run) -> float | None:
    return run.first_dispatch_time or run.dispatch_time


def first_sent_time(run: Run) -> float | None:
    return run.earlier_tries[0].sent_time if run.earlier_tries else run.current_try.sent_time
