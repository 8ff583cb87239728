"""Gives a rerun's dependants their own reruns, a level at a time, before the rerun itself may start.

Each of those waits at the gate for its upstreams, whose reruns are open by then. That is what orders them,
and makes a join run once. The rerun's row holds what is left to do, and the dependants' rows say what has
been done, so a message that is lost or repeated does no harm.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from ...messages.internal import FollowRerun
from ..history import HistoryRecord, bounded
from . import outcomes
from .buffer import room_in_buffer, split_ranges
from .cascade_plans import is_affected, waiting_run
from .draft import Draft
from .due_time_status import deciding_run
from .model import Dependant, Repair, Run
from .reruns import add_rerun
from .upstream_gate import check_again

_FIRST_LOOK_SECONDS = 0.1
_LAST_LOOK_SECONDS = 5.0


def advance_cascade(draft: Draft, run: Run, repair: Repair) -> Run | None:
    """Asks the first level that is not done to follow. Returns the rerun once every level has."""
    if draft.now < repair.look_time <= draft.now + _LAST_LOOK_SECONDS:
        return None
    levels, look_seconds = list(repair.cascade), min(2 * repair.look_seconds, _LAST_LOOK_SECONDS)
    while levels and not (pending := _yet_to_follow(draft, run.run_id, levels[0])):
        levels, look_seconds = levels[1:], 0.0
    run = draft.edit(run)
    if not levels:
        run.repair = replace(repair, cascade=(), look_time=0.0, look_seconds=0.0)
        run.desired_time = draft.now
        return run
    look_seconds = look_seconds or _FIRST_LOOK_SECONDS
    run.repair = replace(
        repair, cascade=(pending, *levels[1:]), look_time=draft.now + look_seconds, look_seconds=look_seconds
    )
    by = run.by.requested_by if run.by else None
    draft.out.follows += tuple(
        FollowRerun(each.key, run.run_id, each.times, each.number, by) for each in pending
    )
    return None


def on_follow(draft: Draft, follow: FollowRerun) -> None:
    """Makes each of a dependant's due times wait for its upstreams again, unless that has been done."""
    record = draft.record
    if record.status == "deleted" or not draft.definition.capabilities.is_sent:
        return
    split_ranges(draft)
    draft.by, room, changed, run_ids = follow.by, room_in_buffer(draft), list(draft.out.runs.values()), []
    for time in follow.times:
        named = draft.repair_source.named_time(draft.key, time, draft.definition.times)
        runs = named.runs_with(changed)
        if not _must_follow(runs, follow.rerun_id):
            continue
        if waiting := waiting_run(runs):
            run = check_again(draft, waiting)
            run.graph = None  # its steps' earlier results came from what is being replaced
        else:
            # The number that the command's result has named, unless another rerun has taken it since.
            is_taken = any(each.suffix == f"r{follow.number}" for each in runs)
            number = record.manual_count + 1 if is_taken else follow.number
            record.manual_count = max(record.manual_count, number)
            run = add_rerun(draft, named, f"r{number}", deciding_run(runs), runs)
            run_ids.append(run.run_id)
            if len(run_ids) > room:
                outcomes.miss_overrun(draft, run)
        repair = run.repair or Repair()
        run.repair = replace(repair, follows=(*repair.follows, follow.rerun_id))
        record.wake_time = None  # so that the buffer is looked at again
    if run_ids:
        # A waiting dependant reads this schedule's outcomes anew only once the count has changed.
        record.manual_count = max(record.manual_count, draft.out.schedule.record.manual_count + 1)
        details = {"follows": follow.rerun_id, "run_ids": bounded(run_ids)}
        draft.out.history += (HistoryRecord("rerun", follow.by, None, None, None, details),)
    draft.by = None


def _yet_to_follow(draft: Draft, rerun_id: str, level: Sequence[Dependant]) -> tuple[Dependant, ...]:
    source = draft.repair_source
    live = source.definitions(each.key for each in level)
    pending = []
    for each in level:
        if each.key in live and live[each.key].capabilities.is_sent:
            named = (source.named_time(each.key, time, None) for time in each.times)
            if times := tuple(one.time for one in named if _must_follow(one.runs_with(), rerun_id)):
                pending.append(replace(each, times=times))
    return tuple(pending)


def _must_follow(runs: Sequence[Run], rerun_id: str) -> bool:
    """Decides for both sides, so that the rerun waits for exactly what a dependant would do."""
    return is_affected(runs) and not any(run.repair and rerun_id in run.repair.follows for run in runs)
