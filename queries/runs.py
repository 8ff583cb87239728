"""Lists the ledger's runs."""

from ..messages.commands import ListRuns
from ..messages.names import parse_run_id
from ..messages.replies import Page, RunRecord
from ..messages.states import STATES
from ..rules.runs.model import Run
from ..store.store import Store
from .paging import bad_page, chosen_states, in_parts, page_of
from .steps import record_with_steps


def list_runs(store: Store, query: ListRuns) -> Page[RunRecord]:
    before = None if query.page is None else parse_run_id(query.page)
    if query.page is not None and before is None:
        raise bad_page(query)
    states = chosen_states(query, STATES)

    def read(last: tuple[str, Run] | None, count: int) -> list[tuple[str, Run]]:
        return store.listings.runs(query, states, parse_run_id(last[1].run_id) if last else before, count)

    rows = in_parts(read, query.limit + 1)
    records = (record_with_steps(store, key, run) for key, run in rows)
    return page_of(records, query.limit, lambda run: run.run_id)
