"""Virtual nodes that get their shards through the real `ShardBalancer`."""

from dueline.node.shard_balancer import TICK_SECONDS, ShardBalancer
from tests.support.world import World
from tests.support.world_node import ROLES, VirtualNode

# RabbitMQ drops a connection after two or three missed heartbeats.
_MISSED_HEARTBEATS = 3


class LeasedNode(VirtualNode):
    _silent_since: float | None = None
    _is_dropped = False

    def start(self, shards=None, **options) -> None:
        """It has no shard until its first tick."""
        super().start([], **options)
        self.balancer = ShardBalancer(self.store, self.name, self.settings.lease_seconds)

    def freeze(self, *which: str) -> None:
        super().freeze(*which)
        if self.frozen == set(ROLES) and self._silent_since is None:
            self._silent_since = self._clock.now

    def drop_if_silent(self) -> None:
        """Does what the broker does to a node that is wholly frozen and has missed its heartbeats."""
        limit = _MISSED_HEARTBEATS * self.settings.heartbeat_seconds
        if self._silent_since is not None and self._clock.now >= self._silent_since + limit:
            self.return_deliveries()
            self._is_dropped = True

    def thaw(self) -> None:
        """A node that was dropped connects again, and still believes that it has its shards."""
        super().thaw()
        if self._is_dropped:
            self.subscribe_again()
        self._silent_since, self._is_dropped = None, False

    def crash(self) -> None:
        super().crash()
        self._silent_since, self._is_dropped = None, False

    def tick(self, steady_time: float) -> None:
        """One round of the lease loop."""
        moves = self.balancer.tick(dict(self.fences), steady_time)
        for shard in moves.lost:
            self.lose(shard)
        for fence in moves.gained:
            self.gain(fence)
        if moves.surplus:
            self._hand_over([fence.shard for fence in moves.surplus])
            self.balancer.release(moves.surplus)

    def shut_down(self) -> None:
        """As on SIGTERM."""
        self._hand_over(list(self.fences))
        self.balancer.leave()
        self.crash()

    def _hand_over(self, shards: list[int]) -> None:
        for shard in shards:
            self.lose(shard, handing_over=True)
        invoker = self._actors["invoker"]
        while invoker.has_messages:
            self.carry_out("invoker", invoker.take_turn(self.now))


class LeasedWorld(World):
    node_class = LeasedNode

    def tick(self) -> None:
        for node in self.nodes:
            node.drop_if_silent()
            if node.is_up and not node.frozen:
                node.tick(self.now)
        self.settle()

    def tick_until(self, time: float, tick_seconds: float = TICK_SECONDS) -> None:
        while self.now < time:
            self.advance_to(min(time, self.now + tick_seconds))
            self.tick()

    def join(self) -> LeasedNode:
        node = self.add_node()
        node.start()
        return node
