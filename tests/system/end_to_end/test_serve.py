"""`dueline serve` as a process: what it refuses, how it ends, and what it logs."""

import subprocess
import sys
import uuid
from urllib.parse import urlsplit

import pytest

from tests.support.node import NodeProcess
from tests.support.ports import dead_port
from tests.support.rabbitmq import virtual_host_of
from tests.support.waiting import until
from tests.system.end_to_end.helpers import fresh_start

PASSWORD = "correct-horse-battery"


@pytest.fixture
def closed_port():
    with dead_port() as port:
        yield port


def serve(directory, broker, *flags):
    """Runs a node that is expected to end by itself."""
    command = [sys.executable, "-m", "dueline.cli", "serve", "--broker", broker, "--http", "127.0.0.1:0"]
    done = subprocess.run([*command, *flags], cwd=directory, capture_output=True, text=True, timeout=40)
    assert "Traceback" not in done.stderr
    return done.returncode, done.stdout + done.stderr


def signed_in(url, user, password):
    parts = urlsplit(url)
    return parts._replace(netloc=f"{user}:{password}@{parts.hostname}:{parts.port}").geturl()


def test_rivals_are_refused_with_the_reason_and_disturb_nothing(node, client, tmp_path):
    client.put("clock", every="1s")
    starts = client.work()

    status, said = serve(tmp_path, node.url, "--store", "sqlite:///other.db")
    assert status == 1 and "this virtual host belongs to another store" in said
    status, said = serve(tmp_path, node.url, "--store", node.store)
    assert status == 1 and f"in use by another node (process {node.process.pid})" in said

    fresh_start(starts, "clock")
    assert node.metric("dueline_reconnects_total") == 0


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--shards", "0"], "--shards"),
        (["--http", "9470"], "expected HOST:PORT"),
        (["--store", "dueline.db"], "expected sqlite:///PATH"),
        (["--metadata-sync", "soon"], "--metadata-sync"),
        (["--broker", f"http://user:{PASSWORD}@127.0.0.1"], "must begin with amqp://"),
        (["--shard", "4"], "--shards"),
    ],
    ids=["shards", "http", "store", "duration", "broker", "unknown flag"],
)
def test_a_bad_flag_exits_2_and_leaves_no_store(tmp_path, closed_port, flags, words):
    status, said = serve(tmp_path, f"amqp://127.0.0.1:{closed_port}", *flags)
    assert status == 2 and words in said and PASSWORD not in said
    assert list(tmp_path.iterdir()) == []


def test_sigterm_exits_0_and_a_restart_has_the_open_run(node, client, tmp_path):
    client.put("report")
    client.command("trigger", "report")
    start = client.starts().take()
    assert node.stop() == 0
    assert "Traceback" not in node.log_text()

    status, said = serve(tmp_path, node.url, "--store", node.store, "--shards", "3")
    assert status == 1 and "created with 2 shards" in said

    node.start()
    client.complete(start)
    assert client.run(start)["state"] == "succeeded"


def test_a_node_waits_for_an_absent_broker_and_says_so(tmp_path, closed_port, monkeypatch):
    monkeypatch.setenv("DUELINE_LOG_LEVEL", "debug")
    node = NodeProcess(f"amqp://user:{PASSWORD}@127.0.0.1:{closed_port}", tmp_path).start(wait=False)
    try:
        until(lambda: node.logged("broker_unavailable"))
        node.http = node.logged("listening")[0]["url"]
        status, reason = node.get("/readyz")
        assert status == 503 and f"127.0.0.1:{closed_port}" in reason
        assert node.stop() == 0
    finally:
        node.kill()
    assert PASSWORD not in reason + node.log_text()


def test_a_password_reaches_no_log_whether_right_or_wrong(rabbitmq, broker_url, tmp_path, monkeypatch):
    monkeypatch.setenv("DUELINE_LOG_LEVEL", "debug")
    user = f"test-{uuid.uuid4().hex[:12]}"
    rabbitmq.api("PUT", "users", user, body={"password": PASSWORD, "tags": ""})
    try:
        rabbitmq.permit(user, virtual_host_of(broker_url))
        status, said = serve(tmp_path, signed_in(broker_url, user, f"{PASSWORD}-wrong"), "--shards", "2")
        assert status == 1 and "refused" in said.lower() and PASSWORD not in said

        with NodeProcess(signed_in(broker_url, user, PASSWORD), tmp_path) as node:
            # New credentials are refused from here on, and the open connections are closed.
            rabbitmq.api("PUT", "users", user, body={"password": "changed", "tags": ""})
            rabbitmq.api("DELETE", "connections", "username", user)
            until(lambda: len(node.logged("broker_unavailable")) >= 2)
            shown = node.get("/readyz")[1] + node.get("/metrics")[1]
            assert node.stop() == 0
        assert PASSWORD not in shown + node.log_text()
    finally:
        rabbitmq.api("DELETE", "users", user)
