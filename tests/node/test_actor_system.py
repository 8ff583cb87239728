"""A node's actors with real threads, on the in-process transport."""

import asyncio
import threading

from dueline.actors.metrics import Metrics
from dueline.broker import topology
from dueline.broker.memory import MemoryTransport
from dueline.broker.transport import Outgoing
from dueline.messages.codec import CONTENT_TYPES, encode
from dueline.messages.replies import success
from dueline.node.actor_system import ActorSystem
from dueline.node.settings import Settings
from dueline.store.opening import open_database
from dueline.store.store import Store


async def test_a_slow_query_is_answered_when_it_ends_though_nothing_else_wakes_the_gateway(
    tmp_path, monkeypatch
):
    began, may_end = threading.Event(), threading.Event()

    def answer_slowly(*_):
        began.set()
        may_end.wait()
        return "the answer"

    monkeypatch.setattr("dueline.node.actor_system.answer_as", answer_slowly)
    monkeypatch.setattr("dueline.actors.runtime.ingress.REPLY_SECONDS", 3_600)
    store = Store(open_database(f"sqlite:///{tmp_path}/store.db"), 1)
    session, replies = await MemoryTransport().connect("test"), asyncio.Queue()
    system = ActorSystem(session, store, Settings(), Metrics(), None)
    await system.prepare()
    await system.start()
    await session.declare_queue("replies", {})
    await session.subscribe("replies", replies.put_nowait, 1)
    body = encode({"type": "describe", "schedule": "job"}, "json")
    try:
        async with asyncio.timeout(30):
            await session.publish(
                [Outgoing(topology.COMMANDS, "", body, CONTENT_TYPES["json"], reply_to="replies")], 10
            )
            await asyncio.to_thread(began.wait, 30)
            await system.caught_up()
            may_end.set()
            assert (await replies.get()).body == encode(success("the answer"), "json")
    finally:
        await system.stop()
        await session.close()
        store.close()
