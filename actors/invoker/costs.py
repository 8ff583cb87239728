"""Estimates what a transition will cost. Costs are in rows, and a kilobyte counts as one."""

from collections.abc import Sequence

from ...messages.internal import BackfillTimes, Due
from ...rules.runs.buffer import count_unlisted, may_share_rows
from ...rules.runs.dispatch import payload_bytes
from ...rules.runs.effects import Input
from ...rules.runs.model import MAX_WAITING_STARTS, Schedule
from .buffer_tail import is_command, needs_tail

ROW_BYTES = 1_024
# A transition that costs more is bulk work, which waits for its share of a turn.
MAX_LIGHT_ROWS = 8
# Reading a start that is already in memory is this much cheaper than loading or writing it.
_READS_A_ROW = 8
# A command settles the times that are due, which may be many if the first is this old.
_OVERDUE_SECONDS = 10.0


def count_late_times(inputs: Sequence[Input]) -> int:
    return sum(count_unlisted(item) for item in inputs if type(item) is Due)


def expected_rows(schedule: Schedule, inputs: Sequence[Input], now: float) -> int:
    """Returns roughly how many rows a transition with these inputs will read and write."""
    record, definition = schedule.record, schedule.definition
    rows = len(schedule.active_runs) // _READS_A_ROW + payload_bytes(definition, record) // ROW_BYTES
    if schedule.tail and needs_tail(schedule, inputs):
        rows += record.active_count
    for item in inputs:
        if type(item) is Due:
            if item.dropped:
                shares_rows = may_share_rows(definition, definition.overlap) and not record.catch_up_until
                most = 2 * MAX_LIGHT_ROWS if shares_rows else MAX_WAITING_STARTS
                rows += min(most, count_unlisted(item))
        elif type(item) is BackfillTimes:
            rows += len(item.starts)
        elif (record.next_time or now) < now - _OVERDUE_SECONDS and is_command(item):
            rows += 2 * MAX_LIGHT_ROWS
    return rows
