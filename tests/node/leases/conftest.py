import pytest

from tests.store.conftest import opened, place, store  # noqa: F401
from tests.support.world_leases import LeasedWorld


@pytest.fixture
def cluster(place, tmp_path):  # noqa: F811
    """On each store: one node, which has taken all six shards on a lease of 10 s."""
    with LeasedWorld(tmp_path, shard_count=6, store_url=place.url, lease_seconds=10) as world:
        world.tick()
        yield world
