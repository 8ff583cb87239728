import contextlib

import pytest

from tests.system.failover.fleet import Fleet


@pytest.fixture
def fleet(broker_url, postgres_url, tmp_path):
    with contextlib.ExitStack() as stack:
        made = Fleet(stack, broker_url, postgres_url, tmp_path)
        yield made
        assert [fault for node in made.nodes for fault in node.faults()] == []
