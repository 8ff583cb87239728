"""The paths that bypass the client library, driven with frames that the library made."""

import asyncio
import itertools
import random
import struct
from types import SimpleNamespace

import pamqp.encode
import pytest
from pamqp import commands, frame
from pamqp.body import ContentBody
from pamqp.header import ContentHeader

from dueline.broker.amqp import frames as amqp_frames
from dueline.broker.amqp import publishing
from dueline.broker.amqp.publishing import ConfirmChannel
from dueline.broker.amqp.reader import DivertingReader
from dueline.broker.amqp.subscription import AmqpSubscription
from dueline.broker.transport import Outgoing
from tests.broker.helpers import outcomes, to

Basic = commands.Basic


class Wire:
    """Stands where the link would, with the test as the broker on channel 1."""

    max_frame_bytes = 4_096

    def __init__(self):
        self.reader = DivertingReader(on_lost=pytest.fail)
        self.written = b""
        self.has_room = asyncio.Event()
        self.has_room.set()
        self.wait_for_room = self.has_room.wait

    def write(self, frames):
        self.written += frames

    def take_frames(self):
        found = []
        while self.written:
            size, _, value = frame.unmarshal(self.written)
            found.append(value)
            self.written = self.written[size:]
        return found

    def say(self, *values):
        self.reader.feed_data(b"".join(frame.marshal(value, 1) for value in values))

    def open_confirm_channel(self, listener):
        self.reader.listeners[1] = listener
        return 1

    def publisher(self):
        return ConfirmChannel(self, pytest.fail)

    def subscription(self, receive, number=1):
        subscription = AmqpSubscription(
            self, SimpleNamespace(number=number), "q", receive, pytest.fail, print
        )
        self.reader.listeners[number] = subscription
        return subscription


async def begun(call):
    task = asyncio.create_task(call)
    await asyncio.sleep(0)
    return task


def delivered(tag, *pieces):
    header = ContentHeader(body_size=sum(map(len, pieces)))
    return [Basic.Deliver("consumer", tag, False, "x", "key"), header, *map(ContentBody, pieces)]


def returned(queue, body):
    return [Basic.Return(312, "NO_ROUTE", "", queue), ContentHeader(body_size=len(body)), ContentBody(body)]


@pytest.mark.parametrize("size", [0, 1, 4_088, 4_089, 8_176])
async def test_a_body_is_split_to_fit_the_frames(size):
    wire, body = Wire(), random.Random(size).randbytes(size)
    wire.write(amqp_frames.PublishEncoder(1, 4_096).encode(Outgoing("x", "key", body)))
    method, header, *pieces = wire.take_frames()
    assert (method.exchange, method.routing_key, method.mandatory, header.body_size) == (
        "x",
        "key",
        True,
        size,
    )
    assert b"".join(piece.value for piece in pieces) == body
    assert all(0 < len(frame.marshal(piece, 1)) - 8 <= 4_088 for piece in pieces)


@pytest.mark.parametrize("chunk_bytes", [1, 7, 50, 10_000])
async def test_frames_are_sorted_out_however_they_are_chunked_and_interleaved(chunk_bytes):
    wire, got = Wire(), []
    for number in (1, 2):
        wire.subscription(got.append, number)
    first = [frame.marshal(value, 1) for value in delivered(1, b"ab", b"cd") + delivered(2)]
    second = [frame.marshal(value, 2) for value in delivered(1, b"other")]
    answer = frame.marshal(Basic.QosOk(), 3)
    stream = b"".join(itertools.chain(*itertools.zip_longest(first, second, [answer], fillvalue=b"")))
    for at in range(0, len(stream), chunk_bytes):
        wire.reader.feed_data(stream[at : at + chunk_bytes])
    assert [(delivery.tag, delivery.body) for delivery in got] == [(1, b"other"), (1, b"abcd"), (2, b"")]
    # The library is told that the connection lives, and is given what is meant for it.
    passed_on = await wire.reader.read(1_000)
    assert passed_on.startswith(amqp_frames.HEARTBEAT_FRAME)
    assert passed_on.replace(amqp_frames.HEARTBEAT_FRAME, b"") == answer


