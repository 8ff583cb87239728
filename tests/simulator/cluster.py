"""The nodes and their store, with the places at which a fault can strike in the middle of a turn."""

import itertools
import math
import sqlite3
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from dueline.actors.metrics import Metrics
from dueline.actors.turns import Effect, Send
from dueline.node.settings import Settings
from dueline.store.sqlite import SqliteDatabase
from dueline.store.store import Store
from dueline.store.writes import Fence, ShardWrite
from tests.simulator.auditor import Auditor
from tests.simulator.stage import Stage
from tests.support.world_leases import LeasedNode

LEASE_SECONDS = 4.0
# Slower than a real node's, since idle ticks would be most of a seed's cost.
_TICK_SECONDS = (1.0, 2.5)
# As in the supervisor: a shorter freeze or step of the clock goes unnoticed.
BREAK_SECONDS = 5.0


class _Killed(Exception):
    """The process died inside a commit."""


class MemoryDatabase(SqliteDatabase):
    """The real statements on one connection, without a file."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder / "unused.db")
        self.connection = sqlite3.connect(":memory:", isolation_level=None)

    def _connected(self) -> AbstractContextManager[sqlite3.Connection]:
        return nullcontext(self.connection)

    def close(self) -> None:
        self.connection.close()
        super().close()


class AuditedStore(Store):
    def __init__(self, database: MemoryDatabase, shard_count: int, auditor: Auditor) -> None:
        super().__init__(database, shard_count)
        self._auditor = auditor
        # That of the node whose turn it is.
        self.trap: str | None = None

    def commit(self, writes: Sequence[ShardWrite]) -> list[Fence]:
        trap = self.trap if any("put_run" in w.rows or "put_breach" in w.rows for w in writes) else None
        if trap == "crash before a commit":
            raise _Killed
        stale = super().commit(writes)
        is_killed = trap == "crash just after a commit"
        self._auditor.on_commit(
            [write for write in writes if write.fence not in stale], is_counted=not is_killed
        )
        if is_killed:
            raise _Killed
        return stale


class SimulatedNode(LeasedNode):
    def __init__(self, stage: Stage, store: AuditedStore, place: int, settings: Settings) -> None:
        super().__init__("", stage.clock, stage.broker, store, settings)
        self._stage = stage
        self._names = (f"node{place}.{life}" for life in itertools.count())
        self.is_frozen = False
        # A fault that waits for this node's next turn that has something to lose.
        self.trap: str | None = None
        self._interrupted: tuple[str, list[Effect]] | None = None
        self._no_tick_before = 0.0
        self.boot()
        stage.after(0, self._keep_lease)

    @property
    def is_running(self) -> bool:
        return self.is_up and not self.is_frozen

    def ready_roles(self, now: float) -> tuple[list[str], float]:
        """Those that want a turn now, and when the first of the others will."""
        ready, soonest = [], math.inf
        if not self.is_frozen:
            for role, actor in self._actors.items():
                if (time := actor.wake_time()) <= now:
                    ready.append(role)
                elif time < soonest:
                    soonest = time
        return ready, soonest

    def boot(self) -> None:
        self.name = next(self._names)
        self._stage.note("node starts", self.name)
        self.start()

    def go_down(self, how: str) -> None:
        self._stage.note(f"fault: {how}", self.name)
        self.trap = None
        if how == "clean shutdown":
            self.shut_down()
        else:
            self.crash()
        self._stage.after(self._stage.random.choice((0, 1, 3, 8, 16)), self.boot)

    def stand_still(self, how: str) -> None:
        seconds = self._stage.random.choice((1, 4, 7, 10, 15))
        self._stage.note(f"fault: {how}", self.name, seconds)
        self.is_frozen, self.trap = True, None
        if seconds >= LEASE_SECONDS:
            self._stage.after(LEASE_SECONDS / 2, self.return_deliveries)
        self._stage.after(seconds, self._wake, seconds)

    def take_turn(self, role: str) -> None:
        self.store.trap = self.trap
        try:
            effects = self._actors[role].take_turn(self._clock.now)
        except _Killed:
            self.go_down(self.trap)
            return
        finally:
            self.store.trap = None
        sends = [effect for effect in effects if isinstance(effect, Send)] if self.trap else []
        messages = [message for send in sends for message in send.messages]
        is_writer = role in ("invoker", "monitor")
        if messages and self.trap == "crash between commit and publish" and is_writer:
            self.go_down(self.trap)
        elif messages and self.trap == "freeze between commit and publish" and is_writer:
            self._interrupted = role, effects
            self.stand_still(self.trap)
        elif messages and self.trap == "crash between publish and acknowledgement":
            for message in messages[: self._stage.random.randint(1, len(messages))]:
                self.broker.publish(message)
            self.go_down(self.trap)
        else:
            self.carry_out(role, effects)

    def gain(self, fence: Fence) -> None:
        self._stage.note("shard taken", self.name, *fence)
        super().gain(fence)

    def lose(self, shard: int, *, handing_over: bool = False) -> None:
        self._stage.note("shard handed over" if handing_over else "shard lost", self.name, shard)
        super().lose(shard, handing_over=handing_over)

    def _wake(self, seconds: float) -> None:
        stage = self._stage
        self.is_frozen = False
        current = {Fence(row.shard, row.range_id) for row in self.store.leases.shards()}
        stage.note(
            "node wakes" if current.issuperset(self.fences.values()) else "stale owner wakes", self.name
        )
        # Its actors may run for a while before its lease keeper does, and may not have seen the gap.
        self._no_tick_before = stage.steady_time + stage.random.choice((0, 1, 3))
        if self._interrupted:
            self.carry_out(*self._interrupted)
            self._interrupted = None
        if seconds > BREAK_SECONDS and stage.chance(0.5):
            self.notice_break()
        if seconds >= LEASE_SECONDS:
            self.subscribe_again()

    def _keep_lease(self) -> None:
        stage = self._stage
        if self.is_running and stage.steady_time >= self._no_tick_before:
            self.tick(stage.steady_time)
        stage.after(stage.random.uniform(*_TICK_SECONDS), self._keep_lease)


def total(all_metrics: Sequence[Metrics], name: str, *labels: str) -> dict[tuple[str, ...], float]:
    """A counter, summed over the nodes, by the values of some of its labels."""
    sums: dict[tuple[str, ...], float] = {}
    for metrics in all_metrics:
        for family in metrics.registry.restricted_registry([name]).collect():
            for sample in family.samples:
                key = tuple(sample.labels[label] for label in labels)
                sums[key] = sums.get(key, 0) + sample.value
    return sums
