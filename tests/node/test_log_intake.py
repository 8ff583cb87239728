"""A node and its logs, on the in-process transport."""

import asyncio
import contextlib
import json

import pytest

from dueline.broker import topology
from dueline.broker.memory import MemoryTransport
from dueline.node.node import Node
from dueline.node.settings import Settings
from dueline.sdk import AsyncClient, Unavailable
from dueline.sdk.client.relay import Relay
from dueline.store.opening import open_store


def body(run_id, offset, text):
    return json.dumps({"type": "log", "run_id": run_id, "offset": offset, "text": text}).encode()


async def test_a_node_fires_on_while_its_logs_wait_in_a_bounded_queue_for_their_store(tmp_path, monkeypatch):
    monkeypatch.setitem(topology._LOGS, "x-max-length-bytes", 1_000)
    (damaged := tmp_path / "dueline-logs.db").write_text("not a database" * 100)
    transport = MemoryTransport()
    await topology.declare_log_inbox(await transport.connect("test"))
    async with contextlib.AsyncExitStack() as stack:
        store = stack.enter_context(contextlib.closing(open_store(f"sqlite:///{tmp_path}/dueline.db", 1)))
        relay = await stack.enter_async_context(contextlib.aclosing(Relay(transport)))
        run_id = "default/job@2030-01-01T00:00:00Z"
        await relay.send_logs(body(run_id, 0, "x" * 1_000), "json")
        with pytest.raises(Unavailable, match=r"dueline\.logs is full"):
            await relay.send_logs(body(run_id, 1_000, "y"), "json")

        node, failed, stored = Node(transport, store, Settings()), asyncio.Event(), asyncio.Event()
        monkeypatch.setattr(node.log_metrics.failures, "inc", failed.set)
        loop = asyncio.get_running_loop()
        monkeypatch.setattr(
            node.log_metrics.received_bytes, "inc", lambda _: loop.call_soon_threadsafe(stored.set)
        )
        running = asyncio.create_task(node.run())
        stack.push_async_callback(asyncio.wait, [running])
        stack.callback(running.cancel)
        client = await stack.enter_async_context(AsyncClient(transport))
        await failed.wait()
        await client.put_schedule("job", {})
        assert (await client.why(run_id=await client.trigger("job"))).attempt == 1
        assert node.why_not_ready() is None
        diagnosis = await client.doctor()
        [finding] = (each for each in diagnosis.findings if each.code == "logs_unavailable")
        assert (diagnosis.healthy, finding.fault, finding.since <= diagnosis.time) == (False, "system", True)
        assert "file is not a database" in finding.evidence[0]

        damaged.unlink()
        await stored.wait()
        assert (await client.read_log(run_id=run_id)).text == "x" * 1_000
        while "logs_unavailable" in [each.code for each in (await client.doctor()).findings]:
            pass  # the turn that stored it is just ending