async def test_the_oldest_deliveries_are_acknowledged_at_once_and_the_rest_singly():
    wire = Wire()
    subscription = wire.subscription(lambda _: None)
    for tag in range(1, 9):
        wire.say(*delivered(tag))
    for tags, expected in [
        ([5, 2, 1, 7], [(2, True), (5, False), (7, False)]),
        ([1, 5, 99], []),
        ([6, 3, 4], [(6, True)]),
        ([8, 8], [(8, True)]),
    ]:
        subscription.ack(tags)
        assert [(ack.delivery_tag, ack.multiple) for ack in wire.take_frames()] == expected


async def test_each_receipt_comes_with_its_own_confirm(monkeypatch):
    wire, clock = Wire(), SimpleNamespace(time=lambda: now, monotonic=lambda: 0)
    monkeypatch.setattr(publishing, "time", clock)
    publisher = wire.publisher()
    stuck = await begun(publisher.publish(to("stuck", b"1", b"2"), 600))
    quick = await begun(publisher.publish(to("quick", b"3", b"4"), 600))
    now = 10
    wire.say(Basic.Ack(4))
    now = 20
    wire.say(Basic.Nack(3))
    assert await quick == [("rejected", 20), ("confirmed", 10)]
    assert not stuck.done()
    now = 30
    wire.say(Basic.Ack(4, multiple=True))
    assert await stuck == [("confirmed", 30)] * 2


@pytest.mark.parametrize(("answer", "outcome"), [(Basic.Ack, "confirmed"), (Basic.Nack, "rejected")])
async def test_a_return_goes_to_the_right_one_of_two_identical_messages(answer, outcome):
    wire = Wire()
    results = await begun(outcomes(wire.publisher(), to("q", b"twin", b"twin")))
    wire.say(*returned("q", b"twin"), Basic.Ack(2), answer(1))
    assert await results == [outcome, "unroutable"]


async def test_nothing_piles_up_while_the_broker_is_not_reading():
    wire = Wire()
    publisher = wire.publisher()
    wire.has_room.clear()
    assert await outcomes(publisher, to("q", b"dropped"), timeout_seconds=0.01) == ["unknown"]
    assert wire.written == b""
    wire.has_room.set()
    results = await begun(outcomes(publisher, to("q", b"sent")))
    wire.say(Basic.Ack(1))
    assert await results == ["confirmed"]


async def test_a_channel_without_confirms_is_given_too_little_to_block_the_connection():
    wire = Wire()
    publisher = wire.publisher()
    results = await begun(outcomes(publisher, to("q", *[b"x"] * 1_000)))
    assert await outcomes(publisher, to("q", b"late"), timeout_seconds=0.01) == ["unknown"]
    assert len(wire.take_frames()) == 3 * 150
    wire.say(Basic.Ack(150, multiple=True))
    while not wire.written:
        await asyncio.sleep(0)
    wire.say(Basic.Ack(1_000, multiple=True))
    assert await results == ["confirmed"] * 1_000


def table(entries):
    return struct.pack(">I", len(entries)) + entries


def test_unreadable_headers_are_damage():
    nested = b""
    for _ in range(2_000):
        nested = b"\x01kF" + table(nested)
    for entries in (nested, b"\x01kT" + b"\xff" * 8, b"\x01k?"):
        assert "headers" in amqp_frames.decode_properties(b"\x20\x00" + table(entries)).damage


@pytest.mark.parametrize(
    "headers",
    [{"a": "", "b": "x" * 300}, {"a": "é"}, {"é": "a"}, {"a": "x" * 70_000}, {"a": "b", "n": 1}, {}],
)
def test_headers_of_text_are_read_as_any_others_are(headers):
    encoded = pamqp.encode.field_table(headers)
    assert amqp_frames.decode_properties(b"\x20\x00" + encoded).headers == headers


def test_no_mangling_of_properties_raises():
    generator = random.Random(3)
    headers = {"text": "a", "list": [1, 2.5, None], "table": {"flag": True}}
    whole = Basic.Properties("text/plain", headers=headers, correlation_id="c", message_type="t").marshal()
    damaged = 0
    for _ in range(5_000):
        mangled = bytearray(whole[: generator.randint(2, len(whole) + 40)])
        mangled[generator.randrange(len(mangled))] = generator.randrange(256)
        damaged += amqp_frames.decode_properties(bytes(mangled)).damage is not None
    assert 0 < damaged < 5_000
