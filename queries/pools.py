"""Answers `list_pools`."""

from collections.abc import Iterator
from itertools import takewhile

from ..definitions.pool_reader import write_pool
from ..messages.commands import ListPools
from ..messages.instants import optional_datetime, to_datetime
from ..messages.names import ALL_NAMESPACES, schedule_key, split_key
from ..messages.pools import PoolEntry, PoolRecord
from ..messages.replies import Page
from ..rules.pools.model import ALL_POOLS, Grant, Waiter, pool_key, split_pool_key
from ..rules.runs.model import Run
from ..rules.runs.pool_requests import occupies
from ..store.store import Store
from .paging import page_of

MAX_ENTRIES = 100


def list_pools(store: Store, query: ListPools) -> Page[PoolRecord]:
    found = (pool_record(store, key) for key in _chosen_keys(store, query))
    return page_of(filter(None, found), query.limit, lambda each: schedule_key(each.namespace, each.pool))


def pool_record(
    store: Store, key: str, max_entries: int = MAX_ENTRIES, *, even_if_deleted: bool = False
) -> PoolRecord | None:
    """Returns a pool with its first holders and waiters, or None if it neither exists nor is in use."""
    stored = store.pools.load([key]).get(key)
    definition = stored and stored.definition
    grants = store.pools.grants(key)
    runs = store.ledger.load(grant.run_id for grant in grants)
    holding = [grant for grant in grants if occupies(runs.get(grant.run_id), grant.number)]
    waiting, since = store.pool_queries.backlog(key)
    if not (definition or holding or waiting or (stored and even_if_deleted)):
        return None
    waiters = store.pools.first_waiters(key, max_entries, backfill=False)
    waiters += store.pools.first_waiters(key, max_entries - len(waiters), backfill=True)
    runs |= store.ledger.load(waiter.run_id for waiter in waiters)
    namespace, name = split_pool_key(key)
    return PoolRecord(
        namespace=namespace,
        pool=name,
        state="active" if definition else "deleted" if stored else "unknown",
        definition=write_pool(definition) if definition else None,
        in_use=len(holding),
        waiting=waiting,
        oldest_wait_time=optional_datetime(since),
        holders=[_entry(grant, runs[grant.run_id]) for grant in holding[:max_entries]],
        waiters=[_entry(waiter, runs[waiter.run_id]) for waiter in waiters if waiter.run_id in runs],
    )


def keys_of_namespace(store: Store, namespace: str, after: str = "") -> Iterator[str]:
    """Yields in order the keys of a namespace's pools, or with "*" those of all."""
    prefix = ALL_POOLS if namespace == ALL_NAMESPACES else pool_key(namespace, "")
    return takewhile(lambda key: key.startswith(prefix), store.pool_queries.keys_after(max(prefix, after)))


def _chosen_keys(store: Store, query: ListPools) -> Iterator[str]:
    after = "" if query.page is None else pool_key(*split_key(query.page))
    if query.pool is not None and query.namespace != ALL_NAMESPACES:
        return iter([key for key in [pool_key(query.namespace, query.pool)] if key > after])
    keys = keys_of_namespace(store, query.namespace, after)
    if query.namespace == ALL_NAMESPACES and (chosen := query.namespaces) is not None:
        keys = (key for key in keys if split_pool_key(key)[0] in chosen)
    return (key for key in keys if query.pool in (None, split_pool_key(key)[1]))


def _entry(place: Grant | Waiter, run: Run) -> PoolEntry:
    latest_start = place.latest_start if isinstance(place, Waiter) and place.has_latest_start else None
    return PoolEntry(
        run_id=run.run_id,
        schedule=split_key(place.key)[1],
        step=run.step,
        try_number=place.try_number,
        state=run.state,
        priority=run.pool_request.priority if run.pool_request else 0,
        since_time=to_datetime(place.since if isinstance(place, Waiter) else place.time),
        latest_start_time=optional_datetime(latest_start),
        backfill=run.from_backfill,
    )
