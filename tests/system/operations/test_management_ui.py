"""The examples of docs/operating.md, through the HTTP API that the management UI's forms call."""

import json
import re
from pathlib import Path

from tests.support.node import NodeProcess
from tests.support.plain_client import PlainClient
from tests.support.rabbitmq import virtual_host_of
from tests.support.waiting import until

PAGE = (Path(__file__).parents[3] / "docs/operating.md").read_text()
_, PUBLISHING, READING, FINISHING = PAGE.partition("## RabbitMQ's management UI")[2].split("\n### ")


def example_in(section):
    """The exchange and the payload."""
    return re.search(r"`(dueline\.\w+)`", section)[1], re.search(r"```json\n(.*?)```", section, re.DOTALL)[1]


def test_the_pages_examples(rabbitmq, broker_url, tmp_path):
    host = virtual_host_of(broker_url)

    def publish(exchange, payload, **properties):
        form = {"routing_key": "", "properties": properties, "payload": payload, "payload_encoding": "string"}
        assert rabbitmq.api("POST", "exchanges", host, exchange, "publish", body=form) == {"routed": True}

    def peek(queue):
        form = {"count": 10, "ackmode": "ack_requeue_true", "encoding": "auto"}
        return rabbitmq.api("POST", "queues", host, queue, "get", body=form)

    with NodeProcess(broker_url, tmp_path), PlainClient(broker_url) as client:
        properties = dict(re.findall(r"^\| `(\w+)` \| `(.+)` \|$", PUBLISHING, re.MULTILINE))
        publish(*example_in(PUBLISHING), **properties)
        [reply] = until(lambda: peek(properties["reply_to"]))
        assert reply["properties"]["correlation_id"] == properties["correlation_id"]
        put, triggered = json.loads(reply["payload"])
        assert (put["ok"], triggered["ok"]) == (True, True)
        run_id = triggered["result"]["run_id"]

        for _ in ("a look", "leaves it there"):
            [message] = until(lambda: peek("dueline.work.trial"))
        start = json.loads(message["payload"])
        assert (start["run_id"], start["input"]) == (run_id, {"name": "world"})
        assert {"schedule": "hello", "run_id": run_id}.items() <= message["properties"]["headers"].items()

        exchange, payload = example_in(FINISHING)
        publish(exchange, payload.replace("RUN_ID", run_id))
        [notice] = until(lambda: peek("dueline.recent"))
        assert {"type": "RUN_FAILED", "run_id": run_id}.items() <= json.loads(notice["payload"]).items()
        assert client.claim(start, "late") is False

        publish("dueline.commands", '{"type": "trigger", "schedule": "helo"}')
        [dead] = until(lambda: peek("dueline.dead"))
        assert '"helo"' in dead["properties"]["headers"]["x-dueline-error"]

        listed = re.findall(r"^\| `(dueline\.[\w.]+)` \|", READING, re.MULTILINE)
        assert [rabbitmq.api("GET", "queues", host, queue)["name"] for queue in listed] == listed != []
