"""Reads a schedule's `sla` table."""

import re
from datetime import time

from ..messages.definition import Deadline, DeadlinePair, Sla
from ..messages.durations import parse_duration
from ..messages.errors import Refusal, collecting, quoted
from ..messages.names import check_name
from ..messages.scalars import tidy
from .keys import TEXT, Key, map_of, table_of
from .tables import expect_table, key_label, read_table

_MAX_DAYS = 366

_CLOCK = re.compile(
    r"(?P<hour>\d\d?)(?::(?P<minute>\d\d)(?::(?P<second>\d\d))?)? ?(?:(?P<half>[ap])\.?m\.?)?"
    r"(?: ?\+ ?(?P<days>\d{1,3}) ?d(?:ays?)?)?",
    re.ASCII,
)


def read_sla(value: object) -> Sla:
    given = read_table(value, SLA_KEYS)
    run, steps = _pair(given), given.get("steps", {})
    if run == DeadlinePair() and not steps:
        raise Refusal("expected expected_start_time, expected_end_time or steps")
    return Sla(run, steps)


def read_deadline(value: object) -> Deadline:
    """Reads a clock time such as "08:00+1d", or a delay such as "+15m"."""
    if isinstance(value, time):
        value = value.isoformat()
    text = tidy(value).lower() if isinstance(value, str) else ""
    if text.startswith("+"):
        seconds = parse_duration(tidy(str(value))[1:])
        if not 0 < seconds <= _MAX_DAYS * 86_400:
            raise Refusal(f"expected more than 0 seconds and at most {_MAX_DAYS} days, got {quoted(value)}")
        return Deadline(seconds)
    match = _CLOCK.fullmatch(text)
    if match and (match["minute"] or match["half"]):
        hour, minute, second, days = (int(match[part] or 0) for part in ("hour", "minute", "second", "days"))
        if match["half"]:
            hour = hour % 12 + (12 if match["half"] == "p" else 0) if 1 <= hour <= 12 else 99
        if hour < 24 and minute < 60 and second < 60 and days <= _MAX_DAYS:
            return Deadline(hour * 3_600 + minute * 60 + second, 1 if match["second"] else 60, days)
    raise Refusal(
        'expected a clock time in the schedule\'s zone, such as "08:00" or "08:00+1d", '
        f'or a delay such as "+15m", got {quoted(value)}'
    )


def read_deadline_pair(value: object) -> DeadlinePair:
    pair = _pair(read_table(value, PAIR_KEYS))
    if pair == DeadlinePair():
        raise Refusal("expected expected_start_time or expected_end_time")
    return pair


def _pair(given: dict[str, Deadline]) -> DeadlinePair:
    start, end = given.get("expected_start_time"), given.get("expected_end_time")
    if start and end and start.is_relative and end.is_relative and end.seconds < start.seconds:
        raise Refusal("expected_end_time: is before expected_start_time")
    return DeadlinePair(start, end)


def _read_steps(value: object) -> dict[str, DeadlinePair]:
    steps: dict[str, DeadlinePair] = {}
    problems: list[str] = []
    for name, table in sorted(expect_table(value).items()):
        with collecting(problems, key_label(name)):
            steps[check_name(name, "step")] = read_deadline_pair(table)
    if problems:
        raise Refusal(*problems)
    return steps


_EXAMPLES = '"08:00", "08:00+1d" or "+15m"'
PAIR_KEYS = {
    "expected_start_time": Key(read_deadline, TEXT, f"It must have started by then: {_EXAMPLES}."),
    "expected_end_time": Key(read_deadline, TEXT, f"It must have succeeded by then: {_EXAMPLES}."),
}
SLA_KEYS = {
    **PAIR_KEYS,
    "steps": Key(_read_steps, map_of(table_of(PAIR_KEYS)), "The deadlines of named steps."),
}
