"""`dueline dead`, on RabbitMQ. Most tests have no node, as the commands need none."""

import asyncio
import json

import msgpack
import pytest
import typer

from dueline.broker import dead_letters, topology
from dueline.broker.amqp.session import AmqpTransport
from dueline.messages.internal import BATCH_TYPE, Marker, encode_batch
from tests.support.command_line import dueline
from tests.support.node import NodeProcess
from tests.support.plain_client import COMMANDS, EVENTS, PlainClient

DEAD = topology.DEAD_QUEUE


class Operator(PlainClient):
    def __init__(self, url):
        super().__init__(url)
        self.url = url
        self.channel.confirm_delivery()

    def bury(self, body, origin=COMMANDS, error="refused", encoding="json", **properties):
        headers = {topology.ERROR_HEADER: error} | ({topology.ORIGIN_HEADER: origin} if origin else {})
        self.send(body, encoding, "", DEAD, headers=headers, **properties)

    def await_depth(self, count, queue=DEAD):
        self.until(
            lambda: self.channel.queue_declare(queue, passive=True).method.message_count == count,
            what=f"{count} messages in {queue}",
        )

    def dead(self, *arguments, **options):
        return dueline("dead", *arguments, "--broker", self.url, **options)

    def result(self, *arguments):
        return json.loads(self.dead(*arguments, "--json").stdout)

    def listed(self, count, *arguments):
        """Waits for what an earlier command held to be back."""
        self.await_depth(count)
        items = self.result("list", *arguments)["items"]
        self.await_depth(count)
        return items


@pytest.fixture
def operator(broker_url):
    async def declare():
        session = await AmqpTransport(broker_url).connect("test")
        await topology.declare_topology(session, shard_count=1)
        await topology.declare_work_queue(session, "jobs")
        await session.close()

    asyncio.run(declare())
    with Operator(broker_url) as connected:
        yield connected


def test_a_virtual_host_that_no_node_has_seen_has_none(broker_url):
    done = dueline("dead", "list", "--broker", broker_url)
    assert (done.exit_code, done.stdout) == (0, "There are no dead letters.\n")


def test_a_listing_shows_any_body_as_text_and_consumes_nothing(operator):
    hostile = "[bold]\x1b[2J\nnext line"
    odd = {1: b"\xff", "time": msgpack.Timestamp(0), "nan": float("nan")}
    operator.bury({"type": hostile}, error=hostile)
    operator.bury(msgpack.packb(odd), EVENTS, encoding="msgpack")
    operator.bury(b'"\\ud800"')
    operator.bury(b"[" * 5_000 + b"]" * 5_000)
    operator.bury(b"\xff\xfe", origin=None)

    items = operator.listed(5)
    assert [(item["origin"], item["body_format"], item["body"]) for item in items] == [
        (COMMANDS, "json", {"type": hostile}),
        (EVENTS, "msgpack", {"1": "/w==", "time": "1970-01-01T00:00:00Z", "nan": "nan"}),
        (COMMANDS, "json", "\\ud800"),
        (COMMANDS, "text", "[" * 5_000 + "]" * 5_000),
        (None, "base64", "//4="),
    ]
    shown = operator.dead("list").stdout
    assert "  error: [bold]\\x1b[2J next line\n" in shown and "\x1b" not in shown
    assert "10,000 bytes" in shown
    assert operator.listed(5) == items


def test_letters_are_chosen_by_id_error_and_limit_across_pages(operator, monkeypatch):
    monkeypatch.setattr(dead_letters, "_PAGE_LETTERS", 3)
    for number in range(10):
        operator.bury(number, error="Odd one" if number % 2 else "even")
    ids = [item["id"] for item in operator.listed(10)]
    first_odd = operator.result("list", "--match", "ODD", "--limit", 3)
    assert ([item["body"] for item in first_odd["items"]], first_odd["more"]) == ([1, 3, 5], True)
    operator.await_depth(10)

    assert operator.result("replay", ids[8], ids[2]) == {"replayed": 2, "kept": []}
    operator.await_depth(8)
    assert operator.result("purge", "--yes", "--match", "odd", "--limit", 4) == {"purged": 4}
    assert [item["body"] for item in operator.listed(4)] == [0, 4, 6, 9]
    gateway = operator.listen(topology.GATEWAY_QUEUE)
    assert [gateway.take_message().body for _ in range(2)] == [2, 8]
    assert [operator.dead("purge", "--yes", *bad).exit_code for bad in (["--match", ""], [""])] == [2, 2]


