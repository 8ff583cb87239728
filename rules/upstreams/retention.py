"""Decides how much of an upstream's ledger its dependants still need."""

import math

from ..runs.model import Schedule
from .history import History
from .periods import needed_times, upstream_key


def oldest_needed(
    key: str, upstream: History, dependant: Schedule, history: History, kept_since: float, now: float
) -> float:
    """Returns the first due time of the upstream `key` that a dependant needs, or infinity.

    That is for its starts that wait or are still to come, and for a rerun of any time since `kept_since`.
    """
    record, definition = dependant.record, dependant.definition
    oldest = min(
        kept_since,
        # A resume or a catch-up goes on from the cursor.
        max(record.cursor + 1, now - definition.catchup_window_seconds - definition.jitter_seconds),
        *(run.nominal_time for run in dependant.active_runs.values()),
        *(backfill.cursor + 1 for backfill in record.backfills),
    )
    if (time := history.next_after(math.floor(oldest) - 1)) is None:
        return math.inf
    previous = history.previous_before(time)
    firsts = (
        needed_times(upstream, link, time, previous, is_backfill=True).first
        for link in definition.after
        if upstream_key(record.key, link) == key
    )
    return min((first for first in firsts if first is not None), default=math.inf)
