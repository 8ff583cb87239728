"""Keeps a try's request for a pool's slot, and tells the pool what the ledger says of it.

A request is made at the gate and is over when its try is. Nothing has to give it back: `settle_request` looks
at every run that a transition writes.
"""

import math
from collections.abc import Callable, Iterable, Mapping

from msgspec.structs import replace

from ...messages.definition import Definition
from ..pools.model import PoolChange, Waiter, pool_key
from ..sla.latest_starts import Job
from .draft import Draft
from .effects import Transition
from .model import DEFERRED, Obstacle, PoolRequest, PoolWaiters, Run

# Every start spends a moment on its way to the pool's owner and back. A longer wait is the pool's doing.
NOTABLE_WAIT_SECONDS = 0.5


def make_request(draft: Draft, run: Run, pool: str, definition: Definition) -> Run:
    """Makes the current try wait for a pool.

    One that was called back to the gate keeps its place, unless a window has held it since.
    """
    run = draft.edit(run)
    if run.pool_request is not None:
        settle_request(draft, run)
    earlier, try_number = run.pool_request, run.current_try.number
    is_back = earlier is not None and (earlier.pool, earlier.try_number) == (pool, try_number)
    since = max(earlier.since, run.desired_time) if earlier and is_back else draft.now
    request = run.pool_request = PoolRequest(
        pool=pool,
        number=earlier.number + 1 if earlier else 1,
        try_number=try_number,
        since=min(since, draft.now),
        priority=definition.priority,
        workers_own_queue=definition.capabilities.workers_own_queue,
        revision=draft.record.revision if run.attempt < 1 and not run.step else None,
    )
    run.waiting_for, run.current_try.resend_time = (Obstacle("pool", pool),), None
    if run.state != "retrying":
        run.attempt = DEFERRED
        draft.move(run, "deferred")
    _count(draft, request, 1)
    key = pool_key(draft.namespace, pool)
    waiter = Waiter(
        run_id=run.run_id,
        number=request.number,
        try_number=try_number,
        pool=key,
        key=draft.key,
        queue=definition.queue,
        backfill=int(run.from_backfill),
        rank=-definition.priority,
        latest_start=math.inf,
        since=request.since,
        tie_break=_tie_break(run),
    )
    _note(draft, PoolChange(key, run.run_id, waiter=waiter))
    return run


def set_latest_starts(transition: Transition, read: Callable[[Iterable[Job]], Mapping[Job, float]]) -> None:
    """Gives new waiters the latest starts that the monitors have worked out. A trigger meets no deadline."""
    waiters = [
        (waiter, Job(waiter.key, run.nominal_time, run.step or ""))
        for change in transition.pool_changes or ()
        if (waiter := change.waiter) and not (run := transition.runs[waiter.run_id]).is_trigger
    ]
    latest_starts = read(job for _, job in waiters) if waiters else {}
    for waiter, job in waiters:
        waiter.latest_start = latest_starts.get(job, math.inf)


def use_grant(draft: Draft, run: Run, request: PoolRequest, time: float, *, is_paced: bool) -> Run:
    """Ends a try's wait, for it to be sent. Its DesiredTime is the time of the grant."""
    run, time = draft.edit(run), min(time, draft.now)
    if run.state == "deferred":
        run.desired_time = max(run.desired_time, time)
    run.pool_request = replace(request, state="holding", granted_time=time, is_paced=is_paced)
    _stop_waiting(draft, run, request, time)
    key = pool_key(draft.namespace, request.pool)
    _note(draft, PoolChange(key, run.run_id, was_waiting=True, is_news=False))
    return run


def end_request(draft: Draft, run: Run, request: PoolRequest) -> None:
    """Gives up a request, with any slot that has been granted to it. `run` is the draft's own copy."""
    run.pool_request = replace(request, state="ended", is_paced=False)
    if request.state == "waiting":
        _stop_waiting(draft, run, request, draft.now)
    key = pool_key(draft.namespace, request.pool)
    _note(draft, PoolChange(key, run.run_id, was_waiting=request.state == "waiting"))


