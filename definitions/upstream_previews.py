"""Works out, from a schedule file alone, what each due time needs of its upstreams, and what may go wrong."""

import functools
from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from ..messages.amounts import format_duration, written_duration
from ..messages.definition import Definition, TimeSpec, Upstream
from ..messages.errors import quoted
from ..messages.instants import format_instant
from ..rules.times import timetable
from ..rules.upstreams.history import History
from ..rules.upstreams.periods import Needed, needed_times
from .schedule_file import ScheduleFile

_DUE_TIMES_CHECKED = 10
# An upstream is "just after" if its next time is this many times nearer than the one that is matched.
_JUST_AFTER_FACTOR = 4
# A job that is due no more often than this seldom meets its previous run.
_RARE_SECONDS = 20 * 3_600


class _Pattern(NamedTuple):
    """How the coming due times of a dependant fall among those of an upstream."""

    needs_several: bool
    is_frequent: bool
    just_after_seconds: int | None


def upstream_lines(file: ScheduleFile, definition: Definition, time: int) -> Iterator[str]:
    """Yields lines on what a due time waits for, with times in the dependant's zone."""
    zone = timetable(definition.times).zone

    def shown(instant: int) -> str:
        moment = datetime.fromtimestamp(instant, zone)
        return f"{moment:%Y-%m-%d %H:%M:%S}".removesuffix(":00")

    for link in definition.after:
        needed, opening = _needed(file, definition, link, time), f"after {_name(file, link)}"
        if needed is None:
            yield f"{opening}: not in this file"
        elif needed.first is None or needed.last is None:
            yield f"{opening}: no due time to match"
        elif needed.first == needed.last:
            yield f"{opening}: {shown(needed.first)}"
        else:
            yield f"{opening}: {needed.count:,} due times"
            yield f"  {shown(needed.first)} to {shown(needed.last)}"


def upstream_records(file: ScheduleFile, definition: Definition, time: int) -> list[dict[str, object]]:
    """Returns the same for JSON. `count` is None for an upstream that the file does not have."""
    records = []
    for link in definition.after:
        needed = _needed(file, definition, link, time)
        ends = (needed.first, needed.last) if needed else (None, None)
        first, last = (None if end is None else format_instant(end) for end in ends)
        record: dict[str, object] = {"namespace": link.namespace or file.namespace, "schedule": link.schedule}
        count = None if needed is None else needed.count
        records.append(record | {"count": count, "first": first, "last": last})
    return records


def upstream_warnings(file: ScheduleFile, definition: Definition, now: int) -> Iterator[str]:
    for link in definition.after:
        opening, upstream = f"after: {quoted(link.schedule)}", _upstream(file, link)
        if upstream is None:
            if link.namespace in (None, file.namespace):
                yield f"{opening} is not in this file, so runs wait unless it is put from elsewhere"
        elif not upstream.times.has_times:
            yield f"{opening} has no due times and a trigger never counts, so no run will get past it"
        else:
            pattern = _pattern(definition.times, link, upstream.times, now)
            yield from (f"{opening} {each}" for each in _holes(definition, link, upstream, pattern))
            if pattern.just_after_seconds is not None:
                offset = written_duration(abs(total := link.offset_seconds + pattern.just_after_seconds))
                sign = "-" * (total < 0)
                yield (
                    f"{opening} is due {format_duration(pattern.just_after_seconds)} after the period ends, "
                    f"so a run does not wait for that time; if it should, make the run later, "
                    f'or give this upstream offset = "{sign}{offset}"'
                )


def _holes(dependant: Definition, link: Upstream, upstream: Definition, pattern: _Pattern) -> Iterator[str]:
    """Yields the ways in which the upstream may drop a due time that a run needs."""
    if not upstream.capabilities.is_sent:
        return
    drops_overlaps = upstream.overlap not in ("buffer_all", "allow_all")
    if drops_overlaps and link.match == "all" and (pattern.needs_several or pattern.is_frequent):
        yield (
            f'has overlap = "{upstream.overlap}", and a due time that it drops holds the run up; '
            'give it overlap = "buffer_all", or use match = "latest"'
        )
    if upstream.catchup == "latest" and (pattern.needs_several or dependant.catchup != "latest"):
        yield (
            'has catchup = "latest", and a due time that it drops after an outage holds the run up; '
            'give it catchup = "each"'
        )


@functools.lru_cache(maxsize=256)
def _pattern(times: TimeSpec, link: Upstream, upstream_times: TimeSpec, now: int) -> _Pattern:
    table, upstream = timetable(times), History.of(Definition(times=upstream_times))
    coming = table.times_after(now, _DUE_TIMES_CHECKED)
    needs_several = is_frequent = False
    leads = []
    for time in coming:
        needed = needed_times(upstream, link, time, table.previous_before(time))
        until = time + link.offset_seconds
        needs_several |= needed.first != needed.last
        if needed.last is not None and (following := upstream.next_after(until)) is not None:
            is_frequent |= following - needed.last < _RARE_SECONDS
            if _JUST_AFTER_FACTOR * (following - until) <= until - needed.last:
                leads.append(following - until)
    # Of a frequent dependant's times, one always comes just before a rare upstream's.
    return _Pattern(needs_several, is_frequent, max(leads) if 2 * len(leads) > len(coming) else None)


def _upstream(file: ScheduleFile, link: Upstream) -> Definition | None:
    if link.namespace is None or link.namespace == file.namespace:
        return file.definitions.get(link.schedule)
    return file.loaded_with.get(link.namespace, {}).get(link.schedule)


def _name(file: ScheduleFile, link: Upstream) -> str:
    return link.schedule if link.namespace in (None, file.namespace) else f"{link.namespace}/{link.schedule}"


def _needed(file: ScheduleFile, definition: Definition, link: Upstream, time: int) -> Needed | None:
    if (upstream := _upstream(file, link)) is None:
        return None
    return needed_times(History.of(upstream), link, time, timetable(definition.times).previous_before(time))
