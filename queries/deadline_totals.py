"""Totals the deadlines of a period for the dashboard, from the same daily rows as `sla_report`."""

from collections import Counter
from datetime import date, timedelta
from typing import NamedTuple

from ..messages.commands import Selection
from ..store.store import Store
from .compliance import grouping_of

_MAX_GROUPS = 20
# A longer period is drawn only as far as it has deadlines.
_MAX_EMPTY_DAYS = 400


class Period(NamedTuple):
    """Whole days, by each schedule's own calendar. Without `last`, it goes on to the present."""

    first: date
    last: date | None


class Day(NamedTuple):
    day: date
    met: int
    breached: int


class Compliance(NamedTuple):
    days: list[Day]
    causes: list[tuple[str, int]]

    @property
    def met(self) -> int:
        return sum(day.met for day in self.days)

    @property
    def breached(self) -> int:
        return sum(day.breached for day in self.days)


class Group(NamedTuple):
    name: str | None  # None for the schedules that lack the label
    met: int
    breached: int


class Groups(NamedTuple):
    items: list[Group]
    has_more: bool


def compliance(store: Store, query: Selection, period: Period, today: date) -> Compliance:
    due = store.browsing.due_by_day(query, *period)
    breached, causes = Counter[date](), Counter[str]()
    for day, cause, count in store.browsing.breached_by_day(query, *period):
        breached[day] += count
        causes[cause] += count
    # East of Greenwich, a schedule's day may already be tomorrow.
    first, last = period.first, max([min(period.last or today, today), *due])
    if (last - first).days > _MAX_EMPTY_DAYS:
        first, last = min(due, default=last), max(due, default=last)
    days = [first + timedelta(offset) for offset in range((last - first).days + 1)]
    return Compliance(
        [Day(day, due.get(day, 0) - breached[day], breached[day]) for day in days], (+causes).most_common()
    )


def worst_groups(store: Store, query: Selection, period: Period, by: str) -> Groups:
    """Returns the groups with the most violations. `by` is as for `sla_report`."""
    rows = store.browsing.worst_groups(query, *period, *grouping_of(by), _MAX_GROUPS + 1)
    items = [Group(name, due - breached, breached) for name, due, breached in rows]
    return Groups(items[:_MAX_GROUPS], len(items) > _MAX_GROUPS)
