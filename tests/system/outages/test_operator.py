"""An operator purges or deletes what Dueline has declared."""

import pytest
from pika.exceptions import ChannelClosedByBroker

from tests.support.plain_client import EVENTS, PlainClient
from tests.support.waiting import until
from tests.system.outages.helpers import SHARES_THE_SITE, await_no_shards, frozen

pytestmark = SHARES_THE_SITE

CONSUMED = [
    f"dueline.{name}" for name in ("gateway", "callback", "executor", "generator.0", "invoker.0", "monitor.0")
]
UNCONSUMED = [f"dueline.{name}" for name in ("dead", "replies", "alerts", "recent", "owner")]
WORK_QUEUE = "dueline.work.default"


@pytest.fixture
def operator(site):
    with PlainClient(site.broker.url) as client:
        yield client


def exists(operator, declare):
    try:
        with operator.connection.channel() as channel:
            declare(channel)
    except ChannelClosedByBroker:
        return False
    return True


def reasons(node):
    return [entry["error"] for entry in node.logged("broker_unavailable")]


def test_every_queue_is_purged(site, operator):
    # A purge spares what a consumer holds, so it bites only once the node has let go.
    with frozen(site.postgres):
        await_no_shards(site.node)
        # The generator may have hung before it sent anything, so this leaves a message there for certain.
        operator.send({"type": "anything"}, exchange="", routing_key="dueline.invoker.0")
        until(lambda: operator.channel.queue_declare("dueline.invoker.0", passive=True).method.message_count)
        for queue in (*CONSUMED, "dueline.invoker.1", *UNCONSUMED, WORK_QUEUE):
            operator.channel.queue_purge(queue)
    site.assert_recovers()


def test_each_queue_that_the_node_consumes_is_deleted(site, operator):
    named = []
    for queue in CONSUMED:
        site.node.await_ready()
        seen = len(reasons(site.node))
        operator.channel.queue_delete(queue)
        why = until(lambda: reasons(site.node)[seen:], what=f"word of {queue}")[0]  # noqa: B023
        # RabbitMQ 3.10 may crash a channel that is using the queue, and then gives no other reason.
        assert queue in why or "INTERNAL_ERROR" in why
        named.append(queue in why)
        site.node.await_ready()
        assert operator.channel.queue_declare(queue, passive=True).method.consumer_count == 1
    assert any(named)
    site.assert_recovers()


def test_the_other_queues_and_the_commands_exchange_are_deleted(site, operator):
    for queue in (*UNCONSUMED, WORK_QUEUE):
        operator.channel.queue_delete(queue)
    operator.channel.exchange_delete("dueline.commands")

    for queue in (*UNCONSUMED, WORK_QUEUE):
        until(lambda: exists(operator, lambda c: c.queue_declare(queue, passive=True)), what=queue)  # noqa: B023
    site.assert_recovers()


def test_the_exchanges_of_starts_and_events_are_deleted(site, operator):
    seen = len(reasons(site.node))
    for exchange in ("dueline.starts", EVENTS):
        operator.channel.exchange_delete(exchange)

    site.assert_recovers()
    assert all("dueline.starts" in why for why in reasons(site.node)[seen : seen + 1])
