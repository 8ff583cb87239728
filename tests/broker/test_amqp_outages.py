"""Connections that break or hang, and a broker that takes things away."""

import asyncio
from urllib.parse import urlsplit

import pytest

from dueline.broker.amqp import link, publishing
from dueline.broker.amqp import session as amqp
from dueline.broker.amqp.session import AmqpTransport
from dueline.broker.transport import BrokerError, BrokerRefusal, Outgoing, acknowledge
from tests.broker.helpers import QUORUM, Inbox, await_depth, connected, outcomes, remaining, send, to
from tests.broker.relay import relay
from tests.support.rabbitmq import virtual_host_of

CONSUMING, PUBLISHING = 0, 1


@pytest.mark.parametrize("connection", [CONSUMING, PUBLISHING])
async def test_losing_either_connection_ends_the_session_and_returns_its_deliveries(broker_url, connection):
    async with (
        relay(broker_url) as (url, connections),
        connected(AmqpTransport(url), "q") as session,
        connected(AmqpTransport(broker_url)) as observer,
    ):
        await send(session, "q", b"held")
        await (await Inbox.of(session, "q")).take(1)
        connections[connection].cut()
        assert "lost the connection" in await session.ended()
        assert await (await Inbox.of(observer, "q")).bodies(1) == [b"held"]


async def test_a_silent_broker_is_noticed_and_a_busy_one_is_not_taken_for_silent(broker_url):
    async with (
        relay(broker_url) as (url, connections),
        connected(AmqpTransport(broker_url, heartbeat_seconds=1), "q") as busy,
        connected(AmqpTransport(f"{url}?heartbeat=600", heartbeat_seconds=1)) as silent,
    ):
        await busy.subscribe("q", lambda delivery: acknowledge([delivery]), 10)
        connections[PUBLISHING].hang()
        waiting = asyncio.create_task(outcomes(silent, to("q", b""), timeout_seconds=600))
        while not waiting.done():
            await send(busy, "q", b"")
            await asyncio.wait([waiting], timeout=0.05)
        assert waiting.result() == ["unknown"]
        assert "fell silent" in await silent.ended()
        await send(busy, "q", b"")


async def test_nothing_waits_for_ever_on_a_hung_broker(broker_url, monkeypatch):
    async with relay(broker_url) as (url, connections), connected(AmqpTransport(url), "q") as session:
        await Inbox.of(session, "q")
        monkeypatch.setattr(link, "REQUEST_SECONDS", 0.1)
        for module in (amqp, link):
            monkeypatch.setattr(module, "CLOSE_SECONDS", 0.1)
        for connection in connections:
            connection.hang()
        for request in (session.depth("q"), session.depth("q"), Inbox.of(session, "q")):
            with pytest.raises(BrokerError, match="did not answer"):
                await request
        assert await outcomes(session, to("q", b""), timeout_seconds=0.05) == ["unknown"]
        await session.close()


async def test_a_session_outlasts_time_outs_and_cancelled_calls(broker_url):
    async with relay(broker_url) as (url, connections), connected(AmqpTransport(url), "q") as session:
        for connection in connections:
            connection.hang()
        calls = [session.depth("q"), session.depth("q"), Inbox.of(session, "q"), send(session, "q", b"late")]
        results = await asyncio.gather(
            *(asyncio.wait_for(call, 0.05) for call in calls), return_exceptions=True
        )
        assert all(isinstance(result, TimeoutError) for result in results)
        assert await outcomes(session, to("later", b"start"), timeout_seconds=0.05) == ["unknown"]
        for connection in connections:
            connection.open.set()
        assert await remaining(session, "q") == [b"late"]
        # The return of the first try must not be taken for that of the second.
        await session.declare_queue("later", QUORUM)
        await send(session, "later", b"start")
        await await_depth(session, "q", ready=0, consumers=0)


async def test_a_call_cancelled_at_any_step_harms_nothing_else(broker_url):
    async def subscribe_and_let_go():
        subscription = await session.subscribe("q", lambda _: None, 10)
        try:
            await subscription.pause()
        finally:
            await subscription.close()

    async with connected(AmqpTransport(broker_url), "q") as session:
        await send(session, "q", b"kept")
        for yields in range(150):
            calls = [asyncio.create_task(call) for call in (subscribe_and_let_go(), session.depth("absent"))]
            for _ in range(yields):
                await asyncio.sleep(0)
            for call in calls:
                call.cancel()
            results = await asyncio.gather(*calls, return_exceptions=True)
            assert [result for result in results if isinstance(result, Exception)] == []
            await await_depth(session, "q", ready=1, consumers=0)


async def test_too_many_unconfirmed_publishes_end_the_session(broker_url, monkeypatch):
    monkeypatch.setattr(publishing, "MAX_OVERDUE_MESSAGES", 2)
    async with relay(broker_url) as (url, connections), connected(AmqpTransport(url), "q") as session:
        connections[PUBLISHING].hang()
        assert await outcomes(session, to("q", b"", b"", b""), timeout_seconds=0.05) == ["unknown"] * 3
        assert "more than 2 publishes unconfirmed" in await session.ended()
        connections[PUBLISHING].cut()


async def test_deleting_a_queue_ends_the_session_that_consumes_it(rabbitmq, broker_url):
    async with connected(AmqpTransport(broker_url), "q") as session:
        await Inbox.of(session, "q")
        rabbitmq.api("DELETE", "queues", virtual_host_of(broker_url), "q")
        assert "ended the subscription to q" in await session.ended()


async def test_permissions(rabbitmq, broker_url):
    user, parts = virtual_host_of(broker_url), urlsplit(broker_url)
    rabbitmq.api("PUT", "users", user, body={"password": "p@ss/w#rd", "tags": ""})
    try:
        rabbitmq.permit(user, virtual_host_of(broker_url), configure="^q$", write="^$", read="^$")
        url = parts._replace(netloc=f"{user}:p%40ss%2Fw%23rd@{parts.hostname}:{parts.port}").geturl()
        async with connected(AmqpTransport(url), "q") as session:
            for request in (session.declare_queue("other", QUORUM), Inbox.of(session, "q")):
                with pytest.raises(BrokerRefusal, match="ACCESS_REFUSED"):
                    await request
            assert await session.depth("q") == (0, 0)
            assert await outcomes(session, [Outgoing("", "q", b"")]) == ["unknown"]
            assert "refused a publish: ACCESS_REFUSED" in await session.ended()
    finally:
        rabbitmq.api("DELETE", "users", user)
