"""Dueline on one thread and a virtual clock: real handlers and a real store, around a virtual broker."""

from collections.abc import Callable
from pathlib import Path

from dueline.broker import topology
from dueline.messages.names import schedule_key, shard_of
from dueline.node.settings import Settings
from dueline.store.opening import open_database
from dueline.store.store import Store
from tests.support.world_broker import VirtualBroker, VirtualQueue
from tests.support.world_clock import ORIGIN, Clock
from tests.support.world_node import ROLES, VirtualNode
from tests.support.world_outsider import Outsider

_MAX_ROUNDS_AN_INSTANT = 5_000


class World(Outsider):
    """Nothing takes time unless a fault makes it, so times in tests are exact."""

    node_class = VirtualNode

    def __init__(
        self, folder: Path, *, shard_count: int = 2, start: float = 0, store_url=None, **settings
    ) -> None:
        """`start` is in seconds since the origin; `settings` are the node's."""
        self.clock = Clock(ORIGIN + start)
        super().__init__(VirtualBroker(self.clock))
        database = open_database(store_url or f"sqlite:///{folder}/world.db")
        if database.dialect == "sqlite":
            database.run_script("PRAGMA synchronous = OFF")
        self.store = Store(database, shard_count)
        self.store.leases.clock = lambda: self.clock.now
        self._settings = Settings(**settings)
        # Orders each round's turns. A seeded shuffle here explores other interleavings.
        self.order_turns: Callable[[list[tuple[VirtualNode, str]]], None] = lambda turns: None
        self.nodes: list[VirtualNode] = []
        self.node = self.add_node()
        self.start()

    def __enter__(self) -> "World":
        return self

    def __exit__(self, *_) -> None:
        self.store.close()

    def add_node(self) -> VirtualNode:
        """It is not yet started."""
        node = self.node_class(f"node{len(self.nodes)}", self.clock, self.broker, self.store, self._settings)
        self.nodes.append(node)
        return node

    # Time, in seconds since the origin.

    @property
    def now(self) -> float:
        return round(self.clock.now - ORIGIN, 6)

    def settle(self) -> None:
        for _ in range(_MAX_ROUNDS_AN_INSTANT):
            self.broker.deal()
            turns = [(node, role) for node in self.nodes for role in ROLES]
            self.order_turns(turns)
            was_idle = True
            for node, role in turns:
                if node.wake_time(role) <= self.clock.now:
                    node.take_turn(role)
                    was_idle = False
            if was_idle:
                return
        raise AssertionError(f"the actors never come to rest at {self.now}")

    def advance(self, seconds: float, *, stride: float = 0) -> None:
        self.advance_to(self.clock.now + seconds - ORIGIN, stride=stride)

    def advance_to(self, time: float, *, stride: float = 0) -> None:
        """Stops at every wake time. `stride`, the least step, makes days cheap and timers that late."""
        end = ORIGIN + time
        assert end >= self.clock.now, f"it is already {self.now}"
        self.settle()
        while self.clock.now < end:
            wake_times = (node.wake_time(role) for node in self.nodes for role in ROLES)
            wake_time = min(self.broker.deal(), *wake_times)
            self.clock.now = min(end, max(wake_time, self.clock.now + stride))
            self.settle()

    def step_clock(self, seconds: float) -> None:
        """A jump, forwards or back, that the nodes notice. A process that was frozen sees the same."""
        self.clock.now += seconds
        for node in self.nodes:
            node.notice_break()
        self.settle()

    # The first node.

    def stop(self) -> None:
        """As by kill -9. Time passes at no cost while no node is up."""
        self.node.crash()

    def start(self) -> None:
        self.node.start()
        self.settle()

    def restart(self, *, down_for: float = 0) -> None:
        self.stop()
        self.advance(down_for)
        self.start()

    # Queues, to make them misbehave.

    def queue(self, role: str, schedule: str = "job", namespace: str = "default") -> VirtualQueue:
        """An actor's inbox. For a sharded role, that of the schedule's shard."""
        if role in topology.SHARDED_ROLES:
            return self.broker.queues[topology.shard_queue(role, self.shard_of(schedule, namespace))]
        return self.broker.queues[f"dueline.{role}"]

    def work_queue(self, queue: str = "default") -> VirtualQueue:
        return self.broker.queues[topology.work_queue(queue)]

    def heal(self) -> None:
        """Ends the faults of every queue."""
        for queue in self.broker.queues.values():
            queue.heal()
        self.settle()

    def shard_of(self, schedule: str = "job", namespace: str = "default") -> int:
        return shard_of(schedule_key(namespace, schedule), self.store.shard_count)

    # Metrics.

    def metric(self, sample_name: str, **labels: object) -> float:
        """The sum, over all nodes, of the samples that have these labels. An unknown metric is an error."""
        families = [family for node in self.nodes for family in node.metrics.registry.collect()]
        suffixes = {"counter": ["_total"], "histogram": ["_count", "_sum", "_bucket"], "gauge": [""]}
        assert any(sample_name == f.name + suffix for f in families for suffix in suffixes[f.type]), (
            sample_name
        )
        return sum(
            sample.value
            for family in families
            for sample in family.samples
            if sample.name == sample_name and all(sample.labels[k] == str(v) for k, v in labels.items())
        )

    def timer(self, name: str, **labels: object) -> tuple[float, float]:
        """A histogram's count and sum."""
        return self.metric(f"{name}_count", **labels), round(self.metric(f"{name}_sum", **labels), 4)
