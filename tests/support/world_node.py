"""A node's real handlers, given their turns by hand in place of threads and an event loop."""

import hashlib
import math
from collections import Counter, deque
from collections.abc import Callable
from types import SimpleNamespace
from unittest import mock

import msgspec

from dueline.actors.invoker import bursts
from dueline.actors.invoker.handler import Invoker
from dueline.actors.metrics import Metrics
from dueline.actors.runtime import supervisor
from dueline.actors.runtime.handler import (
    Arrival,
    BackgroundWorkEnded,
    Confirmed,
    Deposed,
    Effect,
    Handler,
    Send,
    ShardGained,
    ShardLost,
)
from dueline.broker import topology
from dueline.broker.transport import Delivery, QueueDepth, Receipt, acknowledge
from dueline.node import actor_system
from dueline.node.actor_system import SHARD_HOLDERS
from dueline.node.settings import Settings
from dueline.store.shard.writes import Fence
from dueline.store.store import Store
from tests.support.world_background import VirtualBackground
from tests.support.world_broker import VirtualBroker, VirtualSubscription
from tests.support.world_clock import Clock

_CONFIRM_TIMEOUT_SECONDS = 8.0

# In the order in which they take their turns.
ROLES = ("gateway", "callback", "generator", "monitor", "invoker", "janitor", "executor")


class _Actor:
    """A handler and its inbox, which it is fed from as by the supervisor. Times are by the node's clock."""

    def __init__(self, role: str, handler: Handler) -> None:
        self._role = role
        self.handler = handler
        self.subscriptions: dict[str, VirtualSubscription] = {}
        self._inbox: deque[Arrival] = deque()
        # Confirms that the broker has yet to give, each with its time.
        self._confirms: list[tuple[float, Confirmed]] = []
        # It is asked for far more often than it changes.
        self.wake_time = self._timer_time = handler.wake_time()

    @property
    def has_messages(self) -> bool:
        return bool(self._inbox)

    def tell(self, arrival: Arrival) -> None:
        self._inbox.append(arrival)
        self.wake_time = -math.inf

    def confirm_at(self, time: float, confirmed: Confirmed) -> None:
        self._confirms.append((time, confirmed))
        self.wake_time = min(self.wake_time, time)

    def unsubscribe(self, queue: str) -> None:
        self.subscriptions.pop(queue).close()
        self._inbox = deque(a for a in self._inbox if not (isinstance(a, Delivery) and a.queue == queue))

    def take_turn(self, now: float) -> list[Effect]:
        arrivals: list[Arrival] = [confirmed for time, confirmed in self._confirms if time <= now]
        self._confirms = [each for each in self._confirms if each[0] > now]
        size, max_bytes = 0, supervisor.max_turn_bytes(self._role, self._timer_time - now)
        while self._inbox and size < max_bytes:
            arrivals.append(arrival := self._inbox.popleft())
            size += len(arrival.body) if isinstance(arrival, Delivery) else 0
        effects = self.handler.take_turn(arrivals, now)
        self._timer_time = self.handler.wake_time()
        times = [self._timer_time, *(time for time, _ in self._confirms)]
        self.wake_time = -math.inf if self._inbox else min(times)
        return effects


