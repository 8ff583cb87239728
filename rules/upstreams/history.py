"""Gives a schedule's due times by its definitions as they were, whatever runs there happen to be."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from ...messages.definition import Definition, TimeSpec, Upstream
from ..runs.model import Revision
from ..times import timetable

# No due time lies outside these.
BEGINNING, END = -(2**40), 2**40


class Era(NamedTuple):
    """The due times of one definition: those later than `after`, and no later than `until`."""

    after: int
    until: int
    times: TimeSpec
    upstreams: tuple[Upstream, ...]
    # If not, the schedule had yet to be created, and the times are those of the definition that created it.
    existed: bool = True

    def first(self) -> int | None:
        time = timetable(self.times).next_after(self.after)
        return time if time is not None and time <= self.until else None

    def last(self) -> int | None:
        time = timetable(self.times).previous_before(self.until + 1)
        return time if time is not None and time > self.after else None

    def due_times(self) -> Iterator[int]:
        table, time = timetable(self.times), self.after
        while (following := table.next_after(time)) is not None and following <= self.until:
            yield (time := following)

    def cut(self, after: int, until: int) -> "Era":
        return self._replace(after=max(after, self.after), until=min(until, self.until))


class History(NamedTuple):
    """A schedule's eras, in order and without a gap. A paused or deleted schedule's times go on."""

    eras: tuple[Era, ...]
    revision: int = 0
    deleted_after: int | None = None

    @classmethod
    def of(cls, definition: Definition) -> "History":
        """Returns the history of a schedule that has always had this definition."""
        return cls((Era(BEGINNING, END, definition.times, definition.after),))

    def between(self, after: int, until: int) -> Iterator[Era]:
        """Yields the eras, cut to the times later than `after` and no later than `until`."""
        for position in range(self._position(after + 1), len(self.eras) if after < until else 0):
            if self.eras[position].after >= until:
                return
            yield self.eras[position].cut(after, until)

    def next_after(self, instant: int) -> int | None:
        firsts = (era.first() for era in self.between(instant, END))
        return next((time for time in firsts if time is not None), None)

    def previous_before(self, instant: int) -> int | None:
        eras = (self.eras[position] for position in range(self._position(instant - 1), -1, -1))
        lasts = (era.cut(BEGINNING, instant - 1).last() for era in eras)
        return next((time for time in lasts if time is not None), None)

    def era_at(self, time: int) -> Era:
        return self.eras[self._position(time)]

    def upstreams_at(self, time: int) -> tuple[Upstream, ...]:
        return self.era_at(time).upstreams

    def _position(self, time: int) -> int:
        return min(bisect_left(self.eras, time, key=lambda era: era.until), len(self.eras) - 1)


def extend_history(
    history: History | None, revisions: Iterable[Revision], definitions: Mapping[int, Definition]
) -> History:
    """Returns the history with later revisions added. `definitions` are those that they name, by revision."""
    eras, number, deleted_after = history or ((), 0, None)
    for revision in revisions:
        number, after = revision.number, revision.after
        is_put = number == revision.definition_revision
        if is_put or not eras:
            definition = definitions[revision.definition_revision]
            era = Era(after, END, definition.times, definition.after)
            if not eras:
                # A history that begins later than revision 1 has been pruned.
                eras = (era._replace(after=BEGINNING, existed=number > 1),)
            elif deleted_after is not None:
                eras = _with_era(eras, era._replace(after=min(deleted_after, after), existed=False))
            eras = _with_era(eras, era)
            for late in revision.late_times:
                eras = _with_era(eras, era._replace(after=late - 1, until=late))
        if revision.status != "deleted":
            deleted_after = None
        elif deleted_after is None:
            deleted_after = after
    return History(eras, number, deleted_after)


def _with_era(eras: tuple[Era, ...], new: Era) -> tuple[Era, ...]:
    """Returns the eras with one laid over them. An edit that leaves the times alone begins no era."""
    first = bisect_left(eras, new.after + 1, key=lambda era: era.until)
    last = bisect_left(eras, new.until, key=lambda era: era.until)
    if first == last and eras[first][2:] == new[2:]:
        return eras
    pieces = eras[first].cut(BEGINNING, new.after), new, eras[last].cut(new.until, END)
    return (*eras[:first], *(era for era in pieces if era.after < era.until), *eras[last + 1 :])
