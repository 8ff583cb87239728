"""A client that times out hears why from a node that is not ready."""

import pytest

from dueline.broker import topology
from dueline.messages.replies import success
from dueline.sdk import Client, Unavailable
from tests.cli.helpers import started
from tests.sdk.scripted_node import ScriptedNode
from tests.support.plain_client import PlainClient
from tests.support.ports import dead_port
from tests.support.waiting import until


def test_a_node_that_waits_for_its_store_tells_those_who_ask_and_takes_no_command(broker_url):
    def time_out():
        with Client(broker_url, timeout_seconds=0.5) as client, pytest.raises(Unavailable) as raised:
            client.pause("s")
        return str(raised.value)

    with ScriptedNode(broker_url) as other, dead_port(hangs=False) as port, PlainClient(broker_url) as plain:
        other.answer = lambda command: None
        store = f"postgresql://dueline:s3cret@127.0.0.1:{port}/dueline"
        with started("serve", "--broker", broker_url, "--store", store, "--http", "127.0.0.1:0"):
            until(lambda: "is running, but not ready: store: PostgreSQL" in time_out())
            plain.send({"type": "pause", "schedule": "s"}, reply_to=topology.REPLIES_QUEUE)
            assert "s3cret" not in time_out()
            assert plain.channel.queue_declare(topology.REPLIES_QUEUE, passive=True).method.message_count == 0

            other.answer = lambda command: success({"run_id": "r"})
            with Client(broker_url) as client:
                assert client.trigger("s") == "r"
