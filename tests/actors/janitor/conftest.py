import contextlib

import pytest

from tests.store.conftest import place  # noqa: F401
from tests.support.world import World


@pytest.fixture
def make_world(place, tmp_path):  # noqa: F811
    """On each store. Takes the node's settings."""
    with contextlib.ExitStack() as stack:
        yield lambda **settings: stack.enter_context(World(tmp_path, store_url=place.url, **settings))


@pytest.fixture
def world(make_world):
    return make_world()
