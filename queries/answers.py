"""Passes each kind of query to the function that answers it."""

from msgspec.structs import replace

from ..messages.commands import (
    Describe,
    Doctor,
    ListHistory,
    ListPools,
    ListRuns,
    ListViolations,
    ListWindows,
    Query,
    ReadLog,
    Shards,
    SlaReport,
    Why,
)
from ..messages.identities import Scope
from ..store.store import Store
from .compliance import list_violations, sla_report
from .diagnosis.doctor.reading import doctor
from .diagnosis.live_state import DepthOf
from .diagnosis.why.reading import why
from .history import list_history
from .logs import read_log
from .pools import list_pools
from .runs import list_runs
from .schedules import describe, list_schedules
from .shards import list_shards
from .windows import list_windows

# Of one run's steps, to tell whether it has output.
_MAX_LOGS_LOOKED_FOR = 50


def answer(store: Store, depth_of: DepthOf, query: Query, now: float, readable: Scope) -> object:
    """Returns the query's result. Raises Refusal or StoreError, and for `doctor` BrokerError too.

    Outside the `readable` namespaces, it names only the direct upstreams of schedules inside them.
    """
    if isinstance(query, Doctor):
        return doctor(store, query, now, depth_of, readable)
    if isinstance(query, ReadLog):
        return read_log(store, query, now, depth_of)
    if isinstance(query, Why):
        with store.snapshot():
            found = why(store, query, now, depth_of, readable)
        began = [step.run_id for step in found.steps.values() if step.run_id and step.sent_time]
        ids = began[-_MAX_LOGS_LOOKED_FOR:] or filter(None, [found.run_id])
        return replace(found, has_log=any(map(store.logs.has_log, ids)))
    with store.snapshot():
        match query:
            case Describe():
                return describe(store, query, now)
            case ListRuns():
                return list_runs(store, query)
            case ListViolations():
                return list_violations(store, query, readable)
            case ListWindows():
                return list_windows(store, query, now)
            case ListPools():
                return list_pools(store, query)
            case SlaReport():
                return sla_report(store, query)
            case ListHistory():
                return list_history(store, query)
            case Shards():
                return list_shards(store, now)
            case _:
                return list_schedules(store, query, now)
