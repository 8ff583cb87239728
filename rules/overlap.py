"""Which waiting starts go now, which wait on, and which are dropped."""

from . import drops
from .catch_up import automatic_policy
from .dispatch import deadline_of, dispatch
from .draft import Draft
from .eras import skip_while_inactive
from .model import DEFERRED, MAX_WAITING_STARTS, Run
from .stopping import request_stop, send_control
from .watching import expect_ready_starts

_PROBE_SECONDS = 1.0
_REPLACING = ("cancel_other", "terminate_other")


def resolve(draft: Draft) -> None:
    skip_while_inactive(draft)
    if draft.definition.protocol == "watch":
        expect_ready_starts(draft, draft.now)
        return
    ready = _ready_starts(draft)
    if not ready:
        return
    if len(draft.line) == 1 and not drops.at_running_cap(draft):
        dispatch(draft, ready[0])  # the usual case: it has the schedule to itself
        return
    _let_newest_replace(draft, [run for run in ready if run.policy in _REPLACING])

    # Under v1 a deferred start is judged again, so it cannot count as waiting until its turn comes.
    judges_again = draft.definition.backend == "v1"
    waiters = [run for run in draft.line.values() if run.state == "deferred" and not judges_again]
    regular_waiters = {run.run_id for run in waiters if not run.from_backfill}
    all_waiters = {run.run_id for run in waiters}
    dispatching = sum(run.state == "dispatching" for run in draft.line.values())

    for listed in ready:
        run = draft.line.get(listed.run_id)
        if run is None or run.attempt >= 1:
            continue  # replaced, started, or skipped when the last action was used
        holder = draft.holder
        if run.policy == "allow_all":
            # Starts that the broker will not take stay in the buffer, whose size is bounded.
            if dispatching < MAX_WAITING_STARTS:
                dispatching += _start_beside_others(draft, run)
        elif holder is None:
            dispatch(draft, run)
            regular_waiters.discard(run.run_id)
            all_waiters.discard(run.run_id)
        elif run.run_id not in all_waiters:
            others_wait = bool(all_waiters if run.from_backfill else regular_waiters)
            if run.policy == "skip" or (run.policy == "buffer_one" and others_wait):
                _drop_for_overlap(draft, run, holder)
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
        elif run.probe_time is not None and run.probe_time + _PROBE_SECONDS > draft.now:
            times.append(run.probe_time + _PROBE_SECONDS)
        elif (deadline := deadline_of(draft, run)) is not None:
            times.append(deadline)
    return min(times) if times else None


def place_in_line(run: Run) -> tuple[bool, float, str]:
    """Regular starts and triggers go oldest first. Backfills come after them, and take turns."""
    if run.from_backfill:
        return True, run.turn, run.suffix
    return False, run.actual_time, run.suffix.zfill(20)


def _ready_starts(draft: Draft) -> list[Run]:
    """Expiry comes first, so that an expired start displaces nothing and uses no action."""
    ready, waiting = [], draft.waiting()
    if len(waiting) > 1:
        waiting.sort(key=place_in_line)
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
    newest = max(replacing, key=lambda run: (not run.from_backfill, place_in_line(run)))
    for run in replacing:
        if run is not newest:
            drops.skip_replaced(draft, run)
    if holder := draft.holder:
        _defer(draft, newest, holder)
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


def _drop_for_overlap(draft: Draft, run: Run, holder: Run) -> None:
    if draft.definition.backend == "v1":
        if run.probe_time is None:
            if not any(other.probe_time == draft.now for other in draft.out.runs.values()):
                send_control(draft, holder, "probe")
            draft.edit(run).probe_time = draft.now
            return
        answered = holder.heard_time is not None and holder.heard_time > run.probe_time
        if not answered and draft.now < run.probe_time + _PROBE_SECONDS:
            return
    drops.skip_overlapping(draft, run, holder)
