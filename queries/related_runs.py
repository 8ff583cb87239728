"""Reads what a due time needs of its upstreams, which times need it, and the graph of schedules around it."""

import math
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from itertools import islice
from typing import NamedTuple

from ..messages.commands import Describe
from ..messages.definition import Upstream
from ..messages.identities import Principal
from ..messages.instants import to_datetime
from ..messages.names import schedule_key, split_key
from ..messages.states import State
from ..rules.runs.commands import no_such_schedule
from ..rules.runs.model import Run
from ..rules.times import timetable
from ..rules.upstreams.periods import dependant_times, needed_times, upstream_key
from ..store.store import Store
from .diagnosis.why.reading import deciding_row

# Each costs a read, on a page that is refreshed.
_MAX_TIMES = 300
_MAX_TIMES_A_SCHEDULE = 31
_MAX_DEPENDANTS = 30
_MAX_SCHEDULES = 300


class DueTime(NamedTuple):
    time: datetime
    # Of the run that decides it.
    run_id: str | None
    state: State | None
    is_skipped: bool


class RelatedTimes(NamedTuple):
    """The first of one schedule's `count` related due times. With `has_more`, they were not all counted."""

    namespace: str
    schedule: str
    times: list[DueTime]
    count_of_times: int
    has_more: bool = False
    exists: bool = True


class Related(NamedTuple):
    upstreams: list[RelatedTimes]
    dependants: list[RelatedTimes]
    dependants_left_out: int


class ScheduleNode(NamedTuple):
    key: str
    exists: bool
    is_readable: bool
    is_paused: bool
    timezone: str
    latest: DueTime | None
    after: dict[str, Upstream]


class Dependencies(NamedTuple):
    # The schedule is in neither list. Each begins with the nearest.
    schedule: ScheduleNode
    upstreams: list[ScheduleNode]
    dependants: list[ScheduleNode]
    is_cut: bool


def related_times(store: Store, key: str, time: int, run: Run | None, reader: Principal) -> Related:
    """Returns the due times on both sides of one. Of an upstream that the reader may not read it has none."""
    history = store.upstreams.histories([key]).get(key)
    if history is None or history.next_after(time - 1) != time:
        return Related([], [], 0)
    links = history.upstreams_at(time)
    dependants = [each for each in store.upstreams.dependants([key]).get(key, []) if _may_read(reader, each)]
    shown = dependants[:_MAX_DEPENDANTS]
    histories = store.upstreams.histories([*(upstream_key(key, link) for link in links), *shown])
    most = max(1, min(_MAX_TIMES_A_SCHEDULE, _MAX_TIMES // max(1, len(links) + len(shown))))

    def related(other: str, times: Iterable[int], count: int, has_more: bool = False) -> RelatedTimes:
        due_times = [_due_time(store, other, each) for each in islice(times, most)]
        return RelatedTimes(*split_key(other), due_times, count, has_more, other in histories)

    before, after = [], []
    for link in links:
        other = upstream_key(key, link)
        needed = needed_times(
            histories.get(other) if _may_read(reader, other) else None,
            link,
            time,
            history.previous_before(time),
            is_backfill=bool(run and run.from_backfill),
        )
        before.append(related(other, needed.times(), needed.count))
    for other in (each for each in shown if each in histories):
        times = list(islice(dependant_times(other, histories[other], key, history, time), most + 1))
        if kept := [each for each in times[:most] if histories[other].era_at(each).existed]:
            after.append(related(other, kept, len(kept), len(times) > most))
    return Related(before, after, len(dependants) - len(shown))


def dependencies(store: Store, query: Describe, reader: Principal, now: float) -> Dependencies:
    """Returns all that a schedule waits for and all that waits for it, directly or not."""
    key = schedule_key(query.namespace, query.schedule)
    if not store.schedules.load([key]):
        raise no_such_schedule(key)

    def upstreams_of(keys: list[str]) -> Mapping[str, list[str]]:
        return store.upstreams.upstreams(each for each in keys if _may_read(reader, each))

    def dependants_of(keys: list[str]) -> Mapping[str, list[str]]:
        found = store.upstreams.dependants(keys)
        return {
            each: [other for other in others if _may_read(reader, other)] for each, others in found.items()
        }

    sides = [_reached(key, neighbours) for neighbours in (upstreams_of, dependants_of)]
    before, after = (side[: _MAX_SCHEDULES // 2] for side in sides)
    nodes = _nodes(store, [key, *before, *after], reader, now)
    is_cut = any(len(side) > _MAX_SCHEDULES // 2 for side in sides)
    return Dependencies(nodes[key], [nodes[each] for each in before], [nodes[each] for each in after], is_cut)


def _reached(key: str, neighbours: Callable[[list[str]], Mapping[str, list[str]]]) -> list[str]:
    found, level = {key: None}, [key]
    while level and len(found) <= _MAX_SCHEDULES:
        others = (other for each in neighbours(level).values() for other in each if other not in found)
        level = list(dict.fromkeys(others))
        found |= dict.fromkeys(level)
    return list(found)[1:]


def _nodes(store: Store, keys: list[str], reader: Principal, now: float) -> dict[str, ScheduleNode]:
    readable = [key for key in keys if _may_read(reader, key)]
    known, definitions = store.upstreams.known(set(readable)), store.upstreams.definitions(readable)
    nodes = {key: ScheduleNode(key, False, _may_read(reader, key), False, "UTC", None, {}) for key in keys}
    for key, definition in definitions.items():
        time = timetable(definition.times).previous_before(math.floor(now) + 1)
        latest = None if time is None else _due_time(store, key, time)
        if time is not None and latest and not (latest.run_id or known[key].history.era_at(time).existed):
            latest = None
        after = {upstream_key(key, link): link for link in definition.after}
        is_paused = known[key].record.paused
        nodes[key] = ScheduleNode(key, True, True, is_paused, definition.times.timezone, latest, after)
    return nodes


def _due_time(store: Store, key: str, time: int) -> DueTime:
    run = deciding_row(store, key, time)
    if run is None:
        return DueTime(to_datetime(time), None, None, False)
    return DueTime(to_datetime(time), run.run_id if run.count == 1 else None, run.state, bool(run.skip_time))


def _may_read(reader: Principal, key: str) -> bool:
    return reader.may("read", split_key(key)[0])
