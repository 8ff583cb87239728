"""Works out which due times a backfill covers, as the node will, and follows it to its end."""

import math
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from typing import NamedTuple

from ..definitions.definition_reader import read_definition
from ..definitions.written_times import parse_written_time
from ..messages.errors import Refusal, quoted
from ..messages.limits import MAX_PAGE_ITEMS
from ..messages.names import parse_run_id
from ..messages.states import OPEN_STATES, BackfillScope
from ..rules.runs.backfills import leave_out_future
from ..rules.times import Timetable, timetable
from ..sdk import Client, Description, NotFound, RunRecord

SUCCESSES = frozenset({"succeeded", "sent"})

_POLL_SECONDS = 0.5
_NEVER_STARTED = "never_started"


class BackfillSpan(NamedTuple):
    """A backfill's span, with both ends. `left_out` counts the due times asked for that have not come."""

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
        due = self.table.next_after(self.first - 1)
        while due is not None and due <= self.last:
            yield due
            due = self.table.next_after(due)

    def runs(self, client: Client) -> Iterator[RunRecord]:
        return client.iter_runs(
            schedule=self.schedule, since=self.first, until=self.last, limit=MAX_PAGE_ITEMS
        )

    def settled_times(self, runs: Iterable[RunRecord]) -> set[int]:
        """Returns the times that `--only unsuccessful` leaves out. A rerun undoes what came before it."""
        # Suffixes count up, so the greatest number of each time is its newest run.
        settling: dict[int, int] = {}
        reruns: dict[int, int] = {}
        for run in runs:
            parts = parse_run_id(run.run_id)
            if parts is None or parts.suffix.startswith("t"):
                continue
            time, number = parts.nominal_time, int(parts.suffix[1:] or 0)
            if run.state in SUCCESSES | OPEN_STATES or run.skip_time is not None:
                settling[time] = max(number, settling.get(time, 0))
            elif parts.suffix.startswith("r") and (
                run.attempt >= 1 or run.state not in ("cancelled", "terminated")
            ):
                reruns[time] = max(number, reruns.get(time, 0))
        return {
            time
            for time, number in settling.items()
            if number >= reruns.get(time, 0) and self.table.next_after(time - 1) == time
        }


def backfill_span(schedule: Description, ends_at: Callable[[datetime], Iterable[datetime]]) -> BackfillSpan:
    """Returns the span between the times that `ends_at` gives, when told the schedule's local time."""
    definition = read_definition({**schedule.definition, "labels": None})  # a stored one may hold a NUL
    if not definition.capabilities.is_sent:
        raise Refusal(f"{quoted(schedule.schedule)} is only watched, so Dueline cannot start it")
    table = timetable(definition.times)
    now = datetime.now(table.zone)
    first, last = (max(0.0, parse_written_time(end.isoformat(), table.zone)) for end in ends_at(now))
    if first > last:
        raise Refusal("--to: is before --from")
    until, left_out = leave_out_future(table, math.ceil(first), math.floor(last), now.timestamp())
    return BackfillSpan(schedule.schedule, table, math.ceil(first), until, left_out)


def await_outcomes(
    client: Client, span: BackfillSpan, scope: BackfillScope, backfill_id: str, show: Callable[[int], None]
) -> Counter[str]:
    """Waits until no run of the backfill is open, and counts the outcomes. `show` gets the number done."""
    while True:
        left = _times_left(client, span, backfill_id)
        show(span.size - left)
        if not left and not (outcomes := _outcomes(client, span, scope, backfill_id)).keys() & OPEN_STATES:
            return outcomes
        time.sleep(_POLL_SECONDS)


def _times_left(client: Client, span: BackfillSpan, backfill_id: str) -> int:
    """Counts the times that have not ended, from `describe`, whose cost does not grow with the span."""
    try:
        found = client.describe(span.schedule)
    except NotFound:
        return 0  # deleted, but its runs in progress still close in the ledger
    left = sum(run.backfill_id == backfill_id for run in found.running + found.buffer)
    for each in found.backfills:
        if each.backfill_id == backfill_id:
            cursor = int(each.cursor.timestamp()) if each.cursor else span.first - 1
            left += max(1, span.table.count_between(cursor, span.last))
    return left


def _outcomes(client: Client, span: BackfillSpan, scope: BackfillScope, backfill_id: str) -> Counter[str]:
    """Counts its runs by state, and the times that a cancellation or a deletion left without a run."""
    outcomes: Counter[str] = Counter()
    covered: set[int] = set()

    def counting_own() -> Iterator[RunRecord]:
        for run in span.runs(client):
            if run.backfill_id == backfill_id:
                outcomes[run.state] += 1
                covered.add(int(run.nominal_time.timestamp()))
            yield run

    settled = span.settled_times(counting_own())
    covered |= settled if scope == "unsuccessful" else set()
    return outcomes + Counter({_NEVER_STARTED: span.size - len(covered)})
