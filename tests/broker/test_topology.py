import asyncio

import pika

from dueline.broker import topology
from dueline.broker.amqp.session import AmqpTransport
from dueline.broker.transport import Outgoing
from tests.broker.helpers import CLASSIC, Inbox, connected, numbered, outcomes, remaining, send


async def test_the_topology_routes_and_can_be_declared_by_two_nodes_at_once(transport):
    async with connected(transport) as session, connected(transport) as other:
        await asyncio.gather(*(topology.declare_topology(one, shard_count=16) for one in (session, other)))
        await topology.declare_work_queue(session, "reports")
        await session.declare_queue(topology.work_queue("own"), CLASSIC)
        await topology.declare_work_queue(session, "own")
        messages = [
            Outgoing(topology.COMMANDS, "", b"command"),
            Outgoing(topology.EVENTS, "", b"event"),
            Outgoing(topology.STARTS, "reports", b"start"),
            Outgoing(topology.STARTS, "own", b"own start"),
            Outgoing(topology.NOTICES, "sla.alarm.default", b"alarm"),
            Outgoing(topology.NOTICES, "run.failed.default", b"failure"),
            Outgoing(topology.DIRECT, topology.shard_queue("invoker", 15), b"batch"),
        ]
        assert set(await outcomes(session, messages)) == {"confirmed"}
        expected = {
            topology.GATEWAY_QUEUE: [b"command"],
            topology.CALLBACK_QUEUE: [b"event"],
            "dueline.work.reports": [b"start"],
            "dueline.work.own": [b"own start"],
            topology.ALERTS_QUEUE: [b"alarm"],
            topology.FAILURES_QUEUE: [b"failure"],
            topology.RECENT_QUEUE: [b"alarm", b"failure"],
            "dueline.invoker.15": [b"batch"],
        }
        assert {queue: await remaining(session, queue) for queue in expected} == expected

        await send(session, topology.REPLIES_QUEUE, *numbered(1_010))
        assert await (await Inbox.of(session, topology.REPLIES_QUEUE)).bodies(1) == [b"10"]


async def test_a_message_survives_many_redeliveries_and_a_rejected_one_is_kept(broker_url):
    async with connected(AmqpTransport(broker_url)) as session:
        await topology.declare_topology(session, shard_count=1)
        await topology.declare_work_queue(session, "jobs")
        for queue in (topology.DEAD_QUEUE, topology.work_queue("jobs")):
            await send(session, queue, queue.encode())
            for _ in range(25):
                inbox = await Inbox.of(session, queue)
                assert await inbox.bodies(1) == [queue.encode()]
                await inbox.subscription.close()

        dead = await Inbox.of(session, topology.DEAD_QUEUE)
        with pika.BlockingConnection(pika.URLParameters(broker_url)) as connection:
            channel = connection.channel()
            method, _, _ = next(channel.consume(topology.work_queue("jobs")))
            channel.basic_reject(method.delivery_tag, requeue=False)
        _, rejected = await dead.take(2)
        assert (rejected.body, rejected.damage) == (b"dueline.work.jobs", None)
        assert rejected.headers["x-first-death-reason"] == "rejected"
