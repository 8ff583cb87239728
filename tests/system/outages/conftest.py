"""One installation suffers each outage in turn, which saves its start and shows that none leaves a mark."""

import contextlib
from typing import NamedTuple

import pytest

from tests.support.fragile_broker import FragileBroker
from tests.support.node import NodeProcess
from tests.support.postgres import PrivatePostgres
from tests.support.steady_load import SteadyLoad, steady_load


class Site(NamedTuple):
    broker: FragileBroker
    postgres: PrivatePostgres
    node: NodeProcess
    load: SteadyLoad

    def assert_recovers(self):
        self.node.await_ready()
        self.load.assert_unharmed()
        self.node.await_ready()
        assert self.node.faults() == []


@pytest.fixture(scope="package")
def _site(tmp_path_factory):
    directory = tmp_path_factory.mktemp("outages")
    with contextlib.ExitStack() as stack:
        broker = stack.enter_context(FragileBroker(directory / "rabbitmq"))
        postgres = stack.enter_context(PrivatePostgres())
        flags = ("--shards", "2", "--lease", "3s")
        node = stack.enter_context(NodeProcess(broker.url, directory, *flags, store=postgres.url()))
        yield Site(broker, postgres, node, stack.enter_context(steady_load(broker.url, directory)))


@pytest.fixture
def site(_site):
    _site.node.await_ready()
    yield _site
    print(_site.node.log_text()[-5000:])
