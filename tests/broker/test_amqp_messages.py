"""What goes over the wire, checked against pika."""

import contextlib
import functools

import pika
import pytest

from dueline.broker.amqp.session import AmqpTransport
from dueline.broker.transport import BrokerRefusal, Outgoing
from tests.broker.helpers import QUORUM, Inbox, connected, outcomes, remaining, to


@contextlib.contextmanager
def outsider(url):
    with pika.BlockingConnection(pika.URLParameters(url)) as connection:
        channel = connection.channel()
        channel.confirm_delivery()
        yield channel


async def test_another_client_reads_a_persistent_message_with_all_its_properties(broker_url):
    properties = {
        "content_type": "application/msgpack",
        "type": "start",
        "message_id": "é" * 127,
        "correlation_id": "",
        "reply_to": "answers",
        "priority": 0,
    }
    headers = {"text": "ü", "number": 2**40, "flag": True}
    async with connected(AmqpTransport(broker_url), "q") as session:
        await session.publish([Outgoing("", "q", b"body", headers=headers, **properties)], 30)
    with outsider(broker_url) as channel:
        _, found, body = channel.basic_get("q")
    assert (body, found.delivery_mode) == (b"body", 2)
    assert {name: getattr(found, name) for name in properties} == properties
    assert found.headers.items() >= headers.items()


async def test_properties_that_are_not_passed_on_are_stepped_over(broker_url):
    properties = pika.BasicProperties(
        "text/plain", "utf-8", {"a": [1, {"b": None}]}, 2, 1, "c", "r", "60000", "m", 1_800_000_000_000, "t"
    )
    async with connected(AmqpTransport(broker_url), "q") as session:
        with outsider(broker_url) as channel:
            channel.basic_publish("", "q", b"body", properties)
        [got] = await (await Inbox.of(session, "q")).take(1)
    assert (got.content_type, got.correlation_id, got.reply_to, got.type) == ("text/plain", "c", "r", "t")
    assert (got.headers["a"], got.damage) == ([1, {"b": None}], None)


async def test_malformed_properties_arrive_as_damage(broker_url):
    cases = [
        ("", {"timestamp": 1_800_000_000_000_000}, "timestamp is out of range; expected Unix seconds"),
        ("", {"correlation_id": b"\xff"}, "correlation_id is not UTF-8"),
        ("", {"reply_to": b"\xff"}, "reply_to is not UTF-8"),
        ("", {"headers": {b"\xff": 1}}, "a key of the headers is not UTF-8"),
        (b"\xff", {}, "the routing key is not UTF-8"),
        ("", {}, None),
    ]
    async with connected(AmqpTransport(broker_url), "q") as session:
        await session.bind("q", "amq.fanout")
        inbox = await Inbox.of(session, "q")
        with outsider(broker_url) as channel:
            publish = functools.partial(channel.basic_publish, "amq.fanout")
            for routing_key, properties, _ in cases:
                publish(routing_key, b"body", pika.BasicProperties(type="kept", **properties))
        deliveries = await inbox.take(len(cases))
    assert [(got.body, got.type, got.damage) for got in deliveries] == [
        (b"body", "kept", c[2]) for c in cases
    ]


async def test_what_amqp_cannot_carry_fails_alone(broker_url):
    impossible = [
        Outgoing("", "q" * 256, b""),
        Outgoing("", "q", b"", correlation_id="é" * 128),
        Outgoing("", "q", b"", reply_to="\udcff"),
        Outgoing("", "q", b"", priority=256),
        Outgoing("", "q", b"", headers={"number": 2**64}),
        Outgoing("", "q", b"", headers={"text": "x" * 200_000}),
    ]
    async with connected(AmqpTransport(broker_url), "q") as session:
        results = await outcomes(session, [*to("q", b"first"), *impossible, *to("q", b"last")])
        assert results == ["confirmed", *["rejected"] * len(impossible), "confirmed"]
        for name in ("q" * 256, "new\nline"):
            with pytest.raises(BrokerRefusal, match="cannot carry"):
                await session.declare_queue(name, QUORUM)
        assert await remaining(session, "q") == [b"first", b"last"]
