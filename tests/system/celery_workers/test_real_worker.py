"""Unmodified prefork workers on a real RabbitMQ. The node has only the permissions in docs/security.md."""

import contextlib
import os
import re
import signal
import subprocess
import sys
import time
import uuid
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from dueline.messages.instants import format_instant
from tests.support.node import NodeProcess
from tests.support.plain_client import PlainClient
from tests.support.rabbitmq import virtual_host_of
from tests.system.end_to_end.helpers import runs_in

ROOT = Path(__file__).parents[3]
# Each worker's queue is named after the one way in which it reports.
WORKERS = {"events": (["-E"], {}), "rpc": ([], {"TEST_BACKEND": "rpc://"})}
both_ways = pytest.mark.parametrize("queue", WORKERS)


def documented_permissions(role):
    page = (ROOT / "docs" / "security.md").read_text()
    row = re.search(rf"^\| {role} \| `(.+)` \| `(.+)` \| `(.+)` \|$", page, re.MULTILINE)
    return dict(
        zip(("configure", "write", "read"), (c.replace(r"\|", "|") for c in row.groups()), strict=True)
    )


@contextlib.contextmanager
def celery_worker(url, queue):
    flags, environment = WORKERS[queue]
    command = [sys.executable, "-m", "celery", "-A", "tests.system.celery_workers.tasks", "worker", *flags]
    command += ["-Q", queue, "-n", f"{queue}@test", "-c", "1", "--without-mingle", "--without-gossip"]
    environment = {**os.environ, **environment, "TEST_BROKER": url}
    with subprocess.Popen(command, cwd=ROOT, env=environment, start_new_session=True) as process:
        try:
            yield
        finally:
            os.killpg(process.pid, signal.SIGKILL)


@pytest.fixture(scope="module")
def installation(rabbitmq, tmp_path_factory):
    user = uuid.uuid4().hex
    with contextlib.ExitStack() as stack:
        url = stack.enter_context(rabbitmq.virtual_host())
        rabbitmq.api("PUT", "users", user, body={"password": user, "tags": ""})
        stack.callback(rabbitmq.api, "DELETE", "users", user)
        rabbitmq.permit(user, virtual_host_of(url), **documented_permissions("Node, with Celery"))
        parts = urlsplit(url)
        node_url = parts._replace(netloc=f"{user}:{user}@{parts.hostname}:{parts.port}").geturl()
        node = stack.enter_context(NodeProcess(node_url, tmp_path_factory.mktemp("node"), "--shards", "1"))
        with PlainClient(url) as client:
            # Dueline declares Celery's exchanges first here, and the workers must agree with it.
            client.put("first", protocol="celery", timeout="1m")
        for queue in WORKERS:
            stack.enter_context(celery_worker(url, queue))
        yield url, node


@pytest.fixture
def client(installation):
    url, node = installation
    with PlainClient(url) as connected:
        yield connected
    assert node.logged("actor_restarting") + node.logged("reconnecting") + node.logged("dead_letter") == []
    assert node.logged("celery_not_linked") + node.logged("celery_report_unreadable") == []


@pytest.fixture
def put(client):
    def put_task(queue, task, **definition):
        name = f"café/{uuid.uuid4().hex[:8]}"
        client.put(
            name, **{"protocol": "celery", "queue": queue, "task": task, "timeout": "2m", **definition}
        )
        return name

    return put_task


@pytest.fixture
def waiting(client, put, tmp_path):
    """Starts a task that runs until the file `go` exists."""

    def start(queue, **definition):
        name = put(queue, "shop.wait", input={"args": [str(tmp_path)]}, **definition)
        client.command("trigger", name)
        client.until((tmp_path / "began").exists)
        return name

    yield start
    (tmp_path / "go").touch()


@pytest.mark.parametrize(("queue", "result"), [("events", "{'sum': 50}"), ("rpc", {"sum": 50})])
def test_a_task_gets_its_arguments_and_its_result_is_kept(client, put, queue, result):
    name = put(queue, "shop.add", input={"args": [2, 3], "kwargs": {"scale": 10}})
    client.command("trigger", name)
    (run,) = runs_in(client, name, "succeeded")
    assert (run["result"], run["worker"]) == (result, f"{queue}@test")
    assert run["start_time"] <= run["close_time"]