class VirtualNode:
    """Its metrics outlast restarts, as their sum does in Prometheus. A handler that raises fails a test."""

    # Whether a rule that raises is set aside, as on a real node.
    contains_faults = False
    # How far the time that its actors go by is behind the world's.
    lag_seconds = 0.0

    def __init__(
        self, name: str, clock: Clock, broker: VirtualBroker, store: Store, settings: Settings
    ) -> None:
        self.name = name
        self.broker = broker
        self.store = store
        self._settings = settings
        self.metrics = Metrics()
        self.fences: dict[int, Fence] = {}
        # Roles that get no turns, and keep what they hold.
        self.frozen: set[str] = set()
        # How many workers the broker says that a work queue has.
        self.consumers: Counter[str] = Counter()
        self.background = VirtualBackground(self._wake_gateway)
        self._clock = clock
        self._actors: dict[str, _Actor] = {}
        self._sessions = 0
        self._crash_points: dict[str, Callable[[list[Effect]], bool]] = {}

    @property
    def settings(self) -> Settings:
        return msgspec.structs.replace(self._settings, name=self.name)

    @property
    def now(self) -> float:
        return self._clock.now - self.lag_seconds

    @property
    def is_up(self) -> bool:
        return bool(self._actors)

    @property
    def session_id(self) -> str:
        return f"{self.name}-{self._sessions}"

    def depth(self, name: str) -> QueueDepth | None:
        queue = self.broker.queues[name]
        consumers = self.consumers[name] or len(queue.subscriptions)
        return None if queue.is_missing else QueueDepth(len(queue), consumers)

    def answers_queue(self, role: str) -> str:
        return topology.answers_queue(role, self.session_id)

    def start(self, shards=None, *, commands_only: bool = False) -> None:
        """Takes every shard unless told which."""
        assert not self.is_up
        self._sessions += 1
        self._actors = {role: _Actor(role, handler) for role, handler in self._make_handlers().items()}
        for role, queue, prefetch in actor_system._INTAKE:
            if role == "gateway" or not commands_only:
                self._subscribe(role, queue, prefetch)
        for role in ("gateway", "callback"):
            self._subscribe(role, self.answers_queue(role), actor_system._ANSWERS_PREFETCH)
        for shard in range(self.store.shard_count) if shards is None else shards:
            self.take(shard)

    def _make_handlers(self) -> dict[str, Handler]:
        """Builds them as a real node does, but with ids that are the same in every run."""
        broker = self.broker
        work_queues = SimpleNamespace(
            declare=broker.declare, link_celery=broker.link_celery, is_empty=broker.is_empty, depth=self.depth
        )
        fixed_id = SimpleNamespace(hex=hashlib.sha256(self.session_id.encode()).hexdigest()[:32])

        def invoker(*arguments, **options) -> Invoker:
            return Invoker(*arguments, **options | {"contains_faults": self.contains_faults})

        with mock.patch.multiple(actor_system, uuid=SimpleNamespace(uuid4=lambda: fixed_id), Invoker=invoker):
            factories = actor_system.handler_factories(
                self.session_id,
                self.store,
                self.settings,
                self.metrics,
                work_queues,
                None,
                self.background.run,
            )
            assert set(factories) == set(ROLES)
            return {role: factories[role]() for role in ROLES}

    def _wake_gateway(self) -> None:
        if self.is_up:
            self._actors["gateway"].tell(BackgroundWorkEnded())

    def crash(self) -> None:
        """Memory is lost, and what was not acknowledged returns to its queue."""
        self.return_deliveries()
        self._actors, self.fences, self.frozen, self._crash_points = {}, {}, set(), {}

    def return_deliveries(self) -> None:
        """What the broker does for a node that has gone silent: it ends the node's subscriptions."""
        for actor in self._actors.values():
            for subscription in actor.subscriptions.values():
                subscription.close()

    def subscribe_again(self) -> None:
        for role, actor in self._actors.items():
            for queue, subscription in actor.subscriptions.items():
                self._subscribe(role, queue, subscription.prefetch)

    def crash_after_commit(self, role: str = "invoker", when: Callable[[list[Effect]], bool] = bool) -> None:
        """Crashes after the next turn whose effects satisfy `when`, without carrying them out."""
        self._crash_points[role] = when

    def freeze(self, *which: str) -> None:
        """The broker goes on dealing to the roles that are frozen, up to their prefetch."""
        self.frozen |= set(which or ROLES)

    def thaw(self) -> None:
        self.frozen.clear()

    def take(self, shard: int) -> None:
        self.gain(self.store.take_shard(shard, self.name))

    def gain(self, fence: Fence) -> None:
        shard = fence.shard
        self.fences[shard] = fence
        for role in SHARD_HOLDERS:
            self._actors[role].tell(ShardGained(fence))
        for role in topology.SHARDED_ROLES:
            self._subscribe(role, topology.shard_queue(role, shard), bursts.SHARD_PREFETCH)

    def lose(self, shard: int, *, handing_over: bool = False) -> None:
        del self.fences[shard]
        for role in topology.SHARDED_ROLES:
            self._actors[role].unsubscribe(topology.shard_queue(role, shard))
        for role in SHARD_HOLDERS:
            self._actors[role].tell(ShardLost(shard, handing_over))

    def notice_break(self) -> None:
        """What a supervisor does when it finds that the clock has jumped."""
        for fence in self.fences.values():
            for role in SHARD_HOLDERS:
                self._actors[role].tell(ShardGained(fence))

    def wake_time(self, role: str) -> float:
        """Returns when the role wants a turn, by the world's clock."""
        if not self.is_up or role in self.frozen:
            return math.inf
        return self._actors[role].wake_time + self.lag_seconds

    def take_turn(self, role: str) -> None:
        effects = self._actors[role].take_turn(self.now)
        if role in self._crash_points and self._crash_points[role](effects):
            self.crash()
        else:
            self.carry_out(role, effects)

    def carry_out(self, role: str, effects: list[Effect]) -> None:
        actor = self._actors[role]
        for effect in effects:
            if isinstance(effect, Deposed):
                if self.fences.get(effect.fence.shard) == effect.fence:
                    self.lose(effect.fence.shard)
            elif not self._send(actor, effect):
                shards = list(self.fences)
                self.crash()
                self.start(shards)
                return

    def _send(self, actor: _Actor, send: Send) -> bool:
        """False when the session has to be given up."""
        limit = self._clock.now + _CONFIRM_TIMEOUT_SECONDS
        receipts = [self.broker.publish(message) for message in send.messages]
        receipts = [receipt if receipt.time <= limit else Receipt("unknown", limit) for receipt in receipts]
        if send.token is not None:
            receipts = [Receipt(outcome, time - self.lag_seconds) for outcome, time in receipts]
            actor.confirm_at(max(receipt.time for receipt in receipts), Confirmed(send.token, receipts))
        elif any(
            m.mandatory and r.outcome != "confirmed" for m, r in zip(send.messages, receipts, strict=True)
        ):
            return False
        acknowledge(send.acks)
        return True

    def _subscribe(self, role: str, queue: str, prefetch: int) -> None:
        actor = self._actors[role]
        actor.subscriptions[queue] = self.broker.subscribe(queue, actor.tell, prefetch)
