"""Reads the steps of a run: their records, one by name, or all in order."""

from ..messages.definition import Definition
from ..messages.errors import Refusal, quoted, unknown
from ..messages.names import format_step_id, parse_run_id
from ..messages.replies import RunRecord
from ..rules.runs.model import Run
from ..rules.runs.run_records import run_record, with_awaited_steps
from ..store.store import Store

_MAX_NAMES_SHOWN = 12


def record_with_steps(store: Store, key: str, run: Run) -> RunRecord:
    """Returns a run's record with those of its steps. One without steps costs no read."""
    run = store.ledger.with_steps(run)
    record = run_record(key, run)
    return (
        with_awaited_steps(record, _definition(store, key, run), run.step_runs) if run.open_steps else record
    )


def step_ids(store: Store, run: Run) -> dict[str, str]:
    """Returns the ids of a run's steps by name, each after its predecessors."""
    parts = parse_run_id(run.run_id)
    assert parts is not None
    graph = _definition(store, parts.key, run).graph
    return {name: format_step_id(*parts, graph.positions[name]) for name in graph.order}


def named_step_id(store: Store, run: Run, name: str) -> str:
    """Returns the id under which a step ran. For one that a rerun has kept, that is the earlier run's."""
    ids = step_ids(store, run) if run.step_count else {}
    if name not in ids:
        said = unknown(name, ids) if 0 < len(ids) <= _MAX_NAMES_SHOWN else f"{quoted(name)} is unknown"
        problem = said if ids else f"{quoted(run.run_id)} has no steps, or has not begun"
        raise Refusal(f"step: {problem}", code="not_found")
    step = store.ledger.load([ids[name]]).get(ids[name])
    return (step and step.graph and step.graph.reuses) or ids[name]


def _definition(store: Store, key: str, run: Run) -> Definition:
    revision = key, run.definition_revision or 0
    return store.schedules.definitions([revision]).get(revision, Definition())
