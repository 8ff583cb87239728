"""Works out from a run's row when things happened to it, and the delays that the metrics measure."""

from ...rules.runs.model import Run
from ...rules.runs.pickup import began


def ready_time(run: Run) -> float:
    """Returns when the start was both due and in the buffer."""
    return run.buffered_time if run.manual else max(run.actual_time, run.buffered_time)


def generated_time(run: Run) -> float:
    return run.generated_time or run.buffered_time


def duration(run: Run, now: float) -> float:
    return (run.close_time or now) - (began(run) or run.close_time or now)


def first_dispatch_time(run: Run) -> float | None:
    return run.first_dispatch_time or run.dispatch_time


def first_sent_time(run: Run) -> float | None:
    return run.earlier_tries[0].sent_time if run.earlier_tries else run.current_try.sent_time


def was_made_by_skip(run: Run) -> bool:
    """Says whether the `skip` command gave the time its row, which the generator then had no part in."""
    return run.reason == "by_request" and run.close_time == run.buffered_time


def generate_latency(run: Run) -> float:
    return (
        0.0
        if run.manual or run.was_held_back or was_made_by_skip(run)
        else generated_time(run) - run.actual_time
    )


def publish_delay(run: Run) -> float:
    """Returns the part of the action delay that is neither the generator's nor a late completion's."""
    sent, dispatched = first_sent_time(run), first_dispatch_time(run)
    if sent is None or dispatched is None:
        return 0.0
    if run.waited_for is not None:
        return sent - (dispatched if run.earlier_tries else run.dispatch_time or dispatched)
    if run.was_deferred or run.manual:
        return sent - dispatched
    return sent - max(run.actual_time, generated_time(run))


def callback_latency(run: Run) -> float:
    if run.current_try.completion_time is None or run.close_time is None:
        return 0.0
    return run.current_try.completion_time - run.close_time


def slot_time(run: Run) -> float | None:
    """Returns when a deferred start could have had its schedule's slot, if it has got that far."""
    request = run.pool_request
    if request is not None and request.try_number == 1:
        return min(request.since, run.desired_time) if request.granted_time else request.since
    return run.desired_time if run.attempt >= 1 else None


def overlap_wait(run: Run, now: float) -> float:
    # A start that a window or an upstream has held queues behind the others that it held.
    if run.manual or not run.was_deferred or (run.waited_for and run.waited_for.kind != "pool"):
        return 0.0
    freed = slot_time(run) or run.close_time or now
    return freed - max(run.actual_time, run.buffered_time)
