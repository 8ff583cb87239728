"""Decides which starts may go now. `admit` is the gate that every start passes, a retry's included."""

import math

from ...messages.internal import PoolGranted
from . import outcomes, upstream_gate
from .cascades import advance_cascade
from .catch_up import automatic_policy
from .dispatch import attempt
from .draft import Draft
from .model import Run, is_head_used_up
from .overlap import may_be_lost, pass_slot, queue_position, undecided_until
from .pool_gate import take_grant, wait_for_pool
from .revisions import skip_while_inactive, use_actions
from .step_rows import begin_steps
from .watched_jobs import expect_ready_starts
from .windows import pass_windows, period_of


def admit(draft: Draft, starts: list[Run]) -> None:
    """Sends those of the starts that pass every check. They are one retry, steps, or a buffer in order.

    A check takes starts and hands on those that pass it. It defers or drops the others itself.
    """
    if draft.context.windows is not None and not (starts := pass_windows(draft, starts)):
        return
    if draft.definition.after and not (starts := upstream_gate.pass_upstreams(draft, starts)):
        return
    for run in pass_slot(draft, starts):
        # One that has been admitted before goes by the definition that it froze.
        may_have_pool = draft.definition.pool is not None or run.definition_revision is not None
        if not (may_have_pool and wait_for_pool(draft, run, _expiry(draft, run))):
            _send(draft, run)


def on_granted(draft: Draft, granted: PoolGranted) -> None:
    if run := take_grant(draft, granted):
        _send(draft, run)


def _send(draft: Draft, run: Run) -> None:
    if run.graph is not None and run.graph.step:
        _start_step(draft, run)
    elif run.state == "retrying":
        attempt(draft, run, 1)
    else:
        _begin_run(draft, run)


def admit_buffered(draft: Draft) -> None:
    """Brings the buffered starts whose time has come to the gate."""
    skip_while_inactive(draft)
    if not draft.definition.capabilities.is_sent:
        expect_ready_starts(draft, draft.now)
        return
    ready = _ready_starts(draft)
    if ready and not (draft.tail and is_head_used_up(draft.active_runs, draft.tail)):
        admit(draft, ready)


def next_wake_time(draft: Draft) -> float | None:
    """Returns when a buffered start next needs a decision, if nothing else happens."""
    times = []
    for run in draft.waiting():
        if run.actual_time > draft.now and not run.manual:
            times.append(run.actual_time)
        elif run.repair is not None and run.repair.cascade:
            times.append(run.repair.look_time)
        elif run.upstream_wait is not None and upstream_gate.is_held(run):
            times.append(upstream_gate.next_look_time(draft, run))
        elif (time := undecided_until(draft, run)) is not None or (time := _expiry(draft, run)) is not None:
            times.append(time)
    if draft.context.windows is not None and draft.waiting() and (end := period_of(draft).end) < math.inf:
        times.append(end)
    return min(times) if times else None


def is_buffer_unchanged(draft: Draft) -> bool:
    """Says whether the same starts wait behind the same holder, so that the gate would decide the same."""
    record, before = draft.record, draft.out.schedule
    return (
        record.holder is not None
        and record.holder == before.record.holder
        and (record.wake_time or 0.0) > draft.now
        and not (
            record.backfills or before.record.backfills or before.record.unslotted or draft.out.revisions
        )
        and draft.definition.backend == "v2"
        and (draft.context.windows is None or draft.cover is None)
        and draft.key not in draft.prefetched.upstreams.news
        and draft.active_runs.keys() == before.active_runs.keys()
        and not may_be_lost(draft, before.active_runs[record.holder])
    )


def _begin_run(draft: Draft, run: Run) -> None:
    """Freezes the run's definition, sends its first try, and uses an action."""
    run.definition_revision = draft.record.definition_revision
    run.current_try.expires_at = _expiry(draft, run)
    if draft.definition.steps:
        begin_steps(draft, run)
    else:
        attempt(draft, run, 1)
    if not run.manual:
        use_actions(draft, 1)


def _start_step(draft: Draft, step: Run) -> None:
    if draft.record.status == "deleted":
        outcomes.withdraw(draft, step)
    else:
        attempt(draft, step, 1)


def _ready_starts(draft: Draft) -> list[Run]:
    """Returns the buffered starts whose time has come, in order, and misses those that have expired.

    Expiry comes first, so that an expired start displaces nothing and uses no action.
    """
    ready, waiting = [], draft.waiting()
    if len(waiting) > 1:
        waiting.sort(key=queue_position)
    for run in waiting:
        expiry = _expiry(draft, run)
        if expiry is not None and expiry <= draft.now:
            outcomes.miss_expired(draft, run, expiry)
        elif run.repair is not None and run.repair.cascade:
            if followed := advance_cascade(draft, run, run.repair):
                ready.append(followed)
        elif run.manual:
            ready.append(run)
        elif run.actual_time <= draft.now:
            if draft.definition.backend == "v1" and run.policy != automatic_policy(draft):
                run = draft.edit(run)
                run.policy = automatic_policy(draft)
            ready.append(run)
    return ready


def _expiry(draft: Draft, run: Run) -> float | None:
    """Returns until when a buffered start may still begin."""
    if run.manual or draft.definition.backend == "v1":
        return None
    if run.upstream_wait is not None:
        return upstream_gate.expiry(draft, run)
    return run.actual_time + draft.definition.catchup_window_seconds
