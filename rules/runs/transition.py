"""Makes one transition of one schedule: state and inputs in, state and effects out."""

from collections.abc import Iterable, Iterator, Mapping

from ...messages.events import RunEvent, Started
from ...messages.internal import BackfillTimes, Due, FollowRerun, PoolGranted, Published, Requested, Retire
from ..sla.deadlines import first_limit_of_step
from .admission import admit_buffered, is_buffer_unchanged, next_wake_time, on_granted
from .backfills import ask_for_more, on_backfill_times
from .buffer import are_ranges_dropped, on_due, split_ranges
from .cascades import on_follow
from .commands import on_command
from .dispatch import on_published, start_order
from .draft import Draft
from .effects import Input, Prefetched, Resend, Rewind, Transition, TransitionContext, Wake
from .events import on_event, renew_grant
from .model import Run, Schedule, Tail, is_head_used_up
from .notices import announce_recovery
from .pauses import resume_if_over
from .pool_gate import review_waiters
from .pool_requests import settle_request
from .retention import idle_since, retire
from .steps import advance_steps
from .timers import on_resend, on_rewind, on_wake, wake_time_of
from .windows import is_tail_left_held, time_held_tries

# A step's event this close to its deadline may be committed after the monitor's verdict, and so undo it.
_NEAR_DEADLINE_SECONDS = 30.0


def transition(
    schedule: Schedule, inputs: Iterable[Input], prefetched: Prefetched, context: TransitionContext
) -> Transition:
    """Applies all the inputs and only then admits starts, so that a completion frees the slot in time."""
    draft = Draft(schedule, prefetched, context)
    if draft.record.pause is not None:
        resume_if_over(draft)
    for item in inputs:
        _apply(draft, item)
    if draft.record.pool_waiters is not None:
        review_waiters(draft)
    if not draft.changed_steps:
        _advance(draft)
    # The end of a last step frees the slot, and a run that takes it has steps to start.
    while draft.changed_steps:
        advance_steps(draft)
        _advance(draft)
    if draft.ranges:
        split_ranges(draft)
    if draft.tail and is_tail_wanted(draft.active_runs, draft.tail):
        draft.record.wake_time = context.watermark or draft.now  # at once, with the whole buffer
    if context.windows is not None:
        time_held_tries(draft)
    return finish(draft)


def is_tail_wanted(active_runs: Mapping[str, Run], tail: Tail) -> bool:
    """Says whether the gate has something to decide about starts that are not in memory."""
    return is_head_used_up(active_runs, tail) or is_tail_left_held(active_runs, tail)


def _apply(draft: Draft, item: Input) -> None:
    if type(item) is Due:
        on_due(draft, item)
    elif type(item) is Published:
        on_published(draft, item)
    elif type(item) is Requested:
        if item.is_renewal and type(item.request) is Started:
            renew_grant(draft, item.request)
            return
        if isinstance(item.request, RunEvent):
            reply = on_event(draft, item.request, awaited=item.ticket is not None)
        else:
            draft.by = item.by
            reply = on_command(draft, item.request, item.definition)
            draft.by = None
        if item.ticket is not None or not reply["ok"]:
            draft.out.replies.append((item, reply))
    elif type(item) is PoolGranted:
        on_granted(draft, item)
    elif isinstance(item, BackfillTimes):
        on_backfill_times(draft, item)
    elif isinstance(item, FollowRerun):
        on_follow(draft, item)
    elif isinstance(item, Retire):
        retire(draft)
    elif isinstance(item, Resend):
        on_resend(draft, item.run_id)
    elif isinstance(item, Rewind):
        on_rewind(draft, item.run_id)
    elif isinstance(item, Wake) and item.run_id is not None:
        on_wake(draft, item.run_id)


def _advance(draft: Draft) -> None:
    """Admits what may start, asks for more of each backfill, and sets the schedule's wake time."""
    record = draft.record
    if not (record.backfills or (draft.active_runs and draft.waiting())):
        record.wake_time = None
    elif draft.context.watermark is None:
        # Completions may still be on their way from before the outage. Decide once they are in.
        record.wake_time = draft.context.listening_since
    elif not is_buffer_unchanged(draft):
        if draft.ranges and not are_ranges_dropped(draft):
            split_ranges(draft)
        admit_buffered(draft)
        record.wake_time = next_wake_time(draft)
        if record.backfills and (ask_time := ask_for_more(draft)) is not None:
            record.wake_time = ask_time if record.wake_time is None else min(record.wake_time, ask_time)


def finish(draft: Draft) -> Transition:
    """Returns the draft's transition, with its recovery, wake times, orders and dirty marks filled in."""
    out, record = draft.out, draft.record
    if record.incident is not None:
        announce_recovery(draft, record.incident)
    for run in out.runs.values():
        if run.pool_request is not None:
            settle_request(draft, run)
        run.wake_time = wake_time_of(draft, run)
    if record.pool_waiters is not None and record.has_unreviewed_pool_waiters:
        record.wake_time = draft.context.watermark or draft.now  # at once, with all of them
    if record.pause is not None and (until := record.pause.until) is not None:
        record.wake_time = min(until, record.wake_time or until)
    for run in draft.to_send.values():
        if run.state in ("dispatching", "queued"):
            out.orders.append(start_order(draft, run))
    if record.deadlines_until is not None:
        out.dirty_times.update(_changed_for_deadlines(draft, record.deadlines_until))
    record.active_count, record.idle_since = len(draft.active_runs) + draft.tail_size, idle_since(draft)
    out.schedule = Schedule(record, draft.definition, draft.active_runs, draft.tail)
    return out


def _changed_for_deadlines(draft: Draft, until: float) -> Iterator[int]:
    """Yields the nominal times whose runs have changed in a way that a deadline depends on."""

    def marks(run: Run | None) -> tuple[object, ...]:
        if run is None:
            return None, None, None, {}, (), None
        times = run.current_try.start_time, run.alive_time, run.close_time
        return *times, run.steps, run.earlier_tries, run.repair

    for run_id, run in draft.out.runs.items():
        if run.graph is not None and run.graph.step and not _matters_to_deadlines(draft, run):
            continue
        before = draft.out.schedule.active_runs.get(run_id) or draft.prefetched.runs.get(run_id)
        if run.nominal_time <= until and not run.is_trigger and marks(run) != marks(before):
            yield run.nominal_time


def _matters_to_deadlines(draft: Draft, step: Run) -> bool:
    """Says whether the monitor must hear of a step. It reads the whole run, so it does not hear of all."""
    definitions = (draft.definition, draft.definition_of(step))
    limit = min(first_limit_of_step(each, step.step or "", step.nominal_time) for each in definitions)
    return (
        draft.now > limit - _NEAR_DEADLINE_SECONDS
        or bool(step.steps or step.earlier_tries)
        or not (step.is_open or step.state == "succeeded")
    )