def test_a_replay_keeps_what_it_cannot_place(operator):
    operator.channel.queue_declare(
        "full", durable=True, arguments={"x-max-length": 0, "x-overflow": "reject-publish"}
    )
    operator.bury("placed", EVENTS)
    for body, origin in (("nowhere", None), ("gone", "dueline.work.gone"), ("full", "full"), ("here", DEAD)):
        operator.bury(body, origin)
    operator.await_depth(5)
    done = operator.dead("replay")
    assert done.exit_code == 1
    assert all(text in done.stdout for text in ("Replayed 1.", "where it came", "no longer", "refused it"))
    assert [item["body"] for item in operator.listed(4)] == ["nowhere", "gone", "full", "here"]


def test_a_rejected_start_and_a_batch_go_back_with_their_properties(operator):
    work, properties = topology.work_queue("jobs"), {"type": "start", "headers": {"run_id": "default/a@1"}}
    operator.send({"type": "start"}, "msgpack", topology.STARTS, "jobs", **properties)
    operator.channel.basic_reject(operator.channel.basic_get(work)[0].delivery_tag, requeue=False)
    operator.await_depth(1)
    operator.bury(encode_batch(0, [Marker(1.0)]), "dueline.invoker.0", encoding="msgpack")
    rejected, _ = operator.listed(2)
    assert (rejected["origin"], rejected["error"]) == (work, "a consumer rejected it")

    assert operator.result("replay") == {"replayed": 2, "kept": []}
    start = operator.listen(work).take_message()
    assert (start.body, start.properties.type) == ({"type": "start"}, "start")
    assert start.properties.message_id == start.properties.headers["run_id"] == "default/a@1"
    assert operator.listen("dueline.invoker.0").take_message().properties.type == BATCH_TYPE


def test_a_senders_own_headers_cannot_choose_the_origin(operator):
    death = {"queue": topology.GATEWAY_QUEUE, "reason": "expired", "count": 1, "routing-keys": [""]}
    for headers in ({topology.ORIGIN_HEADER: COMMANDS}, {"x-death": [death]}):
        operator.send({"type": "put_schedule"}, exchange=EVENTS, headers=headers, expiration="1")
    assert [item["origin"] for item in operator.listed(2)] == [topology.CALLBACK_QUEUE] * 2


def test_a_purge_asks_first_and_spares_what_came_meanwhile(operator, monkeypatch):
    operator.bury("old")
    operator.await_depth(1)
    for answer in ("n\n", ""):
        done = operator.dead("purge", input=answer)
        assert done.exit_code == 1 and "Delete 1 dead" in done.stderr
        operator.await_depth(1)

    def agree_slowly(*_, **__):
        operator.bury("new")
        operator.await_depth(2)

    monkeypatch.setattr(typer, "confirm", agree_slowly)
    assert operator.result("purge") == {"purged": 1}
    assert [item["body"] for item in operator.listed(1)] == ["new"]


def test_a_node_applies_a_replayed_command_and_what_dies_again_is_replayed_once(
    broker_url, tmp_path, monkeypatch
):
    monkeypatch.setattr(dead_letters, "_PAGE_LETTERS", 1)
    with NodeProcess(broker_url, tmp_path) as node, Operator(broker_url) as operator:
        operator.send(b"nonsense")
        operator.send(b"no batch", exchange=EVENTS, type=BATCH_TYPE)
        operator.send({"type": "pause", "schedule": "later"})
        errors = {item["error"] for item in operator.listed(3) if "later" not in item["error"]}
        operator.put("later")

        assert operator.result("replay") == {"replayed": 3, "kept": []}
        operator.until(lambda: operator.describe("later")["paused"])
        operator.until(lambda: len(node.logged("dead_letter")) == 5)
        # The same errors show that the batch was read as a batch again.
        assert {item["error"] for item in operator.listed(2)} == errors
