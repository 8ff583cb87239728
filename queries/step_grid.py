"""Reads the states of a schedule's steps over its latest due times."""

from collections.abc import Iterator
from itertools import groupby, islice
from typing import NamedTuple

from ..messages.commands import Describe
from ..messages.names import format_step_id, schedule_key
from ..messages.replies import RunRecord
from ..messages.states import State
from ..rules.runs.commands import no_such_schedule
from ..rules.runs.due_time_status import deciding_run
from ..rules.runs.model import Run
from ..rules.runs.run_records import run_record
from ..store.store import Store

_MAX_CELLS = 3_000
_MAX_COLUMNS = 30
_MIN_COLUMNS = 5
_MAX_RUNS_A_SECOND = 200


class Cell(NamedTuple):
    run_id: str
    state: State


class Grid(NamedTuple):
    timezone: str
    columns: list[RunRecord]  # oldest first
    rows: dict[str, list[Cell | None]]
    # The newest time that is older than all the columns.
    older: int | None


def step_grid(store: Store, query: Describe, until: int) -> Grid:
    """Returns a column for the run that decides each due time up to `until`, and one for each trigger."""
    key = schedule_key(query.namespace, query.schedule)
    schedule = store.schedules.load([key]).get(key)
    if schedule is None:
        raise no_such_schedule(key)
    names = schedule.definition.graph.order
    width = max(_MIN_COLUMNS, min(_MAX_COLUMNS, _MAX_CELLS // max(1, len(names))))
    runs: list[Run] = []
    older = None
    for time, its_runs in _runs_by_time(store, key, until):
        if runs and len(runs) + len(its_runs) > width:
            older = time
            break
        runs += its_runs[:width]
    revisions = [(key, run.definition_revision or 0) for run in runs]
    definitions = store.schedules.definitions_without_input(set(revisions))
    cells: list[dict[str, Cell]] = []
    for run, revision in zip(runs, revisions, strict=True):
        its_names = definitions[revision].graph.names if run.step_count and revision in definitions else ()
        states = store.inspection.step_states(key, run) if its_names else {}
        cells.append(
            {
                name: Cell(format_step_id(key, run.nominal_time, run.suffix, position), states[position])
                for position, name in enumerate(its_names, start=1)
                if position in states
            }
        )
    # Steps that an edit has removed come last.
    shown = dict.fromkeys([*names, *(name for column in cells for name in column)])
    return Grid(
        schedule.definition.times.timezone,
        [run_record(key, run) for run in reversed(runs)],
        {name: [column.get(name) for column in reversed(cells)] for name in shown},
        older,
    )


def _runs_by_time(store: Store, key: str, until: int) -> Iterator[tuple[int, list[Run]]]:
    for time, group in groupby(store.inspection.runs_back_from(key, until), lambda run: run.nominal_time):
        runs = list(islice(group, _MAX_RUNS_A_SECOND))
        triggers = sorted((run for run in runs if run.is_trigger), key=lambda run: -run.buffered_time)
        yield time, [*triggers, *filter(None, [deciding_run(runs)])]
