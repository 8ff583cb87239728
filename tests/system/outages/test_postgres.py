"""PostgreSQL restarts or hangs."""

import psycopg
import pytest

from dueline.broker.topology import SHARDED_ROLES
from dueline.messages.internal import encode_batch
from dueline.sdk import Client, Unavailable
from tests.support.node import NodeProcess
from tests.support.plain_client import EVENTS, PlainClient
from tests.support.waiting import until
from tests.system.outages.helpers import SHARES_THE_SITE, await_no_shards, frozen, killed

pytestmark = SHARES_THE_SITE

# With one shard. Beside deliveries, an inbox holds a few notes from the node itself.
PREFETCH = {"gateway": 64, "callback": 1_000, "executor": 16} | dict.fromkeys(SHARDED_ROLES, 512)
NOTES = 5


def time_out_of_a_change(site):
    with Client(site.broker.url, timeout_seconds=1) as client, pytest.raises(Unavailable) as raised:
        client.pause("nameless")
    return str(raised.value)


def test_postgres_is_killed_and_restarts(site):
    with killed(site.postgres):
        assert site.node.await_unready("store: PostgreSQL").startswith("store: ")
        assert site.node.get("/healthz")[0] == 200
        until(lambda: "is running, but not ready: store: PostgreSQL" in time_out_of_a_change(site))
    site.assert_recovers()


def test_postgres_hangs_for_longer_than_the_lease(site):
    with frozen(site.postgres):
        site.node.await_unready("store: it has not answered")
        await_no_shards(site.node)
        site.node.await_unready("store: it has not answered")
        assert "has not answered" in site.node.logged("lease_lost")[-1]["error"]
        until(lambda: "is running, but not ready: store: it has not answered" in time_out_of_a_change(site))
    site.assert_recovers()


def test_the_ledger_is_locked_while_leases_are_still_renewed(site):
    with psycopg.connect(site.postgres.url()) as connection:
        connection.execute("LOCK TABLE runs")
        site.node.await_unready("its turn has taken")
    site.assert_recovers()


def test_sigterm_ends_a_node_whose_store_hangs(site, broker_url, tmp_path):
    store = site.postgres.url(site.postgres.create_database())
    with NodeProcess(broker_url, tmp_path, store=store) as node, frozen(site.postgres):
        node.await_unready("store: it has not answered")
        assert (node.stop(), node.faults()) == (0, [])


def test_a_flood_waits_in_the_broker_while_the_store_hangs(site, broker_url, tmp_path):
    store = site.postgres.url(site.postgres.create_database())
    # With this lease the node goes on consuming, so only prefetch protects it.
    flags = ("--shards", "1", "--lease", "10m")
    with NodeProcess(broker_url, tmp_path, *flags, store=store) as node, PlainClient(broker_url) as client:
        client.put("report")
        run_id = client.command("trigger", "report")["run_id"]
        heartbeat = {"type": "heartbeat", "run_id": run_id, "progress": "x" * 500}
        query = {"type": "describe", "schedule": "report"}

        def flood_until_queues_back_up():
            for _ in range(100):
                client.send(heartbeat, exchange=EVENTS)
                client.send(query, reply_to="dueline.replies")
                # The callback actor packs many events into each message, so it fills this queue slowly.
                client.send(encode_batch(0, []), exchange="", routing_key="dueline.invoker.0")
            for actor, prefetch in PREFETCH.items():
                assert node.metric("dueline_inbox_depth", actor=actor) <= prefetch + NOTES
            queues = (
                client.channel.queue_declare(f"dueline.{q}", passive=True) for q in ("gateway", "invoker.0")
            )
            return all(queue.method.message_count > 20 for queue in queues)

        with frozen(site.postgres):
            client.until(flood_until_queues_back_up, what="the queues to back up")
            assert node.metric("dueline_inbox_depth", actor="invoker") > 0
        client.complete({"run_id": run_id, "try_number": 1})
        assert [run["state"] for run in client.ledger()] == ["succeeded"]
        assert (node.metric("dueline_dead_letters_total"), node.faults()) == (0, [])
    site.assert_recovers()
