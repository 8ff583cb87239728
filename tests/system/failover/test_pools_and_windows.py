"""A pool and a window over two nodes, of which the pool's owner is killed."""

from dueline.messages.names import schedule_key, shard_of
from dueline.rules.pools.model import pool_key
from tests.support.plain_client import PlainClient, seconds
from tests.system.failover.fleet import SHARDS, name_of

NAMES = [f"load-{number}" for number in range(8)]
SLOTS = 2


def test_a_window_holds_both_nodes_and_a_pool_keeps_its_limit_through_a_takeover(fleet):
    nodes = fleet.start(2, lease="3s")
    owners = fleet.await_shared_by(*nodes)
    assert len({owners[shard_of(schedule_key("default", name), SHARDS)][0] for name in NAMES}) == 2
    pool_owner = owners[shard_of(pool_key("default", "db"), SHARDS)][0]
    doomed, survivor = sorted(nodes, key=lambda node: name_of(node) != pool_owner)

    with PlainClient(fleet.broker_url) as client:
        client.command("put_pool", pool="db", definition={"slots": SLOTS})
        client.command("put_window", window="upgrade", definition={"duration": "1h"})
        began = int(seconds(client.command("list_windows")["items"][0]["start_time"]))
        client.put_all({name: {"at": began, "pool": "db", "claims": True} for name in NAMES})
        starts = client.starts()

        def count_waiting_for(kind):
            return sum(kind in [each["kind"] for each in run["waiting_for"]] for run in client.ledger())

        client.until(lambda: count_waiting_for("window") == len(NAMES))
        assert starts.received == []
        client.command("delete_window", window="upgrade")
        client.until(lambda: count_waiting_for("pool") == len(NAMES) - SLOTS)
        last = client.command("list_pools")["items"][0]["waiters"][-1]
        assert (
            "It comes after 5 other waiters." in client.command("why", run_id=last["run_id"])["explanation"]
        )
        assert client.command("doctor", last["schedule"])["healthy"]

        def run_ids():
            return list(dict.fromkeys(start["run_id"] for start in starts.bodies()))

        for done in range(len(NAMES)):
            allowed = min(done + SLOTS, len(NAMES))
            client.until(lambda allowed=allowed: len(run_ids()) >= allowed)
            if done == 1:
                doomed.kill()
                fleet.await_shared_by(survivor)
            [pool] = client.command("list_pools")["items"]
            assert (len(run_ids()), pool["in_use"]) == (allowed, allowed - done)
            client.complete(starts.bodies(run_id=run_ids()[done])[0])

        assert [run["state"] for run in client.ledger()] == ["succeeded"] * len(NAMES)
        client.until(lambda: fleet.sql("SELECT count(*) FROM pool_grants") == [(0,)])
        assert fleet.sql("SELECT count(*) FROM pool_waiters") == [(0,)]
