"""What the publisher does when one queue takes no messages."""

import asyncio

import pytest

from dueline.actors.runtime import publisher as publisher_module
from dueline.actors.runtime.handler import Send
from dueline.actors.runtime.publisher import Publisher
from dueline.broker.memory import MemoryTransport
from dueline.broker.transport import Receipt
from tests.broker.helpers import Inbox, connected, eventually, send, to

FULL = {"x-max-length": 1, "x-overflow": "reject-publish"}


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(publisher_module, "_RETRY_SECONDS", 0.05)
    monkeypatch.setattr(publisher_module, "_STUCK_SECONDS", 0.001)


async def with_a_full_queue(name, check):
    async with connected(MemoryTransport(), "in", "free") as session:
        await session.declare_queue(name, FULL)
        await send(session, name, b"filler")
        await send(session, "in", b"first", b"second")
        inbox, publisher = await Inbox.of(session, "in", prefetch=1), Publisher(session)
        publisher.send(Send(to(name, b"a") + to("free", b"b"), await inbox.take(1)), print)
        await check(session, inbox, publisher)


async def in_trouble(publisher):
    async def is_in_trouble():
        return publisher.trouble()

    await eventually(is_in_trouble)
    return publisher.trouble()


def test_a_refused_message_is_sent_again_by_itself_and_keeps_its_place():
    async def check(session, inbox, publisher):
        assert await in_trouble(publisher) == "the queue full takes no messages"
        assert inbox.empty()
        reader = await Inbox.of(session, "full")
        assert await reader.bodies(1) == [b"filler"]
        publisher.send(Send(to("full", b"later")), print)
        assert await reader.bodies(2) == [b"a", b"later"]
        await publisher.flushed()
        assert await inbox.bodies(1) == [b"second"]
        assert (await session.depth("free")).ready == 1
        assert not publisher.failure.done() and publisher.trouble() is None

    asyncio.run(with_a_full_queue("full", check))


@pytest.mark.parametrize(("keeps_order", "order"), [(True, [b"a", b"marker"]), (False, [b"marker", b"a"])])
def test_a_marker_waits_for_a_message_whose_refusal_is_on_its_way(keeps_order, order):
    async def run():
        async with connected(MemoryTransport(), "q") as session:
            publish = session.publish

            async def refuse_once_and_late(messages, seconds):
                session.publish = publish
                await asyncio.sleep(0)
                return [Receipt("rejected", 0)]

            session.publish = refuse_once_and_late
            publisher = Publisher(session)
            publisher.send(Send(to("q", b"a")), print)
            publisher.send(Send(to("q", b"marker"), keeps_order=keeps_order), print)
            assert await (await Inbox.of(session, "q")).bodies(2) == order

    asyncio.run(run())


def test_a_refused_hint_holds_up_nothing():
    async def check(session, inbox, publisher):
        assert await inbox.bodies(1) == [b"second"]
        assert not publisher.failure.done()

    asyncio.run(with_a_full_queue("dueline.monitor.0", check))


def test_what_waits_for_a_queue_is_bounded():
    async def check(session, inbox, publisher):
        publisher.send(Send(to("full", b"x" * 40_000_000)), print)
        assert "too much is waiting" in await publisher.failure
        assert inbox.empty()

    asyncio.run(with_a_full_queue("full", check))