def settle_request(draft: Draft, run: Run) -> None:
    """Ends a changed run's request if its try is over, and reports on a start that a rate is watching."""
    request = run.pool_request
    if request is None or request.state == "ended":
        return
    is_held_elsewhere = request.state == "waiting" and not _is_at_pool(run)
    if is_held_elsewhere or not occupies(run, request.number):
        end_request(draft, run, request)
    elif request.is_paced and run.state != "dispatching":
        run.pool_request = replace(request, is_paced=not was_taken_up(run, request.try_number))
        _note(draft, PoolChange(pool_key(draft.namespace, request.pool), run.run_id))


def occupies(run: Run | None, number: int) -> bool:
    """Says whether a grant for the request with this number takes up a slot. A back-off takes none."""
    if run is None or (request := run.pool_request) is None:
        return False
    is_current = (request.number, request.try_number) == (number, run.current_try.number)
    return is_current and request.state != "ended" and run.is_open


def was_taken_up(run: Run, try_number: int) -> bool:
    """Says whether a worker has reported on this try."""
    current = run.current_try
    if current.number == try_number:
        return run.state == "running" or bool(current.start_time or current.completion_time)
    return any(t.try_number == try_number and (t.start_time or t.completed) for t in run.earlier_tries)


def is_in_queue(run: Run, try_number: int) -> bool:
    """Says whether this try's start has reached its work queue, and nothing shows that it has left."""
    sent_times = {past.try_number: past.sent_time for past in run.earlier_tries}
    sent_times[run.current_try.number] = run.current_try.sent_time
    return sent_times.get(try_number) is not None and not was_taken_up(run, try_number)


def pool_wait_seconds(run: Run, now: float) -> float:
    """Returns how long the run's latest request waited, or has waited so far."""
    request = run.pool_request
    return (request.granted_time or run.close_time or now) - request.since if request else 0.0


def is_held_up_by_pool(draft: Draft, holder: Run, run: Run) -> bool:
    """Says whether a pool is why the holder still has the slot that `run` needs.

    After its grant, that is so until the holder has run for as long as it waited, or for an interval.
    """
    if holder.waits_for_pool or (holder.step_count and draft.record.pool_waiters is not None):
        return True
    request = holder.pool_request
    if request is None or request.granted_time is None:
        return False
    waited, since_grant = request.granted_time - request.since, draft.now - request.granted_time
    interval = run.nominal_time - (run.previous_nominal_time or 0)
    return waited >= NOTABLE_WAIT_SECONDS and since_grant < min(waited, interval)


def pool_waiters(draft: Draft) -> list[Run]:
    """Returns the schedule's waiters, if `lookups.needs_pool_waiters` has had them read."""
    runs = (draft.find(run_id) for run_id in draft.prefetched.pool_waiters.get(draft.key, ()))
    return [run for run in runs if run is not None and run.waits_for_pool]


def _tie_break(run: Run) -> int:
    """Packs the nominal time, a trigger's number and a step's position. By id, 10 would come before 2."""
    number = int(run.suffix[1:]) % 2**20 if run.is_trigger else 0
    return (run.nominal_time % 2**33 << 30) + (number << 10) + (run.graph.position if run.graph else 0)


def _is_at_pool(run: Run) -> bool:
    return bool(run.waiting_for) and run.waiting_for[0].kind == "pool"


def _stop_waiting(draft: Draft, run: Run, request: PoolRequest, time: float) -> None:
    if _is_at_pool(run):
        # The request tells of this wait. Only `waited_for` tells of a window or an upstream before it.
        if run.waited_for is None and time - request.since >= NOTABLE_WAIT_SECONDS:
            run.waited_for = run.waiting_for[0]
        run.waiting_for = ()
    _count(draft, request, -1)


def _count(draft: Draft, request: PoolRequest, change: int) -> None:
    record = draft.record
    before = record.pool_waiters or PoolWaiters(0, 0, record.revision)
    total = before.total + change
    first_tries = before.first_tries + change * (request.revision is not None)
    record.pool_waiters = PoolWaiters(total, first_tries, before.revision) if total > 0 else None


def _note(draft: Draft, change: PoolChange) -> None:
    if draft.out.pool_changes is None:
        draft.out.pool_changes = []
    draft.out.pool_changes.append(change)
