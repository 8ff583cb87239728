"""Batches for an actor of the same node."""

import asyncio

import pytest

from dueline.actors.runtime import shortcuts
from dueline.actors.runtime.handler import Send
from dueline.actors.runtime.publisher import Publisher
from dueline.broker import topology
from dueline.broker.memory import MemoryTransport
from dueline.broker.transport import acknowledge
from tests.broker.helpers import Inbox, connected, send, to

SHARD = topology.shard_queue("invoker", 0)


def with_shortcut(queue, check):
    async def run():
        async with connected(MemoryTransport(), "in", queue) as session:
            await send(session, "in", b"first", b"second")
            inbox, publisher, received = await Inbox.of(session, "in", prefetch=1), Publisher(session), []
            publisher.shortcuts[queue] = shortcuts.Shortcut(received.append, 2)
            await check(session, inbox, publisher, received)

    asyncio.run(run())


def test_the_source_and_a_marker_wait_until_the_actor_has_acknowledged(monkeypatch):
    monkeypatch.setattr(shortcuts, "_PATIENCE_SECONDS", 3_600)

    async def check(session, inbox, publisher, received):
        publisher.send(Send(to(SHARD, b"event"), await inbox.take(1), is_urgent=True), print)
        publisher.send(Send(to(SHARD, b"marker"), keeps_order=True), print)
        for _ in range(50):
            await asyncio.sleep(0)
        assert inbox.empty() and (await session.depth(SHARD)).ready == 0
        assert [delivery.body for delivery in received] == [b"event"]
        acknowledge(received)
        assert await inbox.bodies(1) == [b"second"]
        assert await (await Inbox.of(session, SHARD)).bodies(1) == [b"marker"]

    with_shortcut(SHARD, check)


@pytest.mark.parametrize("is_shard_lost", [False, True])
def test_what_the_actor_leaves_unacknowledged_goes_through_the_broker(monkeypatch, is_shard_lost):
    monkeypatch.setattr(shortcuts, "_PATIENCE_SECONDS", 3_600 if is_shard_lost else 0.001)

    async def check(session, inbox, publisher, received):
        publisher.send(Send(to(SHARD, b"event"), await inbox.take(1), is_urgent=True), print)
        if is_shard_lost:
            publisher.shortcuts[SHARD].give_up()
        assert await inbox.bodies(1) == [b"second"]
        publisher.send(Send(to(SHARD, b"later"), is_urgent=True), print)
        assert await (await Inbox.of(session, SHARD)).bodies(2) == [b"event", b"later"]
        assert len(received) == 1

    with_shortcut(SHARD, check)


def test_orders_go_through_the_broker_while_the_own_executor_is_busy():
    async def check(session, inbox, publisher, received):
        for body in (b"a", b"b", b"c"):
            publisher.send(Send(to(topology.EXECUTOR_QUEUE, body)), print)
        assert [delivery.body for delivery in received] == [b"a", b"b"]
        assert await (await Inbox.of(session, topology.EXECUTOR_QUEUE)).bodies(1) == [b"c"]

    with_shortcut(topology.EXECUTOR_QUEUE, check)
