"""A node's real handlers, given their turns by hand in place of threads and an event loop."""

import functools
import math
from collections import Counter
from collections.abc import Callable

from dueline.actors.callback import Callback
from dueline.actors.declarer import Declarer, PromptWorkQueues
from dueline.actors.executor import Executor
from dueline.actors.gateway import Gateway
from dueline.actors.generator import Generator
from dueline.actors.invoker import Invoker
from dueline.actors.janitor import Janitor
from dueline.actors.metrics import Metrics
from dueline.actors.monitor import Monitor
from dueline.actors.query_runner import QueryRunner
from dueline.actors.turns import Arrival, Confirmed, Deposed, Effect, Handler, Send, ShardGained, ShardLost
from dueline.broker import topology
from dueline.broker.transport import QueueDepth, Receipt, acknowledge
from dueline.node.roles import SHARD_HOLDERS
from dueline.node.settings import Settings
from dueline.queries.answers import answer
from dueline.store.store import Store
from dueline.store.writes import Fence
from tests.support.world_background import VirtualBackground
from tests.support.world_broker import VirtualBroker, VirtualSubscription
from tests.support.world_clock import Clock

_CONFIRM_TIMEOUT_SECONDS = 8.0


HANDLERS: dict[str, Callable[["VirtualNode"], Handler]] = {
    "gateway": lambda node: Gateway(
        node.answers_queue("gateway"),
        node.session_id,
        node.store.shard_count,
        node.metrics,
        node.declarer,
        QueryRunner(functools.partial(answer, node.store, node.depth), node.background.run),
        node.store.levels,
    ),
    "callback": lambda node: Callback(
        node.answers_queue("callback"), node.session_id, node.store.shard_count, node.metrics
    ),
    "generator": lambda node: Generator(node.store, node.metrics),
    "monitor": lambda node: Monitor(node.store, node.metrics),
    "invoker": lambda node: Invoker(
        node.store,
        node.metrics,
        sync_seconds=node.settings.metadata_sync_seconds,
        broker_is_durable=node.settings.broker_is_durable,
    ),
    "janitor": lambda node: Janitor(node.store, node.settings.retention, node.metrics),
    "executor": lambda node: Executor(
        PromptWorkQueues(node.broker, node.declarer), node.store.shard_count, node.metrics
    ),
}


class _Actor:
    def __init__(self, handler: Handler) -> None:
        self.handler = handler
        self.subscriptions: dict[str, VirtualSubscription] = {}
        # Arrivals other than deliveries, each with the time at which it is due.
        self.mail: list[tuple[float, Arrival]] = []
        # The earliest of the handler's timers and the mail. It is asked for far more often than it changes.
        self._own_wake_time = handler.wake_time()

    def tell(self, arrival: Arrival, time: float = -math.inf) -> None:
        self.mail.append((time, arrival))
        self._own_wake_time = min(self._own_wake_time, time)

    def wake_time(self) -> float:
        time = self._own_wake_time
        for subscription in self.subscriptions.values():
            if subscription.queue.entries:
                time = min(time, subscription.queue.ready_time())
        return time

    def take_turn(self, now: float) -> list[Effect]:
        arrivals = [arrival for time, arrival in self.mail if time <= now]
        self.mail = [(time, arrival) for time, arrival in self.mail if time > now]
        arrivals += [delivery for each in self.subscriptions.values() for delivery in each.receive()]
        effects = self.handler.take_turn(arrivals, now)
        self._own_wake_time = min([self.handler.wake_time(), *(time for time, _ in self.mail)])
        return effects


class VirtualNode:
    """Its metrics outlast restarts, as their sum does in Prometheus. A handler that raises fails a test."""

    def __init__(
        self, name: str, clock: Clock, broker: VirtualBroker, store: Store, settings: Settings
    ) -> None:
        self.name = name
        self.broker = broker
        self.store = store
        self.settings = settings
        self.metrics = Metrics()
        self.fences: dict[int, Fence] = {}
        # Roles that get no turns, and keep what they hold.
        self.frozen: set[str] = set()
        # How many workers the broker says that each queue has.
        self.consumers: Counter[str] = Counter()
        self.background = VirtualBackground()
        self.declarer = Declarer(broker, self.background.run)
        self._clock = clock
        self._actors: dict[str, _Actor] = {}
        self._sessions = 0
        self._crash_points: dict[str, Callable[[list[Effect]], bool]] = {}

    @property
    def is_up(self) -> bool:
        return bool(self._actors)

    @property
    def session_id(self) -> str:
        return f"{self.name}-{self._sessions}"

    def depth(self, name: str) -> QueueDepth | None:
        queue = self.broker.queues[name]
        return None if queue.is_missing else QueueDepth(len(queue), self.consumers[name])

    def answers_queue(self, role: str) -> str:
        return topology.answers_queue(role, self.session_id)

    def start(self, shards=None) -> None:
        """Takes every shard unless told which."""
        assert not self.is_up
        self._sessions += 1
        self._actors = {role: _Actor(make(self)) for role, make in HANDLERS.items()}
        self._subscribe("gateway", topology.GATEWAY_QUEUE, self.answers_queue("gateway"))
        self._subscribe("callback", topology.CALLBACK_QUEUE, self.answers_queue("callback"))
        self._subscribe("callback", topology.CELERY_QUEUE)
        self._subscribe("executor", topology.EXECUTOR_QUEUE)
        for shard in range(self.store.shard_count) if shards is None else shards:
            self.take(shard)

    def crash(self) -> None:
        """Memory is lost, and what was not acknowledged returns to its queue."""
        self.return_deliveries()
        self._actors, self.fences, self.frozen, self._crash_points = {}, {}, set(), {}

    def return_deliveries(self) -> None:
        """What the broker does for a node that has gone silent."""
        for actor in self._actors.values():
            for subscription in actor.subscriptions.values():
                subscription.close()

    def crash_after_commit(self, role: str = "invoker", when: Callable[[list[Effect]], bool] = bool) -> None:
        """Crashes after the next turn whose effects satisfy `when`, without carrying them out."""
        self._crash_points[role] = when

    def freeze(self, *roles: str) -> None:
        self.frozen |= set(roles or HANDLERS)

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
            self._subscribe(role, topology.shard_queue(role, shard))

    def lose(self, shard: int, *, handing_over: bool = False) -> None:
        del self.fences[shard]
        for role in topology.SHARDED_ROLES:
            self._actors[role].subscriptions.pop(topology.shard_queue(role, shard)).close()
        for role in SHARD_HOLDERS:
            self._actors[role].tell(ShardLost(shard, handing_over))

    def notice_break(self) -> None:
        """What a supervisor does when it finds that the clock has jumped."""
        for fence in self.fences.values():
            for role in SHARD_HOLDERS:
                self._actors[role].tell(ShardGained(fence))

    def wake_time(self, role: str) -> float:
        return self._actors[role].wake_time() if self.is_up and role not in self.frozen else math.inf

    def take_turn(self, role: str) -> None:
        effects = self._actors[role].take_turn(self._clock.now)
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
            actor.tell(Confirmed(send.token, receipts), max(receipt.time for receipt in receipts))
        elif any(
            m.mandatory and r.outcome != "confirmed" for m, r in zip(send.messages, receipts, strict=True)
        ):
            return False
        acknowledge(send.acks)
        return True

    def _subscribe(self, role: str, *queues: str) -> None:
        self._actors[role].subscriptions.update((queue, self.broker.subscribe(queue)) for queue in queues)
