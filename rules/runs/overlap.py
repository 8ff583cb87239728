"""Gives out a schedule's slot, once no window or upstream holds a start.

`overlap` says what becomes of a start that finds the slot taken: it waits, is dropped, or stops the holder.
Under `allow_all` a start takes a place beside the others instead, up to `max_running`.
"""

import math
from collections.abc import Iterator

from . import outcomes
from .dispatch import most_at_once
from .draft import Draft
from .model import DEFERRED, Run
from .stopping import request_stop, send_control

_PROBE_SECONDS = 1.0
# A start that has waited this long for a decision was held up by the scheduler.
_NOTABLE_WAIT_SECONDS = 0.5
_REPLACING = ("cancel_other", "terminate_other")


def pass_slot(draft: Draft, starts: list[Run]) -> Iterator[Run]:
    """Yields each start that has got the slot, and defers or drops the others.

    The caller must deal with a start before it asks for the next, whose fate depends on that.
    """
    if starts[0].definition_revision is not None and (starts[0].state == "retrying" or starts[0].step):
        yield from starts  # a run keeps the slot between its tries, and holds it for its steps
    elif len(draft.active_runs) == 1 and not outcomes.at_running_cap(draft):
        yield _take_slot(draft, starts[0])  # the usual case: it has the schedule to itself
    else:
        replacing = [run for run in starts if run.policy in _REPLACING and run.waited_for is None]
        yield from _let_newest_replace(draft, replacing)
        yield from _serve_in_order(draft, starts)


def _take_slot(draft: Draft, run: Run) -> Run:
    record, run = draft.record, draft.edit(run)
    if run.was_deferred:
        run.desired_time = max(run.desired_time, record.freed_time)
    if run.policy == "allow_all":
        record.unslotted += 1
    else:
        record.holder = run.run_id
        run.blocked_by = record.last_holder if run.was_deferred else None
    return run


def _serve_in_order(draft: Draft, ready: list[Run]) -> Iterator[Run]:
    # Under v1 a deferred start is judged again, so it cannot count as waiting until it is reached.
    judges_again = draft.definition.backend == "v1"
    deferred = () if judges_again else (run for run in draft.active_runs.values() if run.state == "deferred")
    waiters = [run for run in deferred if not run.waiting_for]
    regular_waiters = {run.run_id for run in waiters if not (run.from_backfill or run.from_rerun)}
    all_waiters = {run.run_id for run in waiters}
    dispatching = sum(run.state == "dispatching" for run in draft.active_runs.values())

    most_dispatching = most_at_once(draft.definition, draft.record)
    were_held_up = not judges_again and any(_has_waited(draft, run) for run in ready)
    # One start waits to see whether a silent holder is alive. The others would be dropped in either case.
    spares_one = not judges_again and may_be_lost(draft, draft.holder)

    for listed in ready:
        run = draft.active_runs.get(listed.run_id)
        if run is None or run.attempt >= 1:
            continue  # replaced, started, or skipped when the last action was used
        holder = draft.holder
        if run.policy == "allow_all":
            # Starts that the broker will not take stay in the buffer, whose size is bounded.
            if dispatching >= most_dispatching:
                continue
            if outcomes.at_running_cap(draft):
                _defer(draft, run, None)
            else:
                dispatching += draft.definition.pool is None
                yield _take_slot(draft, run)
        elif holder is None:
            yield _take_slot(draft, run)
            regular_waiters.discard(run.run_id)
            all_waiters.discard(run.run_id)
        elif run.waited_for is not None:
            _defer(draft, run, holder)  # it has been held, and now queues whatever `overlap` says
        elif run.run_id not in all_waiters:
            others_wait = bool(all_waiters if run.from_backfill else regular_waiters)
            would_drop = run.policy == "skip" or (run.policy == "buffer_one" and others_wait)
            if would_drop and not (were_held_up and _slot_was_free_in_time(draft, run, holder)):
                if not spares_one:
                    _drop_for_overlap(draft, run, holder)
                spares_one = False
            else:
                _defer(draft, run, holder)
                all_waiters.add(run.run_id)
                if not (run.from_backfill or run.from_rerun):
                    regular_waiters.add(run.run_id)


