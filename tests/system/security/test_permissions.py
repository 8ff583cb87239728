"""Each role runs with exactly the patterns in docs/security.md, on a broker that checks passive declares."""

import contextlib
import json
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec
import pika
import pytest

from dueline.messages.commands import PutSchedule
from dueline.messages.definition import Definition
from dueline.messages.internal import BATCH_TYPE, Requested, encode_batch
from dueline.sdk import Client, Worker
from tests.cli.helpers import finish, started
from tests.runners.notifier.webhook import Webhook
from tests.sdk.helpers import DUELINE, run_in_state, running, serving
from tests.support.command_line import dueline
from tests.support.node import NodeProcess
from tests.support.plain_client import COMMANDS, EVENTS, PlainClient
from tests.support.waiting import until
from tests.system.security.helpers import put_run_and_cancel
from tests.system.security.strict_relay import StrictRelay

PAGE = Path(__file__).parents[3] / "docs" / "security.md"
PUT = {"type": "put_schedule", "schedule": "smuggled", "definition": {}}
OWN = "dueline.worker.mine"


@pytest.fixture
def url_of(url_with_only):
    with contextlib.ExitStack() as relays:

        def make(role):
            row = re.search(rf"^\| {role} \| `(.+)` \| `(.+)` \| `(.+)` \|$", PAGE.read_text(), re.MULTILINE)
            configure, write, read = (cell.replace(r"\|", "|") for cell in row.groups())
            url = url_with_only(configure=configure, write=write, read=read)
            return relays.enter_context(StrictRelay(url, configure)).url

        yield make


@pytest.fixture
def node(url_of, tmp_path):
    with NodeProcess(url_of("Node"), tmp_path, "--shards", "1") as process:
        yield process
        assert process.logged("broker_unavailable") + process.logged("actor_restarting") == []


def schedule_names(client):
    return [item["schedule"] for item in client.command("list_schedules")["items"]]


def test_each_role_can_do_its_work(node, url_of, broker_url):
    assert put_run_and_cancel(url_of("Producer"), url_of("Worker")) == "cancelled"

    with PlainClient(broker_url) as admin, Webhook() as webhook:
        admin.put("watched", every="1s", protocol="watch", sla={"expected_end_time": "+1s"})
        with running(*DUELINE, "notify", webhook.url, "--broker", url_of("Notify")):
            until(lambda: {"SLA_ALARM", "RUN_MISSED"} <= {each["type"] for each in webhook.accepted})
        with running(
            *DUELINE, "ping", "watched", "--broker", url_of("Worker"), "--", sys.executable, "-c", ""
        ):
            admin.until(lambda: admin.ledger("watched", state="succeeded"))

        admin.send({"type": "pause", "schedule": "later"})
        operator = url_of("Dead letters")
        until(lambda: "later" in dueline("dead", "list", "--broker", operator).stdout)
        admin.put("later")
        until(lambda: "Replayed 1" in dueline("dead", "replay", "--broker", operator).stdout)
        admin.until(lambda: admin.describe("later")["paused"])


def test_notify_with_the_first_release_s_permissions_says_what_it_cannot_read(
    node, url_with_only, broker_url
):
    url = url_with_only(configure="^$", write="^$", read=r"^dueline\.alerts$")
    with (
        PlainClient(broker_url) as admin,
        Webhook() as webhook,
        started("notify", webhook.url, "--broker", url) as process,
    ):
        warning = next(line for line in process.stderr if "dueline.failures" in line)
        admin.put("watched", every="1s", protocol="watch", sla={"expected_end_time": "+0.1s"})
        until(lambda: webhook.accepted)
        process.terminate()
        assert finish(process)[0] == 0
    assert "failed and missed runs are not forwarded" in warning


@pytest.mark.parametrize("role", ["Producer", "Worker", "Notify", "Dead letters"])
def test_the_relay_refuses_what_a_newer_broker_does(url_of, role):
    refused = pytest.raises(pika.exceptions.ChannelClosedByBroker, match="ACCESS_REFUSED")
    with PlainClient(url_of(role)) as client, refused:
        client.channel.queue_declare("dueline.gateway", passive=True)


def test_a_producer_and_a_worker_wait_for_the_first_node(url_of, tmp_path, caplog):
    worker = Worker(url_of("Worker"))
    worker.task("job")(lambda _: None)
    with (
        serving(worker),
        Client(url_of("Producer"), timeout_seconds=60) as client,
        ThreadPoolExecutor() as pool,
    ):
        put = pool.submit(client.put_schedule, "job", {})
        until(lambda: caplog.text.count("no Dueline node has set up this virtual host yet") == 2)
        with NodeProcess(url_of("Node"), tmp_path, "--shards", "1"):
            put.result()
            run_in_state(client, client.trigger("job"), "succeeded")


