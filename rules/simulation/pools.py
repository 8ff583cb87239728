"""Stands in for the owners of the pools, and for their store."""

import bisect
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from ...messages.definition import Definition
from ...messages.internal import PoolGranted, QueueAnswer
from ...messages.pools import PoolDefinition
from ..pools.model import PoolChange, StoredPool, Waiter
from ..pools.pool import Pool, PoolEffects
from ..runs.model import Run


def sharing_pools(
    names: Iterable[str], definitions: Mapping[str, Definition], pools: Iterable[str]
) -> set[str]:
    """Returns these schedules, and all that share one of the pools with them, directly or through others."""
    users: dict[str | None, set[str]] = {pool: set() for pool in pools}
    for name, definition in definitions.items():
        for job in definition.jobs() if users and definition.capabilities.is_sent else ():
            if job.pool in users:
                users[job.pool].add(name)
    found, unvisited = set(names), list(names)
    while unvisited:
        for job in definitions[unvisited.pop()].jobs():
            new = users.pop(job.pool, set()) - found
            found |= new
            unvisited += new
    return found


class SimulatedPools:
    """Grants slots with the rules that a node runs. A pool without a definition limits nothing."""

    def __init__(self, definitions: Mapping[str, PoolDefinition]) -> None:
        self._definitions = definitions
        self._pools: dict[str, Pool] = {}
        self._runs: dict[str, Run] = {}
        self._waiters: dict[str, Waiter] = {}  # by run, those that have no grant
        # In order: by pool and whether they are a backfill's, for each queue and under None for all.
        self._lines: defaultdict[tuple[str, int], defaultdict[str | None, list[Waiter]]] = defaultdict(
            lambda: defaultdict(list)
        )
        self._changed: dict[str, list[str]] = {}

    def next_time(self) -> float:
        return (
            -math.inf
            if self._changed
            else min((p.wake_time() for p in self._pools.values()), default=math.inf)
        )

    def take_in(self, changes: Iterable[PoolChange], runs: Mapping[str, Run]) -> None:
        for change in changes:
            self._runs[change.run_id] = runs[change.run_id]
            if change.was_waiting:
                self._remove(change.run_id)
            if waiter := change.waiter:
                self._waiters[waiter.run_id] = waiter
                for line in self._lines_of(waiter):
                    bisect.insort(line, waiter, key=_place)
            if change.is_news:
                self._changed.setdefault(change.pool, []).append(change.run_id)

    def take_turn(self, now: float) -> Iterator[PoolGranted]:
        changed, self._changed = self._changed, {}
        for key in changed.keys() - self._pools.keys():
            self._pools[key] = Pool(key, StoredPool(self._definitions.get(key)), (), now)
        for key, pool in self._pools.items():
            if key not in changed and pool.wake_time() > now:
                continue
            effects = PoolEffects()
            pool.reconcile(changed.get(key, ()), self, now, effects)
            pool.grant(self, now, effects)
            for grant in effects.added:
                self._remove(grant.run_id)
            for question in effects.questions:
                # A worker is always free, so its queue is empty.
                pool.take_answer(QueueAnswer(key, question.queue, now, 0), now, effects)
                self._changed.setdefault(key, [])
            yield from effects.announced

    def runs(self, run_ids: Iterable[str]) -> Mapping[str, Run]:
        return self._runs

    def first_waiters(
        self, pool: str, limit: int, *, backfill: bool, queue: str | None = None
    ) -> Sequence[Waiter]:
        return self._lines[pool, backfill][queue][:limit]

    def queues_of_waiters(self, pool: str) -> Sequence[str]:
        lines = (self._lines[pool, backfill] for backfill in (False, True))
        return sorted({queue for by_queue in lines for queue in by_queue if queue is not None})

    def _remove(self, run_id: str) -> None:
        if waiter := self._waiters.pop(run_id, None):
            for line in self._lines_of(waiter):
                del line[bisect.bisect_left(line, waiter.place, key=_place)]

    def _lines_of(self, waiter: Waiter) -> list[list[Waiter]]:
        return [self._lines[waiter.pool, waiter.backfill][queue] for queue in (None, waiter.queue)]


def _place(waiter: Waiter) -> tuple[int, float, float, int, str]:
    return waiter.place
