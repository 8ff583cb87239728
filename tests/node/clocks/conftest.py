"""Virtual nodes that check their clocks, around a store whose clock a test can make jump."""

import contextlib

import pytest

from dueline.node.clock import NodeClock
from tests.store.conftest import place  # noqa: F401
from tests.support.world_leases import LeasedNode, LeasedWorld


class CheckingNode(LeasedNode):
    skew = 0.0
    world = None

    def start(self, shards=None):
        super().start()
        self.node_clock = NodeClock(
            self.store,
            self.settings.lease_seconds,
            lambda: self.world.clock.now + self.skew,
            lambda: self.world.steady_time,
        )

    def tick(self, _):
        steady_time = self.world.steady_time
        if fault := self.node_clock.check():
            self._hand_over(list(self.fences))
            self.balancer.keep_standing_by(steady_time, fault)
        else:
            super().tick(steady_time)


class CheckingWorld(LeasedWorld):
    node_class = CheckingNode
    stepped_seconds = 0.0

    @property
    def steady_time(self):
        return self.now - self.stepped_seconds

    def add_node(self):
        node = super().add_node()
        node.world = self
        return node

    def jump(self, seconds):
        """The store's clock and the nodes' jump together, as they do on SQLite."""
        self.clock.now += seconds
        self.stepped_seconds += seconds
        self.tick()

    def live(self, seconds, tick_seconds=5):
        self.tick_until(self.now + seconds, tick_seconds)

    def restart_with_jump(self, seconds):
        self.stop()
        self.jump(seconds)
        self.start()
        self.tick()


@pytest.fixture
def make_world(place, tmp_path):  # noqa: F811
    """On each store. Takes the node's settings."""
    with contextlib.ExitStack() as stack:

        def make(**settings):
            world = stack.enter_context(CheckingWorld(tmp_path, store_url=place.url, **settings))
            world.tick()
            return world

        yield make


@pytest.fixture
def world(make_world):
    return make_world()
