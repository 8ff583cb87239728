"""A node is listed as live for as long as it may hold messages from the shared queues."""

import asyncio
import contextlib

from dueline.broker import topology
from dueline.broker.memory import MemorySession, MemoryTransport
from dueline.node.node import Node
from dueline.node.settings import Settings

SHARED = {topology.GATEWAY_QUEUE, topology.CALLBACK_QUEUE, topology.CELERY_QUEUE}


def test_a_node_is_listed_before_it_subscribes_and_until_its_session_has_closed(store, monkeypatch):
    listed, owners_at_close, sharing = {}, [], []
    subscribe, close = MemorySession.subscribe, MemorySession.close

    async def noting_subscribe(session, queue, *rest, **options):
        listed[queue] = store.leases.live_nodes()
        sharing.extend([session] * (queue in SHARED))
        return await subscribe(session, queue, *rest, **options)

    async def noting_close(session):
        await close(session)
        if session in sharing:  # logs have a session of their own
            listed["closed"] = store.leases.live_nodes()
            owners_at_close.extend(row.owner for row in store.leases.shards())

    monkeypatch.setattr(MemorySession, "subscribe", noting_subscribe)
    monkeypatch.setattr(MemorySession, "close", noting_close)

    async def start_and_stop():
        node = Node(MemoryTransport(), store, Settings(name="node"))
        task = asyncio.create_task(node.run())
        await node.ready.wait()
        task.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await task

    asyncio.run(start_and_stop())
    assert [listed[moment] for moment in (*SHARED, "closed")] == [["node"]] * 4
    assert (set(owners_at_close), store.leases.live_nodes()) == ({None}, [])