def undecided_until(draft: Draft, run: Run) -> float | None:
    """Returns when to judge a start again, if its fate hangs on the holder's events or on a probe."""
    holder = draft.holder
    is_undecided = run.policy in _REPLACING or (run.state == "buffered" and run.policy != "allow_all")
    if is_undecided and run.waited_for is None and holder is not None and _may_have_ended(draft, holder, run):
        return _due_since(run)
    if run.probe_time is not None and run.probe_time + _PROBE_SECONDS > draft.now:
        return run.probe_time + _PROBE_SECONDS
    return None


def may_be_lost(draft: Draft, holder: Run | None) -> bool:
    """Says whether the holder is silent past its limit, as it can be after an outage without being `lost`."""
    if holder is None or holder.current_try.heard_time is None:
        return False
    heard_time, sent_time = holder.current_try.heard_time, holder.current_try.heartbeat_time
    if sent_time is not None and sent_time < draft.context.listening_since:
        heard_time = sent_time  # it waited in the queue during the outage
    return heard_time + draft.definition_of(holder).heartbeat_timeout_seconds <= draft.now


def queue_position(run: Run) -> tuple[bool, float, str]:
    """Returns a start's place in the buffer: oldest first, and then the backfills in rotation."""
    if run.from_backfill:
        return True, run.backfill_position, run.suffix
    return False, run.actual_time, run.suffix.zfill(20)


def _let_newest_replace(draft: Draft, replacing: list[Run]) -> Iterator[Run]:
    """Skips all but the newest of the starts that replace others, and stops the holder for that one.

    It takes a free slot first, or it would go on to stop each older start, one by one.
    """
    if not replacing:
        return
    newest = max(replacing, key=lambda run: (not run.from_backfill, queue_position(run)))
    for run in replacing:
        if run is not newest:
            outcomes.skip_replaced(draft, run)
    if holder := draft.holder:
        _defer(draft, newest, holder)
        if not _may_have_ended(draft, holder, newest):
            request_stop(draft, holder, "cancel" if newest.policy == "cancel_other" else "terminate")
    if draft.holder is None:
        yield _take_slot(draft, newest)


def _defer(draft: Draft, run: Run, holder: Run | None) -> None:
    if not run.was_deferred:
        run = draft.move(run, "deferred")
        run.attempt, run.was_deferred, run.blocked_by = DEFERRED, True, holder.run_id if holder else None


def _due_since(run: Run) -> float:
    return run.buffered_time if run.manual else run.actual_time


def _may_have_ended(draft: Draft, holder: Run, run: Run) -> bool:
    """Says whether the holder may have ended before the start was due, with the news still on its way."""
    due_time = _due_since(run)
    was_out = (holder.first_dispatch_time or holder.dispatch_time or 0.0) < due_time
    return was_out and (draft.context.watermark or 0.0) < due_time


def _has_waited(draft: Draft, run: Run) -> bool:
    since = max(run.buffered_time, run.actual_time)
    return run.state == "buffered" and draft.now - since >= _NOTABLE_WAIT_SECONDS


def _slot_was_free_in_time(draft: Draft, run: Run, holder: Run) -> bool:
    """Says whether nothing was running when the start fell due, because the holder was itself held up.

    Times that an outage or a stall brought together do not count: `overlap` decides between those.
    """
    held = holder.current_try
    began = held.grant_time or held.start_time or held.sent_time or math.inf
    if holder.pool_request is not None or draft.record.pool_waiters is not None:
        began = min(
            began, holder.pool_request.since if holder.pool_request else holder.dispatch_time or began
        )
    return (
        draft.record.freed_time <= _due_since(run) < began
        and holder.buffered_time != run.buffered_time
        and run.actual_time >= draft.context.listening_since
        and held.number == run.count == 1
        and not (held.publish_error or holder.manual or run.manual)
    )


def _drop_for_overlap(draft: Draft, run: Run, holder: Run) -> None:
    """Skips a start once the holder is known to have been open at its time. Under v1, probes it first."""
    if draft.definition.backend == "v1":
        if run.probe_time is None:
            if not any(other.probe_time == draft.now for other in draft.out.runs.values()):
                send_control(draft, holder, "probe")
            draft.edit(run).probe_time = draft.now
            return
        answered = (holder.current_try.heard_time or -math.inf) > run.probe_time
        if not answered and draft.now < run.probe_time + _PROBE_SECONDS:
            return
    if not _may_have_ended(draft, holder, run):
        outcomes.skip_overlapping(draft, run, holder)
