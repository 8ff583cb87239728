"""Which waiting starts go now, which wait on, and which are dropped."""

import math

from . import drops
from .buffer_tail import is_head_used_up
from .catch_up import automatic_policy
from .dispatch import deadline_of, dispatch, most_at_once
from .draft import Draft
from .model import DEFERRED, Run
from .revisions import skip_while_inactive
from .stopping import request_stop, send_control
from .watching import expect_ready_starts

_PROBE_SECONDS = 1.0
# A start that has waited this long for a decision was held up by the scheduler.
_NOTABLE_WAIT_SECONDS = 0.5
_REPLACING = ("cancel_other", "terminate_other")


def resolve(draft: Draft) -> None:
    skip_while_inactive(draft)
    if not draft.definition.capabilities.is_sent:
        expect_ready_starts(draft, draft.now)
        return
    ready = _ready_starts(draft)
    if not ready or (draft.tail and is_head_used_up(draft.active_runs, draft.tail)):
        return
    if len(draft.active_runs) == 1 and not drops.at_running_cap(draft):
        dispatch(draft, ready[0])  # the usual case: it has the schedule to itself
        return
    _let_newest_replace(draft, [run for run in ready if run.policy in _REPLACING])

    # Under v1 a deferred start is judged again, so it cannot count as waiting until its turn comes.
    judges_again = draft.definition.backend == "v1"
    waiters = [run for run in draft.active_runs.values() if run.state == "deferred" and not judges_again]
    regular_waiters = {run.run_id for run in waiters if not run.from_backfill}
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
            if dispatching < most_dispatching:
                dispatching += _start_beside_others(draft, run)
        elif holder is None:
            dispatch(draft, run)
            regular_waiters.discard(run.run_id)
            all_waiters.discard(run.run_id)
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
                if not run.from_backfill:
                    regular_waiters.add(run.run_id)


def next_wake_time(draft: Draft) -> float | None:
    """When a waiting start next needs a decision, if nothing else happens."""
    times = []
    for run in draft.waiting():
        if run.actual_time > draft.now and not run.manual:
            times.append(run.actual_time)
        elif _awaits_evidence(draft, run):
            times.append(_due_since(run))
        elif run.probe_time is not None and run.probe_time + _PROBE_SECONDS > draft.now:
            times.append(run.probe_time + _PROBE_SECONDS)
        elif (deadline := deadline_of(draft, run)) is not None:
            times.append(deadline)
    return min(times) if times else None


def may_be_lost(draft: Draft, holder: Run | None) -> bool:
    """Says whether the holder is silent past its limit, as it can be after an outage without being `lost`."""
    if holder is None or holder.current_try.heard_time is None:
        return False
    return holder.current_try.heard_time + draft.definition_of(holder).heartbeat_timeout_seconds <= draft.now


def queue_position(run: Run) -> tuple[bool, float, str]:
    """Regular starts and triggers go oldest first. Backfills come after them, and take turns."""
    if run.from_backfill:
        return True, run.backfill_position, run.suffix
    return False, run.actual_time, run.suffix.zfill(20)


def _ready_starts(draft: Draft) -> list[Run]:
    """Expiry comes first, so that an expired start displaces nothing and uses no action."""
    ready, waiting = [], draft.waiting()
    if len(waiting) > 1:
        waiting.sort(key=queue_position)
    for run in waiting:
        deadline = deadline_of(draft, run)
        if deadline is not None and deadline <= draft.now:
            drops.miss_expired(draft, run, deadline)
        elif run.manual:
            ready.append(run)
        elif run.actual_time <= draft.now:
            if draft.definition.backend == "v1" and run.policy != automatic_policy(draft):
                run = draft.edit(run)
                run.policy = automatic_policy(draft)
            ready.append(run)
    return ready


def _let_newest_replace(draft: Draft, replacing: list[Run]) -> None:
    """The winner takes a free slot first, or it would go on to stop each older start in turn."""
    if not replacing:
        return
    newest = max(replacing, key=lambda run: (not run.from_backfill, queue_position(run)))
    for run in replacing:
        if run is not newest:
            drops.skip_replaced(draft, run)
    if holder := draft.holder:
        _defer(draft, newest, holder)
        if not _may_have_ended(draft, holder, newest):
            request_stop(draft, holder, "cancel" if newest.policy == "cancel_other" else "terminate")
    if draft.holder is None:
        dispatch(draft, newest)


def _start_beside_others(draft: Draft, run: Run) -> bool:
    if drops.at_running_cap(draft):
        _defer(draft, run, None)
        return False
    dispatch(draft, run)
    return True


def _defer(draft: Draft, run: Run, holder: Run | None) -> None:
    if run.state != "deferred":
        run = draft.move(run, "deferred")
        run.attempt, run.was_deferred, run.blocked_by = DEFERRED, True, holder.run_id if holder else None


def _due_since(run: Run) -> float:
    return run.buffered_time if run.manual else run.actual_time


def _may_have_ended(draft: Draft, holder: Run, run: Run) -> bool:
    """Says whether the holder may have ended before the start was due, with the news still on its way."""
    due_time = _due_since(run)
    was_out = (holder.first_dispatch_time or holder.dispatch_time or 0.0) < due_time
    return was_out and (draft.context.watermark or 0.0) < due_time


def _awaits_evidence(draft: Draft, run: Run) -> bool:
    holder = draft.holder
    is_undecided = run.policy in _REPLACING or (run.state == "buffered" and run.policy != "allow_all")
    return is_undecided and holder is not None and _may_have_ended(draft, holder, run)


def _has_waited(draft: Draft, run: Run) -> bool:
    since = max(run.buffered_time, run.actual_time)
    return run.state == "buffered" and draft.now - since >= _NOTABLE_WAIT_SECONDS


def _slot_was_free_in_time(draft: Draft, run: Run, holder: Run) -> bool:
    """Says whether nothing was running when the start fell due, because the holder was itself held up.

    Times that an outage or a stall brought together do not count: `overlap` decides between those.
    """
    began = (
        holder.current_try.grant_time
        or holder.current_try.start_time
        or holder.current_try.sent_time
        or math.inf
    )
    return (
        draft.record.freed_time <= _due_since(run) < began
        and holder.buffered_time != run.buffered_time
        and run.actual_time >= draft.context.listening_since
        and holder.current_try.number == run.count == 1
        and not (holder.current_try.publish_error or holder.manual or run.manual)
    )


def _drop_for_overlap(draft: Draft, run: Run, holder: Run) -> None:
    if draft.definition.backend == "v1":
        if run.probe_time is None:
            if not any(other.probe_time == draft.now for other in draft.out.runs.values()):
                send_control(draft, holder, "probe")
            draft.edit(run).probe_time = draft.now
            return
        answered = (
            holder.current_try.heard_time is not None and holder.current_try.heard_time > run.probe_time
        )
        if not answered and draft.now < run.probe_time + _PROBE_SECONDS:
            return
    if not _may_have_ended(draft, holder, run):
        drops.skip_overlapping(draft, run, holder)
