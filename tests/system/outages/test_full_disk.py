"""The store can be read, and not written."""

import contextlib
import sys

import pytest

from tests.support.node import NodeProcess
from tests.support.postgres import PrivatePostgres
from tests.support.steady_load import steady_load
from tests.system.outages.helpers import await_no_shards
from tests.system.outages.small_disk import no_file_writes, small_disk

FLAGS = ("--shards", "2", "--lease", "3s")


def assert_recovers(node, load):
    node.await_ready()
    load.assert_unharmed()
    assert node.faults() == []


def test_sqlite_fills_its_disk(broker_url, tmp_path):
    folder = tmp_path / "disk"
    folder.mkdir()
    with (
        small_disk(folder, 64) as disk,
        NodeProcess(broker_url, tmp_path, *FLAGS, store=f"sqlite:///{folder}/dueline.db") as node,
        steady_load(broker_url, tmp_path) as load,
    ):
        with disk.full():
            node.await_unready("disk is full")
        assert_recovers(node, load)


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
def test_neither_sqlite_nor_the_log_can_be_written_for_longer_than_the_lease(broker_url, tmp_path):
    with NodeProcess(broker_url, tmp_path, *FLAGS) as node, steady_load(broker_url, tmp_path) as load:
        with no_file_writes(node.process.pid):
            node.await_unready("SQLite store")
            await_no_shards(node)
            node.await_unready("SQLite store")
        assert_recovers(node, load)


def test_postgres_fills_its_disk(broker_url, tmp_path):
    postgres = PrivatePostgres()
    with contextlib.ExitStack() as stack:
        stack.push(postgres)
        disk = stack.enter_context(small_disk(postgres.directory, 128))
        stack.callback(postgres.stop)
        postgres.start()
        node = stack.enter_context(NodeProcess(broker_url, tmp_path, *FLAGS, store=postgres.url()))
        load = stack.enter_context(steady_load(broker_url, tmp_path))
        with disk.full():
            node.await_unready("No space left on device")
        assert_recovers(node, load)
