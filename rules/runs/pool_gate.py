"""Makes starts wait for their pools, which is the admission gate's last check.

A run's first try keeps its schedule's slot while it waits, and has left the buffer. If the schedule changes
meanwhile, or a window begins, it is called back to the buffer and passes the whole gate again.
"""

from msgspec.structs import replace

from ...messages.internal import PoolGranted
from . import outcomes
from .draft import Draft
from .model import Obstacle, Run
from .pool_requests import end_request, make_request, pool_waiters, use_grant
from .windows import is_covered, period_of


def wait_for_pool(draft: Draft, run: Run, expiry: float | None) -> bool:
    """Holds a try if its definition names a pool, and says whether it did."""
    definition = draft.definition_of(run)
    if definition.pool is None or definition.steps:
        return False
    if not run.waits_for_pool:
        run = make_request(draft, run, definition.pool, definition)
        if run.definition_revision is None:  # a step has its own expiry, and a retry has none
            run.current_try.expires_at = expiry
    return True


def take_grant(draft: Draft, granted: PoolGranted) -> Run | None:
    """Returns the try that a grant lets go, if it still waits for this very grant and may still start."""
    run = draft.find(granted.run_id)
    request = run.pool_request if run else None
    if run is None or request is None or not run.waits_for_pool or request.number != granted.number:
        return None
    is_in_window = draft.context.windows is not None and is_covered(run) and period_of(draft).spans
    # Only a jump back of the clock puts a waiter ahead of its time.
    is_early = request.revision is not None and not run.manual and run.actual_time > draft.now
    if is_in_window or is_early or request.revision not in (None, draft.record.revision):
        _call_back(draft, run)
    elif run.current_try.has_expired(draft.now):
        outcomes.miss(draft, run, "buffer_expired", "pool")
    else:
        return use_grant(draft, run, request, granted.time, is_paced=granted.is_paced)
    return None


def review_waiters(draft: Draft) -> None:
    """Applies a new revision to the waiters, once they have been read."""
    record = draft.record
    if not (record.has_unreviewed_pool_waiters and draft.key in draft.prefetched.pool_waiters):
        return
    for run in pool_waiters(draft):
        if run.pool_request and run.pool_request.revision is not None:
            _call_back(draft, run)
        elif record.status == "deleted":
            outcomes.withdraw(draft, run)
    if record.pool_waiters is not None:
        record.pool_waiters = replace(record.pool_waiters, revision=record.revision)


def _call_back(draft: Draft, run: Run) -> None:
    """Takes a try out of its pool's queue, for it to come to the gate again."""
    run, record = draft.edit(run), draft.record
    request = run.pool_request
    assert request is not None
    end_request(draft, run, request)
    if request.revision is None:
        run.current_try.resend_time = draft.now
        return
    if run.policy == "allow_all":
        record.unslotted -= 1
    else:
        record.holder = None
    # It has had the slot once, so `overlap` must not drop it now.
    run.waited_for, run.current_try.expires_at = run.waited_for or Obstacle("pool", request.pool), None
    draft.move(run, "deferred")
