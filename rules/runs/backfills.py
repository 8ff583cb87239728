"""Runs backfills, which feed the buffer a little at a time from durable cursors."""

import math
from collections import Counter

from ...messages.commands import Backfill
from ...messages.errors import Refusal
from ...messages.instants import format_instant, parse_instant
from ...messages.internal import BackfillTimes, BackfillWanted, DueTime
from ...messages.names import format_backfill_id
from ..times import Timetable, timetable
from .buffer import add_start
from .draft import Draft
from .model import MAX_WAITING_STARTS, BackfillRecord, Requesters
from .pool_requests import pool_waiters
from .stopping import request_stop
from .upstream_gate import PASSED, is_held

MAX_BACKFILLS = 100
_SHARED_ROOM = MAX_WAITING_STARTS // 2
# Runs that go one at a time need only a few starts buffered, which leaves room for a later backfill.
_ROOM_WHEN_SERIAL = 50
_V1_STARTS_A_PASS = 10
_ASK_AGAIN_SECONDS = 5.0


def leave_out_future(table: Timetable, first: int, last: int, now: float) -> tuple[int, int]:
    """Returns where a span ends once the times that have not come are left out, and how many those are."""
    until = max(first - 1, min(last, math.floor(now)))
    return until, table.count_between(until, last)


def begin_backfill(draft: Draft, command: Backfill) -> dict[str, object]:
    """Records a new backfill and returns the command's result. Its starts come later."""
    record, definition = draft.record, draft.definition
    table = timetable(definition.times)
    from_time, to_time = (parse_instant(end, table.zone) for end in (command.from_time, command.to_time))
    if from_time > to_time:
        raise Refusal(f"from: {format_instant(from_time)} is after to: {format_instant(to_time)}")
    if len(record.backfills) >= MAX_BACKFILLS:
        raise Refusal(f"{MAX_BACKFILLS} backfills of this schedule are already under way", code="conflict")
    until, left_out = leave_out_future(table, math.ceil(from_time), math.floor(to_time), draft.now)
    record.manual_count += 1
    backfill = BackfillRecord(
        suffix=f"b{record.manual_count}",
        definition_revision=record.definition_revision,
        from_time=math.ceil(from_time),
        until=until,
        cursor=math.ceil(from_time) - 1,
        policy=command.overlap or ("allow_all" if definition.overlap == "allow_all" else "buffer_all"),
        only=command.only,
        ignores_upstreams=command.ignore_upstream,
        position=min((run.backfill_position for run in draft.waiting() if run.from_backfill), default=0),
    )
    record.backfills += (backfill,)
    return {"backfill_id": format_backfill_id(draft.key, backfill.suffix), "left_out": left_out}


def cancel_backfill(draft: Draft, backfill_id: str) -> bool:
    """Drops what a backfill has not yet sent, and says whether there was any such thing."""
    suffix = backfill_id.removeprefix(format_backfill_id(draft.key, ""))
    unsent = draft.waiting() + [run for run in pool_waiters(draft) if run.attempt < 1 and not run.step]
    waiting = [run for run in unsent if run.suffix == suffix and run.from_backfill]
    for run in waiting:
        request_stop(draft, run, "cancel")
    backfill = draft.backfill(suffix)
    if backfill:
        _remove(draft, backfill)
    return bool(backfill or waiting)


def on_backfill_times(draft: Draft, times: BackfillTimes) -> None:
    """Buffers the times that the generator found for a backfill, if they continue from its cursor."""
    backfill = draft.backfill(times.suffix)
    if backfill is None or backfill.cursor != times.from_cursor or not backfill.asked:
        return
    # This may answer an earlier request, which offered more room than is reserved now.
    starts = times.starts[: backfill.asked]
    complete = len(starts) == len(times.starts)
    for due in starts:
        unjittered = DueTime(due.nominal_time, due.nominal_time, due.previous_nominal_time)
        backfill.position += 1
        run = add_start(draft, unjittered, backfill.suffix, backfill.policy)
        run.backfill_position, run.by = backfill.position, Requesters(backfill.by) if backfill.by else None
        run.upstream_wait = PASSED if backfill.ignores_upstreams else None
    backfill.buffered += len(starts)
    backfill.ahead += len(starts)
    backfill.cursor, backfill.asked = times.cursor if complete else starts[-1].nominal_time, 0
    if times.finished and complete:
        _remove(draft, backfill)


def ask_for_more(draft: Draft) -> float | None:
    """Offers the free room to the backfills, neediest first. Returns when to ask again."""
    backfills = draft.record.backfills
    for backfill in backfills:
        # A request from the future is from before the clock jumped back.
        if (
            not backfill.asked_time - _ASK_AGAIN_SECONDS
            < draft.now
            < backfill.asked_time + _ASK_AGAIN_SECONDS
        ):
            backfill.asked = 0
    unsent = [run for run in draft.active_runs.values() if run.attempt < 1 or run.state == "dispatching"]
    not_at_hand = draft.tail_size + draft.record.runs_waiting_for_pools
    unsent_by_suffix = Counter(run.suffix for run in unsent)
    held_by_suffix = Counter(run.suffix for run in unsent if is_held(run))
    free = _SHARED_ROOM - len(unsent) - not_at_hand - sum(backfill.asked for backfill in backfills)

    for backfill in sorted(
        backfills, key=lambda backfill: (unsent_by_suffix[backfill.suffix], backfill.position)
    ):
        share = _SHARED_ROOM // len(backfills)
        if backfill.policy != "allow_all":
            share = min(share, _ROOM_WHEN_SERIAL)
        # Once workers are seen to take its runs, it keeps pace with them, so as not to bury regular starts.
        used = max(unsent_by_suffix[backfill.suffix], backfill.ahead if backfill.picked_up else 0)
        # Later times may go while earlier ones wait for an upstream.
        used -= min(held_by_suffix[backfill.suffix], _SHARED_ROOM // (2 * len(backfills)))
        room = min(share - used, free, _V1_STARTS_A_PASS if draft.definition.backend == "v1" else share)
        if not backfill.asked and room > 0 and used <= share // 2:
            _ask(draft, backfill, room)
            free -= room
    return min((b.asked_time + _ASK_AGAIN_SECONDS for b in backfills if b.asked), default=None)


def _ask(draft: Draft, backfill: BackfillRecord, room: int) -> None:
    backfill.asked, backfill.asked_time = room, draft.now
    draft.out.backfills_wanted.append(
        BackfillWanted(
            key=draft.key,
            suffix=backfill.suffix,
            definition_revision=backfill.definition_revision,
            cursor=backfill.cursor,
            until=backfill.until,
            room=room,
            only=backfill.only,
        )
    )


def _remove(draft: Draft, backfill: BackfillRecord) -> None:
    draft.record.backfills = tuple(other for other in draft.record.backfills if other is not backfill)
