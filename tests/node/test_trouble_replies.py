"""A client that times out hears why from a node that is not ready."""

from contextlib import ExitStack

import pytest
from pika.exceptions import NackError, UnroutableError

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

    def is_returned():
        try:
            channel.basic_publish(topology.COMMANDS, "", b"{}", mandatory=True)
        except UnroutableError:
            return True
        except NackError:
            return False  # it met a queue that was just being deleted

    with dead_port() as port, PlainClient(broker_url) as plain, ExitStack() as stack:
        store = f"postgresql://dueline:s3cret@127.0.0.1:{port}/dueline"
        stack.enter_context(
            started("serve", "--broker", broker_url, "--store", store, "--http", "127.0.0.1:0")
        )
        with ScriptedNode(broker_url) as other:
            other.answer = lambda command: None
            until(lambda: "is running, but not ready: store: PostgreSQL" in time_out())
            plain.send({"type": "pause", "schedule": "s"}, reply_to=topology.REPLIES_QUEUE)
            assert "s3cret" not in time_out()
            assert plain.channel.queue_declare(topology.REPLIES_QUEUE, passive=True).method.message_count == 0

            other.answer = lambda command: success({"run_id": "r"})
            with Client(broker_url) as client:
                assert client.trigger("s") == "r"

        channel = plain.channel.connection.channel()
        channel.confirm_delivery()
        channel.queue_delete(topology.GATEWAY_QUEUE)
        until(is_returned)
