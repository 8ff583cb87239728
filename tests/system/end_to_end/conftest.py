import uuid

import pytest

from tests.support.node import NodeProcess, node  # noqa: F401
from tests.support.plain_client import PlainClient


@pytest.fixture
def client(node):  # noqa: F811
    """On a node that this test has to itself."""
    with PlainClient(node.url) as connected:
        yield connected


@pytest.fixture(scope="module")
def shared_node(rabbitmq, tmp_path_factory):
    """For quick tests that keep to a schedule and a queue of their own."""
    with rabbitmq.virtual_host() as url, NodeProcess(url, tmp_path_factory.mktemp("node")) as process:
        yield process


@pytest.fixture
def guest(shared_node):
    """A client of the shared node, which must come through the test without a restart or a reconnect."""
    before = _upsets(shared_node)
    with PlainClient(shared_node.url) as connected:
        yield connected
    assert _upsets(shared_node) == before, shared_node.log_text()[-5000:]


@pytest.fixture
def name():
    return f"job-{uuid.uuid4().hex[:8]}"


def _upsets(process):
    return process.logged("actor_restarting") + process.logged("broker_unavailable")
