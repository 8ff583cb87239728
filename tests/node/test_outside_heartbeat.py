"""The heartbeat URL is called while schedules are being started, and only then."""

import signal

import psycopg
import pytest

from dueline.node.outside_heartbeat import why_stalled
from dueline.rules.runs import buffer, generation
from tests.cli.helpers import dead_broker, run
from tests.runners.notifier.webhook import Webhook
from tests.support.node import NodeProcess
from tests.support.waiting import until


def stalled(world):
    return why_stalled(world.store, world.clock.now)


def test_an_idle_installation_and_a_busy_one_are_not_stalled(world):
    assert stalled(world) is None
    world.put(every=10)
    world.put("paused", every=10, paused=True)
    world.put("nightly", cron="0 2 * * *")
    world.advance(300)
    assert stalled(world) is None


@pytest.mark.parametrize("role", ["generator", "invoker"])
def test_a_stuck_actor_shows_in_the_store_that_every_node_reads(world, role):
    world.put(every=10)
    world.node.freeze(role)
    world.advance(50)
    assert stalled(world) is None
    world.advance(50)
    assert stalled(world).startswith(f"job, on shard {world.shard_of()}, is over a minute")
    world.node.thaw()
    world.advance(10)
    assert stalled(world) is None


def test_a_catch_up_that_is_longer_than_the_buffer_is_no_stall(world, monkeypatch):
    for module in (generation, buffer):
        monkeypatch.setattr(module, "MAX_WAITING_STARTS", 4)
    world.put(every=60, paused=True)
    world.advance(3_600)
    world.command("resume", catch_up=True)
    world.advance(120)
    assert world.store.schedules.cursors_due(world.shard_of(), world.clock.now - 600, 1)
    assert stalled(world) is None


def calling(monitor):
    return {
        "DUELINE_HEARTBEAT_URL": f"{monitor.url}/s3cret?key=s3cret",
        "DUELINE_HEARTBEAT_EVERY": "1s",
        "DUELINE_LOG_LEVEL": "debug",
    }


def count(node, outcome):
    return node.metric("dueline_outside_heartbeats_total", outcome=outcome)


def assert_is_silent(node, monitor):
    """Waits for one more check, which must not call."""
    until(lambda: node.logged("heartbeat_withheld"))
    calls, withheld = len(monitor.gets), count(node, "withheld")
    until(lambda: count(node, "withheld") > withheld)
    assert len(monitor.gets) == calls


def test_a_node_calls_until_its_store_is_stuck_and_again_afterwards(broker_url, postgres_url, tmp_path):
    with Webhook() as monitor:
        monitor.get_status = 302
        node = NodeProcess(broker_url, tmp_path, store=postgres_url, environment=calling(monitor))
        with node:
            assert "302" in until(lambda: node.logged("heartbeat_failed"))[0]["cause"]
            monitor.get_status = 200
            until(lambda: node.logged("heartbeat_sent"))
            with psycopg.connect(postgres_url) as connection:
                connection.execute("LOCK TABLE nodes")
                node.await_unready("store")
                withheld = count(node, "withheld")
                until(lambda: count(node, "withheld") > withheld)
                assert_is_silent(node, monitor)
                sent = count(node, "sent")
            until(lambda: count(node, "sent") > sent)
            assert (node.stop(), node.faults()) == (0, [])
    assert set(monitor.gets) == {"/hook/s3cret?key=s3cret"}
    assert "s3cret" not in node.log_text()


def test_a_spare_node_is_silent_until_it_takes_over(broker_url, postgres_url, tmp_path):
    with Webhook() as monitor:
        settings = {"store": postgres_url, "environment": calling(monitor)}
        nodes = [NodeProcess(broker_url, tmp_path, "--shards", "1", name=name, **settings) for name in "ab"]
        with nodes[0], nodes[1]:

            def spare_and_owner():
                spare, owner = sorted(nodes, key=lambda node: node.metric("dueline_shards_owned"))
                causes = [each["cause"] for each in spare.logged("heartbeat_withheld")]
                return "this node serves no shards" in causes and count(owner, "sent") and (spare, owner)

            spare, owner = until(spare_and_owner)
            sent, withheld = count(spare, "sent"), count(spare, "withheld")
            until(lambda: count(spare, "withheld") > withheld)
            assert count(spare, "sent") == sent
            owner.send_signal(signal.SIGTERM)
            until(lambda: count(spare, "sent") > sent)


def test_a_node_without_its_broker_never_calls(tmp_path):
    with Webhook() as monitor, dead_broker(hangs=False) as url:
        node = NodeProcess(url, tmp_path, environment=calling(monitor)).start(wait=False)
        try:
            node.await_listening()
            assert_is_silent(node, monitor)
        finally:
            node.kill()
    assert monitor.gets == []


def test_a_bad_url_is_refused_and_not_shown(tmp_path):
    with dead_broker(hangs=False) as url:
        status, _, errors = run("serve", "--broker", url, "--heartbeat-url", "hc/s3cret", cwd=tmp_path)
    assert (status, "s3cret" in errors, list(tmp_path.iterdir())) == (2, False, [])
    assert errors.startswith("--heartbeat-url: expected an http(s):// address")
