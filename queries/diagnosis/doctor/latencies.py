"""The delays that the metrics measure, worked out for one run from its row."""

from collections.abc import Callable, Sequence

from ....messages.amounts import format_duration
from ....messages.names import name_of
from ....rules.runs.model import Revision, Run
from ..run_times import first_dispatch_time, first_sent_time, generated_time
from .cases import Case


def generate_latency(run: Run) -> float:
    return 0.0 if run.manual or run.was_held_back else generated_time(run) - run.actual_time


def publish_delay(run: Run) -> float:
    """The part of the action delay that is neither the generator's nor a late completion's."""
    sent, dispatched = first_sent_time(run), first_dispatch_time(run)
    if sent is None or dispatched is None:
        return 0.0
    if run.was_deferred or run.manual:
        return sent - dispatched
    return sent - max(run.actual_time, generated_time(run))


def callback_latency(run: Run) -> float:
    if run.current_try.completion_time is None or run.close_time is None:
        return 0.0
    return run.current_try.completion_time - run.close_time


def overlap_wait(run: Run, now: float) -> float:
    if run.manual or not run.was_deferred:
        return 0.0
    freed = run.desired_time if run.attempt >= 1 else run.close_time or now
    return freed - max(run.actual_time, run.buffered_time)


def was_late_on_request(run: Run, revisions: Sequence[Revision], at_times: Sequence[int]) -> bool:
    """A resume that catches up, and an `at` that is put late, make old starts without being slow."""
    paused_after = None
    for revision in revisions:
        if revision.catches_up and (paused_after or 0) < run.nominal_time <= revision.after:
            return True
        if revision.time == run.buffered_time and run.nominal_time in at_times:
            return True
        paused_after = (paused_after or revision.after) if revision.paused else None
    return False


def figures(case: Case) -> str | None:
    """The four delays that tell the faults apart."""
    runs = [run for run in case.recent if not run.manual]
    if not runs:
        return None

    def worst(measure: Callable[[Run], float]) -> str:
        return format_duration(max(map(measure, runs)))

    return (
        f"{name_of(case.record.key)}, at worst: generate latency {worst(generate_latency)}, "
        f"action delay {worst(lambda run: _sent_after(run, run.desired_time))}, "
        f"end-to-end delay {worst(lambda run: _sent_after(run, run.actual_time))}, "
        f"callback latency {worst(callback_latency)}."
    )


def _sent_after(run: Run, time: float) -> float:
    return (first_sent_time(run) or time) - time
