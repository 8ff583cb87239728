"""Lists and describes schedules."""

import math
from itertools import accumulate
from typing import Any

from ..definitions.definition_reader import write_definition
from ..messages.commands import Describe, ListSchedules
from ..messages.instants import optional_datetime, to_datetime
from ..messages.names import format_backfill_id, schedule_key, split_key
from ..messages.replies import BackfillProgress, Counts, Description, Page, RelatedSchedule, ScheduleSummary
from ..rules.runs.commands import no_such_schedule
from ..rules.runs.model import BackfillRecord, Schedule
from ..rules.runs.overlap import queue_position
from ..rules.runs.run_records import run_record
from ..rules.times import timetable
from ..rules.upstreams.graph import upstream_keys
from ..store.queries.filters import STATE_CONDITIONS
from ..store.store import Store
from .history import defined_by, paused_by
from .paging import bad_page, chosen_states, in_parts, page_of
from .steps import record_with_steps
from .windows import coming_windows

_MAX_RUNNING_SHOWN = 1_000
_MAX_DEPENDANTS_SHOWN = 10_000
# Runs past this many steps come without theirs. `list_runs` has them all.
_MAX_STEPS_SHOWN = 2_000


def describe(store: Store, query: Describe, now: float) -> Description:
    key = schedule_key(query.namespace, query.schedule)
    schedule = store.schedules.load([key]).get(key)
    if schedule is None or schedule.record.status == "deleted":
        raise no_such_schedule(key)
    return description_of(store, schedule, now)


def description_of(store: Store, schedule: Schedule, now: float) -> Description:
    key = schedule.record.key
    open_runs = sorted(schedule.active_runs.values(), key=queue_position)
    if schedule.record.unslotted:
        # Some of these may still wait for a pool.
        open_runs = sorted(
            (*open_runs, *store.ledger.other_runs(key, _MAX_RUNNING_SHOWN)), key=queue_position
        )
    running = [run for run in open_runs if run.attempt >= 1]
    totals = accumulate(run.step_count for run in running)
    records = [
        record_with_steps(store, key, run) if total <= _MAX_STEPS_SHOWN else run_record(key, run)
        for run, total in zip(running, totals, strict=True)
    ]
    upstreams = upstream_keys(key, schedule.definition)
    live = store.upstreams.definitions(upstreams)
    dependants = store.upstreams.dependants([key]).get(key, [])[:_MAX_DEPENDANTS_SHOWN]
    return Description(
        **_summary(schedule, now, time_count=10),
        buffer=[run_record(key, run) for run in open_runs if run.attempt < 1],
        running=records,
        paused_by=paused_by(store, schedule.record),
        defined_by=defined_by(store, schedule.record),
        backfills=[_progress(key, backfill) for backfill in schedule.record.backfills],
        windows=coming_windows(store, split_key(key)[0], schedule.definition.labels, now),
        upstreams=[RelatedSchedule(*split_key(each), each in live) for each in upstreams],
        dependants=[RelatedSchedule(*split_key(each)) for each in dependants],
    )


def list_schedules(store: Store, query: ListSchedules, now: float) -> Page[ScheduleSummary]:
    if query.page is not None and not ("/" in query.page and query.page.isprintable()):
        raise bad_page(query)
    states = chosen_states(query, STATE_CONDITIONS)

    def read(last: Schedule | None, count: int) -> list[Schedule]:
        return store.listings.schedules(query, states, last.record.key if last else query.page, count)

    schedules = in_parts(read, query.limit + 1)
    summaries = (summary_of(schedule, now) for schedule in schedules)
    return page_of(summaries, query.limit, lambda summary: schedule_key(summary.namespace, summary.schedule))


def summary_of(schedule: Schedule, now: float) -> ScheduleSummary:
    return ScheduleSummary(**_summary(schedule, now, time_count=1))


def _summary(schedule: Schedule, now: float, time_count: int) -> dict[str, Any]:
    record, definition = schedule.record, schedule.definition
    namespace, name = split_key(record.key)
    limit = definition.remaining_actions
    remaining = None if limit is None else max(0, limit - record.actions_used)
    state: str = record.status
    if record.paused:
        state = "paused"
    elif state == "active" and record.next_time is None:
        state = "idle"
    next_times = _next_times(schedule, now, time_count if remaining is None else min(time_count, remaining))
    return {
        "namespace": namespace,
        "schedule": name,
        "definition": write_definition(definition),
        "state": state,
        "paused": record.paused,
        "paused_until": optional_datetime(record.paused_until),
        "note": record.note,
        "earlier_notes": list(record.pause.earlier_notes) if record.pause else [],
        "conflict_token": record.revision,
        "remaining_actions": remaining,
        "next_times": [to_datetime(time) for time in next_times],
        "info": Counts(
            record.action_count, record.overlap_skipped, record.missed_catchup_window, record.buffer_dropped
        ),
    }


def _next_times(schedule: Schedule, now: float, count: int) -> list[int]:
    """Returns the next nominal times, without those that were skipped on request."""
    skipped = set(schedule.record.skipped_times)
    return [time for time in _coming_times(schedule, now, count + len(skipped)) if time not in skipped][
        :count
    ]


def _coming_times(schedule: Schedule, now: float, count: int) -> list[int]:
    """Returns the next nominal times. A paused schedule's are those it would have once resumed."""
    table, record = timetable(schedule.definition.times), schedule.record
    if record.paused_until is not None:
        return table.times_after(math.ceil(record.paused_until) - 1, count)
    # A time that jitter is holding back is still to come.
    held_back = record.next_time is not None and record.next_time > now
    return table.times_after(record.cursor if held_back else max(record.cursor, math.floor(now)), count)


def _progress(key: str, backfill: BackfillRecord) -> BackfillProgress:
    return BackfillProgress(
        backfill_id=format_backfill_id(key, backfill.suffix),
        from_time=to_datetime(backfill.from_time),
        to_time=to_datetime(backfill.until),
        cursor=optional_datetime(backfill.cursor if backfill.cursor >= backfill.from_time else None),
        overlap=backfill.policy,
        only=backfill.only,
        buffered=backfill.buffered,
        requested_by=backfill.by,
    )
