"""What RabbitMQ does badly by default, or refuses in newer releases, is never asked of it."""

import aiormq
import msgpack
import pytest
from pamqp import commands

from dueline.broker import topology
from dueline.broker.amqp.session import AmqpTransport
from dueline.broker.transport import Outgoing
from dueline.messages.codec import encode
from tests.broker.helpers import Inbox, connected, outcomes, remaining


async def test_what_is_declared_is_safe_on_every_release(broker_url, monkeypatch):
    sent, call = [], aiormq.Channel.rpc

    def recording(channel, frame, *arguments, **options):
        sent.append(frame)
        return call(channel, frame, *arguments, **options)

    monkeypatch.setattr(aiormq.Channel, "rpc", recording)
    async with connected(AmqpTransport(broker_url)) as session:
        await topology.claim_virtual_host(session, "store")
        await topology.declare_topology(session, shard_count=1)
        await topology.declare_work_queue(session, "q" * 64)
        await session.declare_exclusive_queue("own")
        await Inbox.of(session, "own")

    queues = [frame for frame in sent if isinstance(frame, commands.Queue.Declare) and not frame.passive]
    shared = [queue for queue in queues if not queue.exclusive]
    assert [queue.arguments for queue in queues if queue.exclusive] == [{"x-queue-type": "classic"}]
    assert {(queue.durable, queue.arguments["x-queue-type"]) for queue in shared} == {(True, "quorum")}
    for queue in shared:
        arguments = queue.arguments
        assert arguments["x-delivery-limit"] > 20 and "x-single-active-consumer" not in arguments
        if arguments.get("x-dead-letter-routing-key") == topology.DEAD_QUEUE:
            assert arguments["x-dead-letter-strategy"] == "at-least-once"
            assert arguments["x-overflow"] == "reject-publish"
    exchanges = [frame for frame in sent if isinstance(frame, commands.Exchange.Declare)]
    assert {(each.durable, "alternate-exchange" in each.arguments) for each in exchanges} == {(True, False)}
    limits = [frame for frame in sent if isinstance(frame, commands.Basic.Qos)]
    assert [(limit.global_, limit.prefetch_count > 0) for limit in limits] == [(False, True)]


def test_starts_that_are_together_over_16_mib_travel_in_smaller_messages(world):
    world.put(input="x" * 250_000, overlap="allow_all")
    world.request([{"type": "trigger", "schedule": "job"}] * 70)
    sizes = [len(message.body) for message in world.queue("executor").history]
    assert len(world.starts()) == 70 and max(sizes) < 16 * 2**20 < sum(sizes)


@pytest.mark.parametrize(
    ("encoding", "value"),
    [
        ("json", b"18446744073709551616"),
        ("msgpack", msgpack.packb({1: "a key that is no string"})),
        ("msgpack", msgpack.packb(msgpack.Timestamp(2**62))),
    ],
    ids=["65 bits", "key", "timestamp"],
)
def test_an_input_that_msgpack_stumbles_on_is_refused_and_stalls_nothing(world, encoding, value):
    world.put()
    placeholder = encode("placeholder", encoding)
    body = encode({"type": "trigger", "schedule": "job", "input": "placeholder"}, encoding)
    reply = world.request(body.replace(placeholder, value), encoding=encoding)
    assert (reply.ok, reply.error.code) == (False, "invalid")
    assert [start.run_id for start in world.starts()] == [] and world.trigger() == world.last_start().run_id


async def test_a_float_header_is_refused_rather_than_rounded_to_32_bits(broker_url):
    async with connected(AmqpTransport(broker_url), "q") as session:
        messages = [Outgoing("", "q", b"float", headers={"time": 1893456000.25}), Outgoing("", "q", b"next")]
        assert await outcomes(session, messages) == ["rejected", "confirmed"]
        assert await remaining(session, "q") == [b"next"]
