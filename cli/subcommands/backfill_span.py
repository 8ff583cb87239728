"""The due times that a backfill covers, worked out as the node will."""

import math
from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from ...definitions.definition_reader import read_definition
from ...definitions.written_times import parse_written_time
from ...messages.errors import Refusal, quoted
from ...messages.limits import MAX_PAGE_ITEMS
from ...messages.names import parse_run_id
from ...messages.states import OPEN_STATES
from ...rules.runs.backfills import leave_out_future
from ...rules.times import Timetable, timetable
from ...sdk import Client, Description, RunRecord
from ..periods import span_of

SUCCESSES = frozenset({"succeeded", "sent"})


class BackfillSpan(NamedTuple):
    """Both ends are included. `left_out` counts the due times after it that were asked for too early."""

    schedule: str
    table: Timetable
    first: int
    last: int
    left_out: int

    @property
    def size(self) -> int:
        return self.table.count_between(self.first - 1, self.last)

    def without_last(self, count: int) -> "BackfillSpan":
        last = self.last
        for _ in range(count):
            last = (self.table.previous_before(last + 1) or self.first) - 1
        return self._replace(last=last, left_out=self.left_out + count)

    def times(self) -> Iterator[int]:
        time = self.table.next_after(self.first - 1)
        while time is not None and time <= self.last:
            yield time
            time = self.table.next_after(time)

    def runs(self, client: Client) -> Iterator[RunRecord]:
        return client.iter_runs(
            schedule=self.schedule, since=self.first, until=self.last, limit=MAX_PAGE_ITEMS
        )

    def is_settled_by(self, run: RunRecord) -> bool:
        """Whether `--only unsuccessful` passes over this run's time. A trigger stands for no due time."""
        parts = parse_run_id(run.run_id)
        if parts is None or parts.suffix.startswith("t") or run.state not in SUCCESSES | OPEN_STATES:
            return False
        return self.table.next_after(parts.nominal_time - 1) == parts.nominal_time


def read_span(schedule: Description, from_text: str, to_text: str) -> BackfillSpan:
    """Times without an offset, and the word "yesterday", are those of the schedule's zone."""
    definition = read_definition({**schedule.definition, "labels": None})  # a stored one may hold a NUL
    if not definition.capabilities.is_sent:
        raise Refusal(f"{quoted(schedule.schedule)} is only watched, so Dueline cannot start it")
    table = timetable(definition.times)
    now = datetime.now(table.zone)
    ends = span_of(from_text, "--from", now)[0], span_of(to_text, "--to", now)[1]
    first, last = (max(0.0, parse_written_time(end.isoformat(), table.zone)) for end in ends)
    if first > last:
        raise Refusal("--to: is before --from")
    until, left_out = leave_out_future(table, math.ceil(first), math.floor(last), now.timestamp())
    return BackfillSpan(schedule.schedule, table, math.ceil(first), until, left_out)