def test_doctor_leaves_out_a_celery_queue_that_the_node_may_not_count(url_of, broker_url, tmp_path):
    with (
        NodeProcess(url_of("Node, with Celery"), tmp_path, "--shards", "1"),
        PlainClient(broker_url) as admin,
    ):
        admin.channel.queue_declare("mail", durable=True)
        admin.put("job", protocol="celery", queue="mail", timeout=300)
        run_id = admin.command("trigger", "job")["run_id"]
        (note,) = admin.until(lambda: admin.command("doctor")["sampled"], pause_seconds=0.2)
        assert "mail left out" in note
        assert admin.command("doctor")["findings"] == []
        assert "no worker has reported" in dueline("why", run_id, "--broker", url_of("Producer")).stdout


@pytest.mark.parametrize("command", [(sys.executable, "pika_worker.py"), ("node", "node/worker.js")])
def test_an_example_worker_needs_only_the_workers_role(node, url_of, command):
    with Client(url_of("Producer"), timeout_seconds=60) as client:
        client.put_schedule("greet", {"encoding": "json", "input": {"name": "Ada"}})
        with running(*command, url_of("Worker"), cwd=PAGE.parents[1] / "examples"):
            run_in_state(client, client.trigger("greet"), "succeeded")


def _publishing(exchange, routing_key=""):
    return lambda channel: channel.basic_publish(exchange, routing_key, json.dumps(PUT))


def _dead_lettering_to(exchange):
    arguments = {"x-dead-letter-exchange": exchange, "x-dead-letter-routing-key": "dueline.gateway"}
    return lambda channel: channel.queue_declare(f"{OWN}.expiring", exclusive=True, arguments=arguments)


REFUSED_BY_THE_BROKER = {
    "the commands exchange": _publishing(COMMANDS),
    "the default exchange": _publishing("", "dueline.gateway"),
    "the default exchange, to a shard": _publishing("", "dueline.invoker.0"),
    "the gateway bound to its exchange": lambda channel: channel.queue_bind("dueline.gateway", OWN),
    "the gateway bound to events": lambda channel: channel.queue_bind("dueline.gateway", EVENTS),
    "commands bound to its exchange": lambda channel: channel.exchange_bind(COMMANDS, OWN),
    "its queue bound to commands": lambda channel: channel.queue_bind(OWN, COMMANDS),
    "dead-lettering to commands": _dead_lettering_to(COMMANDS),
    "dead-lettering to the default exchange": _dead_lettering_to(""),
    "an alternate exchange": lambda channel: channel.exchange_declare(
        f"{OWN}.other", arguments={"alternate-exchange": COMMANDS}
    ),
}


def test_a_workers_account_cannot_put_a_schedule(node, url_of, broker_url):
    worker_url = url_of("Worker")
    with PlainClient(worker_url) as worker, PlainClient(broker_url) as admin:
        worker.channel.exchange_declare(OWN, "fanout")
        worker.channel.queue_declare(OWN, durable=True)
        for route, attempt in REFUSED_BY_THE_BROKER.items():
            # On a connection of its own, since pika raises a refusal there once more.
            with PlainClient(worker_url) as other:
                other.channel.confirm_delivery()
                with pytest.raises(pika.exceptions.ChannelClosedByBroker, match="ACCESS_REFUSED"):
                    attempt(other.channel)
                    pytest.fail(f"the broker allowed {route}")

        dead = admin.dead_letters()
        assert worker.request(PUT, exchange=EVENTS, headers={"CC": ["dueline.gateway"]}).body["ok"] is False
        assert dead.take_message().properties.headers["x-dueline-origin"] == EVENTS

        for queue in ("dueline.gateway", "dueline.invoker.0", "dueline.executor", "dueline.alerts"):
            worker.send({"type": "heartbeat", "run_id": "x"}, exchange=EVENTS, reply_to=queue)
            headers = dead.take_message().properties.headers
            assert (headers["x-dueline-origin"], headers["x-dueline-error"][:9]) == (EVENTS, "reply_to:")

        command = msgspec.convert(PUT, PutSchedule)
        forged = encode_batch(0, [Requested("default/smuggled", command, definition=Definition())])
        worker.send(forged, exchange=EVENTS, type=BATCH_TYPE)
        # This event follows the batch through the callback actor and the only shard.
        worker.ask({"type": "heartbeat", "run_id": "x"}, exchange=EVENTS)
        assert schedule_names(admin) == []

        # The batch was well made: from an account that may reach the shard's queue, it works.
        admin.send(forged, exchange="", routing_key="dueline.invoker.0", type=BATCH_TYPE)
        assert admin.until(lambda: schedule_names(admin)) == ["smuggled"]