@both_ways
def test_a_failure_keeps_its_error_and_is_retried_by_dueline(client, put, queue):
    name = put(queue, "shop.fail", retry={"tries": 2, "backoff": 0})
    client.command("trigger", name)
    (run,) = runs_in(client, name, "failed")
    assert (run["error"], run["try_number"]) == ("ValueError('out of stock')", 2)


@both_ways
def test_a_task_that_the_worker_does_not_have_fails(client, put, queue):
    name = put(queue, "shop.misspelt")
    client.command("trigger", name)
    assert runs_in(client, name, "failed")[0]["error"] == "NotRegistered('shop.misspelt')"


@both_ways
def test_celerys_own_retries_are_one_try(client, put, queue):
    name = put(queue, "shop.third_time_lucky")
    client.command("trigger", name)
    (run,) = runs_in(client, name, "succeeded")
    assert (str(run["result"]), run["try_number"]) == ("2", 1)


def test_celerys_own_retry_outlives_the_catchup_window(client, put):
    """The shortest window is 10 s, so both workers share one wait."""
    due = int(time.time()) + 1
    given = {"at": format_instant(due), "catchup_window": 10, "input": {"args": [due + 11]}}
    for name in [put(queue, "shop.retry_at", **given) for queue in WORKERS]:
        (run,) = runs_in(client, name, "succeeded")
        assert (float(run["result"]) > due + 10, run["try_number"]) == (True, 1)


def test_runs_do_not_overlap(client, waiting, tmp_path):
    name = waiting("events", overlap="buffer_one")
    runs_in(client, name, "running")
    client.command("trigger", name)
    client.command("trigger", name)
    runs_in(client, name, "skipped")
    assert sorted(run["state"] for run in client.ledger(name)) == ["deferred", "running", "skipped"]
    (tmp_path / "go").touch()
    runs_in(client, name, "succeeded", at_least=2)


@both_ways
def test_terminating_ends_the_tasks_process(client, waiting, tmp_path, queue):
    name = waiting(queue)
    client.command("cancel_run", name, run_id=client.ledger(name)[0]["run_id"], terminate=True)
    client.until((tmp_path / "ended").exists)
    runs_in(client, name, "terminated")


def test_cancelling_discards_a_task_that_has_not_begun(client, put, waiting):
    blocker = waiting("events")
    name = put("events", "shop.add", input={"args": [1, 1]})
    run_id = client.command("trigger", name)["run_id"]
    runs_in(client, name, "queued")
    client.command("cancel_run", name, run_id=run_id)
    # Revocations keep their order, so the worker has the first by the time that this one frees its process.
    client.command("cancel_run", blocker, run_id=client.ledger(blocker)[0]["run_id"], terminate=True)
    assert runs_in(client, name, "cancelled")[0]["result"] is None


def test_a_timeout_terminates_the_task(client, put, tmp_path):
    """On a loaded machine a try may run out before it begins, so there are as many as it takes."""
    retry = {"tries": 100, "backoff": 0}
    name = put("rpc", "shop.wait", input={"args": [str(tmp_path)]}, timeout="1s", retry=retry)
    run_id = client.command("trigger", name)["run_id"]
    client.until((tmp_path / "ended").exists)
    client.command("cancel_run", name, run_id=run_id, terminate=True)
    (tmp_path / "go").touch()
    assert client.ledger(name)[0]["try_number"] > 1


def test_without_permission_on_celerys_exchanges_the_put_is_refused(url_with_only, tmp_path, broker_url):
    url = url_with_only(**documented_permissions("Node"))
    put = {"type": "put_schedule", "schedule": "job", "definition": {"protocol": "celery", "timeout": 60}}
    with NodeProcess(url, tmp_path, "--shards", "1") as node, PlainClient(broker_url) as client:
        error = client.request(put).body["error"]
        assert "celery.pidbox" in error["message"]
        assert "refused" in error["message"]
        client.put("other")
        assert node.logged("reconnecting") == []
