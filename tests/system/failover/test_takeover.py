"""Nodes that go without a word."""

import signal

from dueline.broker.topology import shard_queue
from dueline.messages.commands import Trigger
from dueline.messages.internal import BATCH_TYPE, Requested, encode_batch
from dueline.messages.names import schedule_key, shard_of
from tests.support.plain_client import PlainClient
from tests.support.steady_load import NAMES, steady_load
from tests.support.waiting import until
from tests.system.failover.fleet import ENDLESS_LEASE, SHARDS, name_of


def test_the_shards_of_a_frozen_node_and_of_a_killed_one_fire_again(fleet):
    frozen, killed, survivor = fleet.start(3, lease="3s")
    with steady_load(fleet.broker_url, fleet.directory) as load:
        before = fleet.await_shared_by(frozen, killed, survivor)
        gone = {name_of(frozen), name_of(killed)}
        frozen.send_signal(signal.SIGSTOP)
        killed.kill()

        after = fleet.await_shared_by(survivor)
        assert all(after[shard][1] > range_id for shard, (owner, range_id) in before.items() if owner in gone)
        load.assert_unharmed()

        frozen.send_signal(signal.SIGCONT)
        fleet.await_shared_by(frozen, survivor)
        frozen.await_ready()
        load.assert_unharmed()


def test_a_node_that_wakes_without_its_shards_is_refused_and_rejoins(fleet):
    """With this lease the broker keeps the sleeper's connection, so it wakes with work in its hands."""
    sleeper, other = fleet.start(2, ENDLESS_LEASE)
    with PlainClient(fleet.broker_url) as client:
        owners = fleet.await_shared_by(sleeper, other)
        client.put_all({name: {"overlap": "allow_all"} for name in NAMES})
        keys = {name: schedule_key("default", name) for name in NAMES}
        name = next(n for n in NAMES if owners[shard_of(keys[n], SHARDS)][0] == name_of(sleeper))
        shard = shard_of(keys[name], SHARDS)

        sleeper.send_signal(signal.SIGSTOP)
        # Straight to its invoker, as a gateway would send it. With no request_id, two writers make two runs.
        body = encode_batch(shard, [Requested(keys[name], Trigger(schedule=name), None)])
        client.channel.confirm_delivery()
        client.send(body, exchange="", routing_key=shard_queue("invoker", shard), type=BATCH_TYPE)
        fleet.sql("UPDATE nodes SET expires = 0 WHERE name = %s RETURNING name", name_of(sleeper))
        fleet.await_shared_by(other)
        assert fleet.sql("SELECT count(*) FROM runs") == [(0,)]

        # Or its lease loop might notice before its invoker writes.
        with fleet.leases_locked():
            sleeper.send_signal(signal.SIGCONT)
            until(lambda: sleeper.metric("dueline_fence_rejections_total"), what="a refused write")
        until(lambda: shard in [entry["shard"] for entry in sleeper.logged("shard_lost")], what="its loss")
        fleet.await_shared_by(sleeper, other)
        start = client.starts().take()
        assert [run["run_id"] for run in client.ledger()] == [start["run_id"]]
