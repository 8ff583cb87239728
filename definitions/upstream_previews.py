"""Works out, from a schedule file alone, what each due time needs of its upstreams, and what may go wrong."""

import functools
from collections.abc import Iterator
from datetime import datetime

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
                hint = _namespace_hint(link)
                yield f"{opening} is not in this file, so runs wait unless it is put from elsewhere{hint}"
        elif not upstream.times.has_times:
            yield f"{opening} has no due times and a trigger never counts, so no run will get past it"
        else:
            yield from (f"{opening} {each}" for each in _holes(definition, link, upstream))
            if (lead := _just_after_seconds(definition.times, link, upstream.times, now)) is not None:
                total = link.offset_seconds + lead
                offset = "-" * (total < 0) + written_duration(abs(total))
                yield (
                    f"{opening} is due {format_duration(lead)} after the period ends, "
                    f"so a run does not wait for that time; if it should, make the run later, "
                    f'or give this upstream offset = "{offset}"'
                )


def _namespace_hint(link: Upstream) -> str:
    """Corrects a name such as "finance/fx-rates", which is how `graph` prints another namespace's."""
    namespace, _, name = link.schedule.partition("/")
    table = f"{{ schedule = {quoted(name)}, namespace = {quoted(namespace)} }}"
    return f"; for another namespace's, write {table}" if namespace and name else ""


def _holes(dependant: Definition, link: Upstream, upstream: Definition) -> Iterator[str]:
    """Yields the ways in which the upstream may drop a due time that a run cannot do without."""
    if not upstream.capabilities.is_sent or dependant.on_upstream_timeout == "run":
        return
    if upstream.overlap not in ("buffer_all", "allow_all"):
        yield (
            f'has overlap = "{upstream.overlap}", so a slow run or an outage can drop a due time '
            'that a run needs; give it overlap = "buffer_all"'
        )
    # Two schedules that are due together and both keep only the latest time drop the same ones.
    drops_the_same = (
        dependant.catchup == "latest" and dependant.times == upstream.times and not link.offset_seconds
    )
    if upstream.catchup == "latest" and not drops_the_same:
        yield (
            'has catchup = "latest", so an outage can drop a due time that a run needs; '
            'give it catchup = "each"'
        )
    if upstream.catchup_window_seconds < dependant.catchup_window_seconds:
        yield (
            f"has a catchup_window of only {format_duration(upstream.catchup_window_seconds)}, "
            "so an outage can drop a due time that a run still needs; give both the same"
        )


@functools.lru_cache(maxsize=256)
def _just_after_seconds(times: TimeSpec, link: Upstream, upstream_times: TimeSpec, now: int) -> int | None:
    """Returns by how much most of a dependant's periods end too soon for the upstream's time, if they do."""
    table, upstream = timetable(times), History.of(Definition(times=upstream_times))
    coming = table.times_after(now, _DUE_TIMES_CHECKED)
    leads = []
    for time in coming:
        last, until = (
            needed_times(upstream, link, time, table.previous_before(time)).last,
            time + link.offset_seconds,
        )
        following = upstream.next_after(until)
        if (
            last is not None
            and following is not None
            and _JUST_AFTER_FACTOR * (following - until) <= until - last
        ):
            leads.append(following - until)
    # Of a frequent dependant's times, one always comes just before a rare upstream's.
    return max(leads) if 2 * len(leads) > len(coming) else None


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
