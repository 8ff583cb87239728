"""Finds the spans in which a schedule was paused, exhausted or deleted. Their due times have no rows."""

import math
from datetime import datetime
from itertools import groupby
from typing import NamedTuple

from ..messages.instants import to_datetime
from ..rules.runs.model import Revision, Schedule
from ..rules.times import timetable
from ..store.store import Store

_MAX_REVISIONS = 2_000
_MAX_SPANS = 100
_END_OF_TIME = 2**40


class Change(NamedTuple):
    time: datetime
    by: str | None
    note: str | None


class InactiveSpan(NamedTuple):
    state: str
    after: int  # its due times are those past this one
    due_times: int
    start: Change
    later_notes: list[str]
    end: Change | None
    was_caught_up: bool


def inactive_spans(
    store: Store, schedule: Schedule, since: int | None, before: int | None, now: float
) -> list[InactiveSpan]:
    """Returns the spans whose `after` is from `since` on and below `before`, newest first."""
    key, before = schedule.record.key, _END_OF_TIME if before is None else before
    earlier = store.inspection.revisions_before(key, before, _MAX_REVISIONS)[::-1]
    later = store.inspection.revisions_following(key, earlier[-1].number, _MAX_REVISIONS) if earlier else []
    groups = [list(group) for _, group in groupby([*earlier, *later], _state)]
    ends = [following[0] for following in groups[1:]]
    chosen = [
        (group, end)
        for group, end in zip(groups, [*ends, None], strict=False)
        if _state(group[0]) != "active" and (since or 0) <= group[0].after < before
    ]
    return [_span(store, schedule, group, end, now) for group, end in chosen[::-1][:_MAX_SPANS]]


def _state(revision: Revision) -> str:
    return "paused" if revision.paused else revision.status


def _span(
    store: Store, schedule: Schedule, revisions: list[Revision], end: Revision | None, now: float
) -> InactiveSpan:
    key, first = schedule.record.key, revisions[0]
    definitions = store.schedules.definitions({(key, each.definition_revision) for each in revisions})
    untils = [*(each.after for each in revisions[1:]), end.after if end else math.floor(now)]
    due_times = 0
    for revision, until in zip(revisions, untils, strict=True):
        times = definitions.get((key, revision.definition_revision), schedule.definition).times
        due_times += timetable(times).count_between(revision.after, max(revision.after, until))
    notes = dict.fromkeys(each.note for each in revisions if each.note != first.note)
    return InactiveSpan(
        _state(first),
        first.after,
        due_times,
        _change(first),
        list(filter(None, notes)),
        _change(end) if end else None,
        end is not None and end.catches_up,
    )


def _change(revision: Revision) -> Change:
    return Change(to_datetime(revision.time), revision.by, revision.note)
