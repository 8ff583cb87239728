"""Works out which deadlines a due time has, and when they fall."""

import math
from datetime import datetime, time, timedelta
from functools import lru_cache
from typing import NamedTuple

from ...messages.definition import CalendarFields, Deadline, Definition, TimeSpec
from ...messages.violations import ViolationType
from ..runs.model import Revision
from ..times import Timetable, timetable


class DeadlineTime(NamedTuple):
    expected_time: float
    # The last instant that meets it. A clock time includes its last unit, so "02:00" lasts until 02:01.
    limit: float


class Check(NamedTuple):
    """One deadline that each due time has. `step` is empty for the whole run."""

    step: str
    violation_type: ViolationType
    deadline: Deadline
    # For an end, the start that it must follow.
    follows: Deadline | None
    timezone: str

    def time_for(self, nominal_time: int) -> DeadlineTime:
        """Returns when the deadline falls. A later nominal time never has an earlier one."""
        return _time_for(self.deadline, self.follows, self.timezone, nominal_time)


def deadlines_apply(revision: Revision) -> bool:
    """Says whether the revision's due times have deadlines. A pause on failure does not lift them."""
    return revision.status in ("active", "paused_on_failure") and not revision.is_used_up


def checks_of(definition: Definition) -> list[Check]:
    if definition.sla is None:
        return []
    zone, checks = definition.times.timezone, []
    for step, pair in (("", definition.sla.run), *definition.sla.steps.items()):
        if pair.start:
            checks.append(Check(step, "START_TIME_BREACH", pair.start, None, zone))
        if pair.end:
            checks.append(Check(step, "END_TIME_BREACH", pair.end, pair.start, zone))
    return checks


def first_limit_of_step(definition: Definition, step: str, nominal_time: int) -> float:
    """Returns when the first of a step's deadlines passes. That is never, if it has none."""
    pair = definition.sla.steps.get(step) if definition.sla else None
    deadlines = filter(None, (pair.start, pair.end)) if pair else ()
    zone = definition.times.timezone
    return min((_time_for(each, None, zone, nominal_time).limit for each in deadlines), default=math.inf)


@lru_cache(maxsize=4_096)
def _time_for(deadline: Deadline, follows: Deadline | None, timezone: str, nominal_time: int) -> DeadlineTime:
    if deadline.is_relative:
        return DeadlineTime(nominal_time + deadline.seconds, nominal_time + deadline.seconds)
    table = _occurrences(int(deadline.seconds), timezone)
    earliest = _time_for(follows, None, timezone, nominal_time).expected_time if follows else nominal_time
    after = math.floor(earliest) - deadline.unit_seconds
    if deadline.days:
        day = datetime.fromtimestamp(nominal_time, table.zone).date() + timedelta(deadline.days)
        after = max(after, int(datetime.combine(day, time(), table.zone).timestamp()) - 1)
    # Due times end with the year 2100, and so does the search.
    expected = table.next_after(after) or after + 86_400
    return DeadlineTime(expected, expected + deadline.unit_seconds - 0.001)


def _occurrences(second_of_day: int, timezone: str) -> Timetable:
    """Returns a daily timetable, so that clock changes treat a deadline as they treat a due time."""
    hour, minute, second = second_of_day // 3_600, second_of_day // 60 % 60, second_of_day % 60
    return timetable(
        TimeSpec(calendar=(CalendarFields(str(second), str(minute), str(hour)),), timezone=timezone)
    )
