"""A test plays the node's part on a real RabbitMQ, to be silent or to repeat itself when it chooses."""

import itertools
from datetime import UTC, datetime

from dueline.broker import topology
from dueline.broker.amqp.session import AmqpTransport
from dueline.broker.transport import Outgoing
from dueline.messages import codec
from dueline.messages.names import format_run_id
from dueline.messages.replies import success
from dueline.sdk.loops import LoopThread
from tests.support.waiting import until

_SECONDS = itertools.count(1_900_000_000)


def proceed(verdict=True):
    return success({"proceed": verdict})


def new_start(task="job", **fields):
    second = next(_SECONDS)
    times = dict.fromkeys(
        ("nominal_time", "actual_time", "desired_time"), datetime.fromtimestamp(second, UTC)
    )
    names = {"namespace": "default", "schedule": "s", "task": task}
    return {"type": "start", "run_id": format_run_id("default/s", second), **names, **times, **fields}


class ScriptedNode:
    """`answer` gives the reply to a command or an event, or None to leave its whole message unanswered."""

    def __init__(self, url):
        self.url = url
        self.received = []
        self.unawaited = []  # those of them that asked for no reply
        self.messages = []
        self.answer = lambda item: proceed()
        self._thread = LoopThread("scripted-node")

    def __enter__(self):
        self._session = self._wait(AmqpTransport(self.url).connect("scripted node"))
        self._wait(topology.declare_topology(self._session, shard_count=0))
        self.declare_queue("default")
        for queue in (topology.GATEWAY_QUEUE, topology.CALLBACK_QUEUE):
            self._wait(self._session.subscribe(queue, self._receive, 100))
        return self

    def __exit__(self, *_):
        self._wait(self._session.close())
        self._thread.close()

    def declare_queue(self, queue):
        self._wait(topology.declare_work_queue(self._session, queue))

    def take_logs(self):
        """Without this, it is like a node of the first release, which has no exchange for logs."""
        self._wait(topology.declare_log_inbox(self._session))
        self._wait(self._session.subscribe(topology.LOGS_QUEUE, self._receive, 100))

    def depth(self, queue="default"):
        return self._wait(self._session.depth(topology.work_queue(queue)))

    def start(self, task="job", queue="default", encoding="msgpack", **fields):
        """Returns the run's id."""
        start = new_start(task, **fields)
        self.send(start, queue=queue, encoding=encoding)
        return start["run_id"]

    def control(self, kind, run_id, try_number=1):
        self.send({"type": kind, "run_id": run_id, "try_number": try_number}, exchange=topology.CONTROL)

    def send(self, *bodies, exchange=topology.STARTS, queue="default", encoding="msgpack"):
        bodies = [body if isinstance(body, bytes) else codec.encode(body, encoding) for body in bodies]
        messages = [Outgoing(exchange, queue, body, codec.CONTENT_TYPES[encoding]) for body in bodies]
        assert {receipt.outcome for receipt in self._wait(self._session.publish(messages, 30))} == {
            "confirmed"
        }

    def seen(self, kind, run_id=None):
        return [
            item
            for item in list(self.received)
            if item["type"] == kind and run_id in (None, item.get("run_id"))
        ]

    def wait_for(self, kind, run_id=None, count=1):
        until(lambda: len(self.seen(kind, run_id)) >= count, what=f"{count} of {kind}")
        return self.seen(kind, run_id)

    def completion(self, run_id):
        return self.wait_for("completed", run_id)[0]

    def _wait(self, coroutine):
        return self._thread.submit(coroutine).result()

    def _receive(self, delivery):
        decoded = codec.decode(delivery.body, "msgpack")
        items = decoded if isinstance(decoded, list) else [decoded]
        replies = [self.answer(item) for item in items] if delivery.reply_to else [None]
        self.messages.append((len(delivery.body), items))
        self.received += items
        self.unawaited += () if delivery.reply_to else items
        delivery.subscription.ack([delivery.tag])
        if None not in replies:
            body = codec.encode(replies if items is decoded else replies[0], "msgpack")
            reply = Outgoing(
                topology.DIRECT,
                delivery.reply_to,
                body,
                delivery.content_type,
                correlation_id=delivery.correlation_id,
            )
            self._thread.submit(self._session.publish([reply], 30))
