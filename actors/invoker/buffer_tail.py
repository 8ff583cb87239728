"""Keeps only the head of a long buffer in memory. The tail stays in the store until it is needed."""

from collections.abc import Iterable

from ...messages.events import RunEvent
from ...messages.internal import FollowRerun, PoolGranted, Published, Requested
from ...rules.runs.effects import Input, Wake
from ...rules.runs.model import Run, Schedule, Tail, waiting_automatic
from ...rules.runs.transition import is_tail_wanted
from ...rules.runs.windows import is_head_held

_HEAD_STARTS = 16
# A start under these only waits for those before it. Under the others it may replace them.
_PATIENT_POLICIES = ("buffer_all", "allow_all")


def without_tail(schedule: Schedule) -> Schedule:
    """Leaves out the deferred automatic starts that are far from starting."""
    active_runs, tail = schedule.active_runs, schedule.tail
    if (tail is None and len(active_runs) <= 2 * _HEAD_STARTS) or schedule.definition.backend == "v1":
        return schedule
    if schedule.definition.after:
        return schedule  # its starts are released in any order
    if tail is None:
        waiting = sorted(waiting_automatic(active_runs), key=lambda run: run.nominal_time)
        head = waiting[: _HEAD_STARTS + 1]
        policy = head[0].policy if len(head) > _HEAD_STARTS else None
        if policy is None or policy not in _PATIENT_POLICIES or any(run.policy != policy for run in head):
            return schedule
        tail = Tail(0, head[-1].nominal_time, policy)
    if not tail.was_held and is_head_held(active_runs, tail):
        tail = tail._replace(was_held=True)
    kept = {run_id: run for run_id, run in active_runs.items() if not _belongs_to(tail, run)}
    count = tail.size + len(active_runs) - len(kept)
    return Schedule(schedule.record, schedule.definition, kept, tail._replace(size=count) if count else None)


def needs_tail(schedule: Schedule, inputs: Iterable[Input]) -> bool:
    """Says whether these inputs need the whole buffer.

    A command may affect every start. News of a run never needs them, so that it never waits for them.
    """
    if schedule.tail is None:
        return False
    is_wanted = is_tail_wanted(schedule.active_runs, schedule.tail)
    return any(is_command(item) or (is_wanted and not _is_about_a_run(item)) for item in inputs)


def is_command(item: Input) -> bool:
    return not isinstance(item.request, RunEvent) if type(item) is Requested else type(item) is FollowRerun


def _is_about_a_run(item: Input) -> bool:
    return isinstance(item, Requested | Published | PoolGranted) or (
        type(item) is Wake and item.run_id is not None
    )


def _belongs_to(tail: Tail, run: Run) -> bool:
    is_alike = run.state == "deferred" and not run.manual and run.policy == tail.policy
    return is_alike and run.nominal_time >= tail.since and not run.waits_for_pool
