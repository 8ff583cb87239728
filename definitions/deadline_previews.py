"""Describes a schedule's deadlines for `preview`, and warns `check` of those that look like mistakes."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from ..messages.definition import Definition
from ..messages.instants import format_instant
from ..messages.zones import load_zone
from ..rules.sla.deadlines import Check, checks_of

# An overnight job, due at 18:00 and wanted by 08:00, stays well under it.
_SUSPECT_GAP_SECONDS = 20 * 3_600


def deadline_name(step: str | None, violation_type: str) -> str:
    verb = {"START_TIME_BREACH": "start", "END_TIME_BREACH": "finish"}.get(violation_type, violation_type)
    return f'{verb} "{step}"' if step else verb


def deadline_lines(definition: Definition, nominal_time: int) -> list[str]:
    return [_described(check, nominal_time) for check in checks_of(definition)]


def deadline_records(definition: Definition, nominal_time: int) -> list[dict[str, str | None]]:
    return [
        {
            "step": check.step or None,
            "violation_type": check.violation_type,
            "expected_time": format_instant(check.time_for(nominal_time).expected_time),
        }
        for check in checks_of(definition)
    ]


def deadline_warnings(definition: Definition, nominal_times: Sequence[int]) -> Iterator[str]:
    """Yields a warning for each deadline, at the first due time where it is probably not what was meant."""
    for check in checks_of(definition):
        for time in nominal_times:
            if doubt := _doubt(check, time, definition.jitter_seconds):
                is_start = check.violation_type == "START_TIME_BREACH"
                place = f"sla: steps: {check.step}" if check.step else "sla"
                yield (
                    f"{place}: {'expected_start_time' if is_start else 'expected_end_time'}: "
                    f"the run due {_clock(time, check)} must {_described(check, time)}, {doubt}"
                )
                break


def _doubt(check: Check, nominal_time: int, jitter_seconds: float) -> str | None:
    expected, limit = check.time_for(nominal_time)
    start = check._replace(deadline=check.follows, follows=None) if check.follows else None
    earliest = start.time_for(nominal_time).expected_time if start else nominal_time
    if _is_a_day_late(check, earliest, expected):
        return f'{(expected - nominal_time) / 3_600:.1f} hours later; if the next day is meant, add "+1d"'
    if limit < earliest:
        return f"before its expected start at {_clock(earliest, check)}"
    if limit < nominal_time + jitter_seconds:
        return "but jitter can hold it back for longer, and does not move a deadline"
    return None


def _is_a_day_late(check: Check, earliest: float, expected: float) -> bool:
    """Returns whether a clock time is a little before the due time, and so falls on the next day.

    That is seldom what was meant. An end is measured from its start, so that one slip gives one warning.
    """
    if check.deadline.is_relative or check.deadline.days:
        return False
    is_another_day = _local(expected, check).date() > _local(earliest, check).date()
    return is_another_day and expected - earliest > _SUSPECT_GAP_SECONDS


def _described(check: Check, nominal_time: int) -> str:
    expected = check.time_for(nominal_time).expected_time
    is_far = expected - nominal_time >= 6 * 86_400  # a weekday alone would no longer say which
    day = f"{_local(expected, check):%Y-%m-%d} " if is_far else ""
    return f"{deadline_name(check.step, check.violation_type)} by {day}{_clock(expected, check)}"


def _clock(seconds: float, check: Check) -> str:
    return f"{_local(seconds, check):%a %H:%M:%S}".removesuffix(":00")


def _local(seconds: float, check: Check) -> datetime:
    return datetime.fromtimestamp(seconds, load_zone(check.timezone))
