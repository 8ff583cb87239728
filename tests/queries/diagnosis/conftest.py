import pytest

from tests.support.world_clock import DAY


@pytest.fixture
def world(world):
    """Its node holds a lease, and the default queue has a consumer."""
    world.store.leases.renew(world.node.name, 10_000 * DAY)
    world.node.consumers["dueline.work.default"] = 1
    return world
