"""Lists what is running and waiting. The list and its counts come from one state of the store."""

from collections.abc import Sequence
from typing import NamedTuple

from ..messages.commands import Selection
from ..messages.names import format_run_id
from ..messages.replies import RunRecord
from ..rules.runs.run_records import run_record
from ..store.store import Store


class OpenRun(NamedTuple):
    run: RunRecord
    timezone: str


class OpenRunList(NamedTuple):
    running: int
    waiting: int
    items: list[OpenRun]

    @property
    def total(self) -> int:
        return self.running + self.waiting


def list_open_runs(
    store: Store, query: Selection, limit: int, states: Sequence[str] = (), offset: int = 0
) -> OpenRunList:
    """Returns a page of the open runs in `states`, or in any, and counts all that are open."""
    counts = store.open_runs.count_by_state(query)
    keys = {format_run_id(*run): run.key for run in store.open_runs.page(query, states, offset, limit)}
    runs, definitions = store.ledger.load(keys), store.upstreams.definitions(list(set(keys.values())))
    items = [
        OpenRun(
            run_record(key, runs[run_id]), definitions[key].times.timezone if key in definitions else "UTC"
        )
        for run_id, key in keys.items()
    ]
    return OpenRunList(counts["running"], counts.total() - counts["running"], items)
