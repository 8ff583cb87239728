"""Serves the pools of one shard: applies their commands, and commits their grants under the shard's fence.

Messages only say what to read again. A sweep reads all of it, so a lost message costs time and nothing else.
"""

import math
from collections.abc import Iterable

from msgspec.structs import replace

from ...definitions.pool_reader import read_pool
from ...messages.commands import PoolCommand, PutPool
from ...messages.errors import quoted
from ...messages.internal import PoolChanged, QueueAnswer, Requested
from ...messages.names import schedule_key
from ...messages.replies import failure, success
from ...rules.history import shared_change
from ...rules.pools.model import StoredPool
from ...rules.pools.pool import Pool, PoolEffects
from ...rules.runs.effects import Reply
from ...store.shard.writes import ShardWrite
from ...store.store import Store
from ..pool_metrics import PoolMetrics

SWEEP_SECONDS = 5.0


class PoolOwner:
    def __init__(self, store: Store, shard: int, metrics: PoolMetrics, now: float) -> None:
        self._store = store
        self._shard = shard
        self._metrics = metrics
        self._pools: dict[str, Pool] = {}
        self._wake_times: dict[str, float] = {}  # of the pools that have one
        self._sweep_time = now
        # These belong to the latest turn.
        self.effects: dict[str, PoolEffects] = {}
        self._as_stored: dict[str, StoredPool | None] = {}

    def wake_time(self) -> float:
        return min(self._sweep_time, *self._wake_times.values()) if self._wake_times else self._sweep_time

    def decide(
        self,
        requests: Iterable[Requested],
        news: Iterable[PoolChanged | QueueAnswer],
        write: ShardWrite,
        now: float,
    ) -> list[tuple[Requested, Reply]]:
        """Adds the turn's changes and grants to the write, and returns the replies to its commands."""
        self.effects, self._as_stored = {}, {}
        swept = self._sweep(now) if now >= self._sweep_time else {}
        replies = self._apply_commands(requests, write, now)
        changed = {key: dict.fromkeys(run_ids) for key, run_ids in swept.items()}
        for item in news:
            if (pool := self._take(item.pool)) is None:
                continue  # its starts wait until it is put
            if isinstance(item, QueueAnswer):
                pool.take_answer(item, now, self.effects[item.pool])
            else:
                changed.setdefault(item.pool, {}).update(dict.fromkeys(item.run_ids))
        for key in [key for key, time in self._wake_times.items() if time <= now]:
            self._take(key)

        for key, effects in self.effects.items():
            pool = self._pools[key]
            pool.reconcile(changed.get(key, ()), self._store.pools, now, effects)
            pool.grant(self._store.pools, now, effects)
            write.change_grants(effects.added, effects.removed)
            if pool.stored != self._as_stored[key]:
                write.put_pool(key, pool.stored)
            self._wake_times[key] = pool.wake_time()
            if self._wake_times[key] == math.inf:
                del self._wake_times[key]
        return replies

    def committed(self) -> list[PoolEffects]:
        """Records the turn in the metrics, and returns its effects, once."""
        effects, self.effects = self.effects, {}
        for key, its in effects.items():
            self._metrics.show_turn(self._pools[key], its.waits_seconds)
        return list(effects.values())

    def close(self) -> None:
        for key in self._pools:
            self._metrics.hide(key)

    def _sweep(self, now: float) -> dict[str, list[str]]:
        """Looks at every pool that is in use, and returns all their granted runs, to be read again."""
        granted = {}
        for key, stored, is_in_use in self._store.pools.of_shard(self._shard):
            if key not in self._pools:
                self._load(key, stored, now)
            if is_in_use and (pool := self._take(key)):
                granted[key] = pool.run_ids()
            waiting, since = self._store.pools.backlog(key) if is_in_use else (0, None)
            self._metrics.show_backlog(self._pools[key], waiting, now - (since or now))
        self._sweep_time = now + SWEEP_SECONDS if self._pools else math.inf
        return granted

    def _load(self, key: str, stored: StoredPool, now: float) -> Pool:
        pool = self._pools[key] = Pool(key, stored, self._store.pools.grants(key), now)
        self._sweep_time = min(self._sweep_time, now + SWEEP_SECONDS)
        return pool

    def _take(self, key: str) -> Pool | None:
        """Returns a pool that has been put, and makes it part of this turn."""
        pool = self._pools.get(key)
        if pool is not None and key not in self.effects:
            self.effects[key], self._as_stored[key] = PoolEffects(), pool.stored
        return pool

    def _apply_commands(
        self, requests: Iterable[Requested], write: ShardWrite, now: float
    ) -> list[tuple[Requested, Reply]]:
        replies, done = [], set[tuple[str, str]]()
        for requested in requests:
            if not isinstance(command := requested.request, PoolCommand):
                continue
            request = command.key, command.request_id or ""
            if command.request_id and (request in done or self._store.schedules.replies([request], now)):
                reply = success()
            elif (reply := self._apply(command, requested.by, write, now))["ok"] and command.request_id:
                done.add(request)
                write.remember(*request, reply)
            if requested.ticket or not reply["ok"]:
                replies.append((requested, reply))
        return replies

    def _apply(self, command: PoolCommand, by: str | None, write: ShardWrite, now: float) -> Reply:
        key, pool = command.key, self._take(command.key)
        definition = read_pool(command.definition) if isinstance(command, PutPool) else None
        if definition is None and (pool is None or pool.stored.definition is None):
            message = f"pool: there is no {quoted(command.pool)} in the namespace {command.namespace}"
            return failure("not_found", message)
        old, new = (each.source if each else None for each in (pool and pool.stored.definition, definition))
        if old != new:
            name = schedule_key(command.namespace, command.pool)
            write.add_history(name, shared_change(command, by, old, new), "pool")
        if pool is None:
            pool = self._load(key, StoredPool(definition), now)
            self.effects[key], self._as_stored[key] = PoolEffects(), None
        pool.stored = replace(pool.stored, definition=definition)
        return success()
