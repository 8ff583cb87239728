import pytest

from tests.store.conftest import place  # noqa: F401
from tests.support.world import World


@pytest.fixture
def world(place, tmp_path):  # noqa: F811
    """On each store."""
    with World(tmp_path, store_url=place.url) as made:
        yield made
