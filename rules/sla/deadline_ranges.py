"""Tracks which due times have deadlines, going by the definition alone, and which of those have passed."""

import math
from collections.abc import Iterable, Iterator, Mapping

from msgspec.structs import replace

from ...messages.definition import Definition
from ..runs.model import Revision
from ..times import Timetable, timetable
from .deadlines import Check, checks_of, deadlines_apply
from .model import DeadlineRange, DeadlineRecord, NominalSpan, Withdrawal

# One pass covers at most this much, which bounds its cost after a clock has jumped by years.
_MAX_PASS_SECONDS = 366 * 86_400


def take_in_revisions(
    record: DeadlineRecord, revisions: Iterable[Revision], definitions: Mapping[int, Definition]
) -> DeadlineRecord:
    """Returns the record with a new range for each revision that has deadlines.

    A revision ends the range before it, whose due times keep their deadlines.
    """
    for revision in revisions:
        # After a recovery, what became of the earlier runs is not known, or never happened.
        earlier = () if revision.recovered else record.ranges
        # After a clock has jumped back, a revision can begin among times that an earlier range has.
        boundary = max([revision.after, *(time for r in earlier for time in (*r.cursors, r.until or 0))])
        ranges = [r if r.until is not None else replace(r, until=boundary) for r in earlier]
        unmet = record.unmet
        if revision.recovered:
            # One that a wrong clock left in the future would wait for a due time later still.
            unmet = tuple(replace(u, nominal_time=min(u.nominal_time, revision.after)) for u in unmet)
        if revision.status == "deleted":
            unmet = tuple(replace(u, is_deleted=True) for u in unmet)
            ranges = [replace(r, deleted_time=r.deleted_time or revision.time) for r in ranges]
        if revision.withdrawn_after is not None:
            withdrawal = Withdrawal(revision.withdrawn_after, revision.time)
            ranges = [replace(r, withdrawal=r.withdrawal or withdrawal) for r in ranges]
        number = revision.definition_revision
        checks = checks_of(definitions[number])
        if checks and deadlines_apply(revision):
            spans = [(late - 1, late) for late in revision.late_times]
            ranges += [
                DeadlineRange(number, (after,) * len(checks), after, until, paused_on_failure=revision.paused)
                for after, until in (*spans, (boundary, None))
            ]
        record = replace(
            record, revision=revision.number, definition_revision=number, ranges=tuple(ranges), unmet=unmet
        )
    return record


def judged_until(record: DeadlineRecord) -> float:
    """Returns the nominal time up to which no deadline is still to be judged."""
    return min((cursor for each in record.ranges for cursor in each.cursors), default=math.inf)


def furthest_judged(record: DeadlineRecord) -> int:
    """Returns the nominal time past which no deadline has been judged or passed over."""
    return max((cursor for each in record.ranges for cursor in each.cursors), default=0)


def next_time(deadline_range: DeadlineRange, table: Timetable, cursor: int) -> int | None:
    time, until = table.next_after(cursor), deadline_range.until
    return time if time is not None and (until is None or time <= until) else None


def last_fallen(
    deadline_range: DeadlineRange, table: Timetable, check: Check, cursor: int, instant: float
) -> int:
    """Returns the last nominal time whose deadline has passed by `instant`, or else the cursor."""

    def has_fallen(time: int | None) -> bool:
        return time is not None and check.time_for(time).limit <= instant

    first = next_time(deadline_range, table, cursor)
    if first is None or not has_fallen(first):
        return cursor
    if not has_fallen(next_time(deadline_range, table, first)):
        return first
    low, high = first, min(math.floor(instant), first + _MAX_PASS_SECONDS, deadline_range.until or 2**62)
    while low < high:
        middle = (low + high + 1) // 2
        if has_fallen(table.previous_before(middle + 1)):
            low = middle
        else:
            high = middle - 1
    return table.previous_before(low + 1) or first


def last_unexcused(deadline_range: DeadlineRange, table: Timetable, check: Check, span: NominalSpan) -> int:
    """Returns where a span ends without the held-back times that were withdrawn before their deadline."""
    if (withdrawal := deadline_range.withdrawal) is None:
        return span.last
    had_fallen = last_fallen(deadline_range, table, check, span.after, withdrawal.time)
    return min(span.last, max(withdrawal.after, had_fallen))


def fallen_spans(
    record: DeadlineRecord, definitions: Mapping[int, Definition], instant: float
) -> Iterator[NominalSpan]:
    """Yields the nominal times with a deadline that has passed by `instant` and has not been judged."""
    for deadline_range in record.ranges:
        definition = definitions[deadline_range.definition_revision]
        table = timetable(definition.times)
        for check, cursor in zip(checks_of(definition), deadline_range.cursors, strict=True):
            if (last := last_fallen(deadline_range, table, check, cursor, instant)) > cursor:
                yield NominalSpan((table.next_after(cursor) or last) - 1, last)


def next_limit(deadline_range: DeadlineRange, definition: Definition) -> float | None:
    """Returns when the range's next deadline passes, or None once all have been judged."""
    table = timetable(definition.times)
    times = (next_time(deadline_range, table, cursor) for cursor in deadline_range.cursors)
    pending = zip(checks_of(definition), times, strict=True)
    return min((check.time_for(time).limit for check, time in pending if time is not None), default=None)
