"""Nodes that come and go in good order."""

import json
import subprocess
import sys

from tests.support.steady_load import steady_load
from tests.system.failover.fleet import ENDLESS_LEASE, SHARDS, name_of


def shards_command(fleet, *flags):
    command = [sys.executable, "-m", "dueline.cli", "shards", "--broker", fleet.broker_url, *flags]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_nodes_that_start_at_once_on_an_empty_database_share_one_store(fleet):
    nodes = fleet.start(3, ENDLESS_LEASE)
    owners = fleet.await_shared_by(*nodes)
    assert fleet.sql("SELECT shard_count FROM installation") == [(SHARDS,)]
    assert [node.logged("store_unavailable") + node.logged("shard_lost") for node in nodes] == [[]] * 3

    items = json.loads(shards_command(fleet, "--json"))["items"]
    assert {item["shard"]: (item["owner"], item["range_id"]) for item in items} == owners
    assert all(item["backlog"] == 0 and item["backlog_age_seconds"] >= 0 for item in items)
    shards, levels = shards_command(fleet).split("\n\n")
    assert all(owner in levels for owner in {item["owner"] for item in items})
    heading, *lines = shards.splitlines()
    assert heading.split()[:6] == ["Shard", "Owner", "Range", "ID", "Backlog", "Age"]
    assert sum(line.split()[0].isdigit() for line in lines) == SHARDS


def test_a_newcomer_gets_its_share_and_sigterm_hands_over_the_rest(fleet):
    (old,) = fleet.start(1, ENDLESS_LEASE)
    with steady_load(fleet.broker_url, fleet.directory) as load:
        alone = fleet.await_shared_by(old)
        (new,) = fleet.start(1, ENDLESS_LEASE)
        shared = fleet.await_shared_by(old, new)
        assert sum(shared[shard] == alone[shard] for shard in alone) == SHARDS // 2

        assert old.stop() == 0
        after = fleet.await_shared_by(new)
        assert [after[shard][1] - alone[shard][1] for shard in alone] == [1] * SHARDS
        assert fleet.sql("SELECT name FROM nodes") == [(name_of(new),)]
        load.assert_unharmed()
    assert old.logged("shard_lost") == []
