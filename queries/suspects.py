"""Chooses the schedules that `doctor` examines: all of a few, or those of many that look troubled."""

import math
from itertools import chain, zip_longest

from ..messages.commands import Doctor
from ..messages.names import schedule_key
from ..rules.runs.commands import no_such_schedule
from ..rules.runs.recovery import FUTURE_SECONDS
from ..store.queries.inspection import SEARCHED_CURSORS, SEARCHED_ROWS
from ..store.store import Store
from .diagnosis.cases import LATE_SECONDS

MAX_SCHEDULES = 300


def suspects(store: Store, query: Doctor, since: float, now: float) -> tuple[list[str], list[str]]:
    """Their keys, and a note if some were left out."""
    search, limit, second = store.inspection, MAX_SCHEDULES, math.floor(now)
    selected = search.selected(query, limit + 1)
    if query.schedule is not None and not selected and not query.labels:
        raise no_such_schedule(schedule_key(query.namespace, query.schedule))
    if len(selected) <= limit:
        return selected, []
    lists = [
        search.with_cursor_after(query, math.floor(now + FUTURE_SECONDS), limit),
        search.overdue(query, now - LATE_SECONDS, limit),
        *search.with_old_open_runs(query, now - LATE_SECONDS, limit),
        search.with_bad_runs(query, math.floor(since), second, int(LATE_SECONDS), limit),
        search.with_violations(query, since, limit),
    ]
    # In turns, so that one widespread trouble does not hide a rare one.
    troubled = filter(None, chain.from_iterable(zip_longest(*lists)))
    keys = dict.fromkeys(chain(troubled, search.lately_due(query, second, limit), selected))
    note = (
        f"schedules: {limit} were examined, first those that looked troubled in the newest {SEARCHED_ROWS:,} "
        f"runs, open runs and violations, and in up to {SEARCHED_CURSORS:,} cursors. More may be affected"
    )
    return list(keys)[:limit], [note]
