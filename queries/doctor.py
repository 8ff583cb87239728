"""Examines the ledger and the live queues. It reads a bounded part of each, and says what it left out."""

import functools
from collections.abc import Collection

from msgspec.structs import replace

from ..broker import topology
from ..broker.transport import BrokerRefusal
from ..messages.amounts import counted
from ..messages.commands import Doctor
from ..messages.definition import Definition
from ..messages.diagnoses import Diagnosis
from ..messages.instants import to_datetime
from ..messages.names import format_run_id
from ..store.store import Store
from .cases import CaseReader
from .diagnosis.cases import LATE_SECONDS, Case, WorkQueue
from .diagnosis.facts import Depth
from .diagnosis.findings import findings_of
from .diagnosis.queue_symptoms import runs_to_look_for
from .live import DepthOf, queue_name, unowned_shards
from .suspects import suspects

_DEFAULT_SPAN_SECONDS = 3_600.0
_MAX_WORK_QUEUES = 100
_MAX_RUNNING_RUNS = 2_000


def doctor(store: Store, query: Doctor, now: float, depth_of: DepthOf) -> Diagnosis:
    since = max(0.0, now - _DEFAULT_SPAN_SECONDS) if query.since is None else query.since
    with store.snapshot():
        unowned, clock_faults = unowned_shards(store), store.leases.clock_faults()
        keys, sampled = suspects(store, query, since, now)
        reader = CaseReader(store, unowned, since, now)
        cases = reader.read(keys)
        names = _queue_names(store, cases, now)

    # The snapshot has ended, so that a slow broker holds nothing open in the store.
    depth = functools.cache(lambda name: (found := depth_of(name)) and Depth(*found))

    def backlog(name: str) -> int:
        return found.ready if (found := depth(name)) else 0

    distinct = list(dict.fromkeys(names.values()))
    depths: dict[str, Depth | None] = {}
    for name in distinct[:_MAX_WORK_QUEUES]:
        try:
            depths[name] = depth(name)
        except BrokerRefusal:
            # From RabbitMQ 4.2.6, counting takes a permission that a node lacks on Celery's queues.
            sampled.append(f"queues: {name} left out, since the node's account may not look at it")
    if (left_out := len(distinct) - _MAX_WORK_QUEUES) > 0:
        sampled.append(f"queues: {counted(left_out, 'queue')} with waiting starts left out")
    callback_backlog, dead_letters = backlog(topology.CALLBACK_QUEUE), backlog(topology.DEAD_QUEUE)

    with store.snapshot():
        # A start that a worker has taken meanwhile has not vanished.
        waiting = {i for i, run in store.ledger.load(names).items() if run.state in ("queued", "sent")}
        is_any_unread = any(found and not found.consumers for found in depths.values())
        busy = _busy_queues(store, sampled) if is_any_unread else ()
    queues = {
        run_id: WorkQueue(name, depths[name], name in busy)
        for run_id, name in names.items()
        if run_id in waiting and name in depths
    }
    for index, case in enumerate(cases):
        is_overdue = (case.record.next_time or now) <= now - LATE_SECONDS
        cases[index] = replace(
            case,
            queues={run_id: queues[run_id] for run_id in case.known if run_id in queues},
            callback_backlog=callback_backlog,
            invoker_backlog=backlog(topology.shard_queue("invoker", case.shard)) if is_overdue else 0,
        )

    findings = findings_of(cases, unowned, dead_letters, clock_faults)
    return Diagnosis(
        time=to_datetime(now),
        since=to_datetime(since),
        healthy=all(finding.severity == "info" for finding in findings),
        findings=findings,
        schedules_examined=len(cases),
        runs_examined=sum(len(case.known) for case in cases),
        queues_examined=depth.cache_info().currsize,
        sampled=sampled + reader.notes,
    )


def _queue_names(store: Store, cases: list[Case], now: float) -> dict[str, str]:
    """By run. A start went to the queue of the definition that it was sent under."""
    revisions = {
        run.run_id: (case.record.key, run.definition_revision or 0)
        for case in cases
        for run in runs_to_look_for(list(case.known.values()), now)
    }
    return {
        run_id: queue_name(definition)
        for run_id, definition in _definitions(store, revisions).items()
        if definition.capabilities.is_sent
    }


def _busy_queues(store: Store, sampled: list[str]) -> Collection[str]:
    """Those with a run going on, whichever schedule or namespace it belongs to."""
    running = store.inspection.running_runs(_MAX_RUNNING_RUNS + 1)
    if len(running) > _MAX_RUNNING_RUNS:
        sampled.append(
            f"running runs: {_MAX_RUNNING_RUNS:,}, so a full worker may be taken for a missing one"
        )
    keys = {format_run_id(*run): run.key for run in running}
    revisions = {i: (keys[i], run.definition_revision or 0) for i, run in store.ledger.load(keys).items()}
    definitions = _definitions(store, revisions).values()
    return {queue_name(definition) for definition in definitions if definition.capabilities.is_sent}


def _definitions(store: Store, revisions: dict[str, tuple[str, int]]) -> dict[str, Definition]:
    found = store.schedules.definitions(set(revisions.values()))
    return {run_id: found[revision] for run_id, revision in revisions.items() if revision in found}
