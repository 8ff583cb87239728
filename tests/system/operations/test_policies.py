"""Policies beat a quorum queue's arguments. These are the ones that managed brokers and operators set."""

import asyncio
import json
import time

import pytest
from msgspec.structs import replace

from dueline.broker import dead_letters, topology
from dueline.broker.amqp.session import AmqpSession, AmqpTransport
from dueline.broker.policy_repair import Rescuer, trim_full_queues
from dueline.node.broker_watch import BrokerWatch
from dueline.runners.notifier.consumer import AlarmConsumer
from dueline.runners.notifier.state_file import StateFile
from tests.runners.notifier.test_notify import notice, relaying
from tests.runners.notifier.webhook import Webhook
from tests.sdk.helpers import DUELINE, running
from tests.support.command_line import dueline
from tests.support.node import NodeProcess
from tests.support.rabbitmq import virtual_host_of
from tests.support.waiting import until
from tests.system.operations.test_dead_letters import DEAD, Operator, operator  # noqa: F401

LOW_LIMIT = {"delivery-limit": 3}
REJECTING = {"overflow": "reject-publish"}
WORK = topology.work_queue("jobs")


@pytest.fixture
def under(request, rabbitmq, broker_url):
    """Sets a policy on every queue, then declares Dueline's. Gives an operator."""

    def declare(definition):
        body = {"pattern": ".*", "apply-to": "queues", "definition": definition}
        rabbitmq.api("PUT", "policies", virtual_host_of(broker_url), "managed", body=body)
        return request.getfixturevalue("operator")

    return declare


def in_session(url, work):
    async def run():
        session = await AmqpTransport(url).connect("test")
        try:
            return await work(session)
        finally:
            await session.close()

    return asyncio.run(run())


def depth(client, queue):
    return client.channel.queue_declare(queue, passive=True).method.message_count


def fill(client, queue, count):
    """Without waiting for confirms, so that a queue takes more than its length before it refuses."""
    with client.connection.channel() as channel:
        for number in range(count):
            channel.basic_publish("", queue, str(number))


def give_back(client, queue):
    """As four consumers do that stop, hand over or are full."""
    for _ in range(4):
        with client.connection.channel() as channel:
            until(lambda: channel.basic_get(queue)[0])


def test_listing_any_number_of_times_deletes_no_letter(under, monkeypatch):
    monkeypatch.setattr(dead_letters, "_PAGE_LETTERS", 3)
    client = under(LOW_LIMIT)
    client.send({"type": "start"}, "json", topology.STARTS, "jobs", type="start", headers={"run_id": "a"})
    client.channel.basic_reject(client.channel.basic_get(WORK)[0].delivery_tag, requeue=False)
    client.await_depth(1)
    for number in range(7):
        client.bury(number, origin=None if number == 3 else topology.COMMANDS)
    letters = client.listed(8)

    for _ in range(5):
        assert client.listed(8, "--limit", 1) == letters[:1]
        assert client.result("replay", letters[4]["id"])["replayed"] == 0
        assert client.dead("purge", input="n\n").exit_code == 1
    assert client.listed(8) == letters

    assert client.result("replay", letters[0]["id"])["replayed"] == 1
    start = client.listen(WORK).take_message().properties
    assert (start.type, start.headers["run_id"]) == ("start", "a")


def test_listing_a_full_queue_deletes_no_letter(under, monkeypatch):
    monkeypatch.setattr(dead_letters, "_PAGE_LETTERS", 2)
    client = under(LOW_LIMIT | REJECTING | {"max-length": 20})
    for number in range(21):
        client.bury(number)
    for _ in range(6):
        assert sorted(item["body"] for item in client.listed(21)) == list(range(21))


def test_an_account_that_could_not_put_letters_back_touches_none(under, url_with_only):
    client = under(LOW_LIMIT)
    client.bury("kept")
    reader = url_with_only(configure="^$", write="^$", read=".*")
    for _ in range(5):
        done = dueline("dead", "list", "--broker", reader)
        assert done.exit_code == 1 and "amq.default" in done.stderr
    assert [item["body"] for item in client.listed(1)] == ["kept"]
    assert "Purged 1" in dueline("dead", "purge", "--yes", "--broker", reader).stdout


def test_notify_delivers_what_the_broker_dropped_even_after_a_restart(under, tmp_path, monkeypatch):
    client = under(LOW_LIMIT)
    subscribed, subscribe = [], AlarmConsumer._subscribe_to_alerts
    monkeypatch.setattr(
        AlarmConsumer, "_subscribe_to_alerts", lambda *both: subscribed.append(1) or subscribe(*both)
    )
    for name in "ab":
        client.send(notice(name), "json", topology.NOTICES, "sla.alarm.default")

    with Webhook() as hook:
        hook.status_for = lambda payload: 503
        with relaying(client.url, hook.url, state_file=StateFile(tmp_path, "one"), hold_seconds=0.1):
            until(lambda: hook.refused and len(subscribed) > 6)
        assert depth(client, topology.ALERTS_QUEUE) == 0
        assert StateFile(tmp_path, "another").load().pending == []

        hook.status_for = lambda payload: 200
        with relaying(client.url, hook.url, state_file=StateFile(tmp_path, "one")):
            assert hook.messages(2) == ["a", "b"]
            until(lambda: not StateFile(tmp_path, "one").load().pending)


def test_a_killed_notify_loses_no_alarm(under, tmp_path):
    client = under({"delivery-limit": 0})
    client.send(notice("a"), "json", topology.NOTICES, "sla.alarm.default")
    with Webhook() as hook:
        hook.status_for = lambda payload: 503
        command = (*DUELINE, "notify", hook.url, "--broker", client.url)
        with running(*command, XDG_STATE_HOME=str(tmp_path)) as process:
            until(lambda: hook.refused)
            process.kill()
            process.wait()
        hook.status_for = lambda payload: 200
        with running(*command, XDG_STATE_HOME=str(tmp_path)):
            assert hook.messages(1) == ["a"]


def test_notify_without_a_place_for_files_still_delivers_what_the_broker_dropped(under, tmp_path):
    client = under({"delivery-limit": 0})
    (tmp_path / "file").touch()
    client.send(notice("a"), "json", topology.NOTICES, "sla.alarm.default")
    with Webhook() as hook:
        hook.status_for = lambda payload: 200 if len(hook.refused) >= 3 else 503
        with relaying(client.url, hook.url, state_file=StateFile(tmp_path / "file", "one"), hold_seconds=0.1):
            assert hook.messages(1) == ["a"]


def test_what_a_low_limit_killed_goes_back_and_nothing_else_does(under):
    client = under(LOW_LIMIT)
    client.bury("refused by a node")
    for queue in (WORK, "dueline.invoker.0", topology.CALLBACK_QUEUE):
        client.send(queue, "json", "", queue, reply_to="mine")
        give_back(client, queue)
    client.send("poison", "json", "", WORK, headers={"x-dueline-deliveries": 998})
    give_back(client, WORK)
    assert len(client.listed(5)) == 5

    assert in_session(client.url, lambda session: Rescuer(session, int).rescue()) == 3
    assert sorted(item["body"] for item in client.listed(2)) == ["poison", "refused by a node"]
    for queue in (WORK, "dueline.invoker.0", topology.CALLBACK_QUEUE):
        message = client.listen(queue).take_message()
        assert (message.body, message.properties.reply_to) == (queue, "mine")
        assert message.properties.headers["x-dueline-deliveries"] == 4


def test_an_old_letter_is_left_to_the_operator(under, monkeypatch):
    client = under(LOW_LIMIT)
    client.send("old", "json", "", WORK)
    give_back(client, WORK)
    client.await_depth(1)
    tomorrow = time.time() + 86_400
    monkeypatch.setattr(time, "time", lambda: tomorrow)
    assert in_session(client.url, lambda session: Rescuer(session, int).rescue()) == 0


@pytest.mark.parametrize(("definition", "oldest"), [(REJECTING, 221), (LOW_LIMIT, 1)])
def test_only_a_queue_that_refuses_is_trimmed(under, definition, oldest):
    client = under(definition)
    fill(client, topology.RECENT_QUEUE, 1_001)
    until(lambda: depth(client, topology.RECENT_QUEUE) == 1_000 + (definition is REJECTING))
    in_session(client.url, trim_full_queues)
    kept = client.listen(topology.RECENT_QUEUE)
    assert kept.take_message().body == oldest


def test_the_probe_reaches_a_queue(broker_url, monkeypatch):
    outcomes, publish = [], AmqpSession.publish

    async def returning_the_unroutable(session, messages, seconds):
        receipts = await publish(session, [replace(each, mandatory=True) for each in messages], seconds)
        outcomes.extend(receipt.outcome for receipt in receipts)
        return receipts

    monkeypatch.setattr(AmqpSession, "publish", returning_the_unroutable)
    in_session(broker_url, lambda session: BrokerWatch(session, "store").probe())
    assert outcomes == ["confirmed"]


def test_a_node_keeps_its_promises_under_both_policies(under, tmp_path):
    client = under(LOW_LIMIT | REJECTING)
    fill(client, topology.RECENT_QUEUE, 1_001)
    for queue, arguments in (("roomy", {}), ("full", {"x-max-length": 0})):
        client.channel.queue_declare(queue, durable=True, arguments=arguments)
        client.channel.queue_bind(queue, topology.NOTICES, "sla.alarm.#")
    # Four nodes have died holding this command.
    client.send({"type": "put_schedule", "schedule": "job", "definition": {"queue": "jobs"}})
    give_back(client, topology.GATEWAY_QUEUE)

    with NodeProcess(client.url, tmp_path, "--shards", "1") as node:
        client.put("watched", every="1s", protocol="watch", sla={"expected_end_time": "+1s"})
        for queue in ("roomy", topology.ALERTS_QUEUE):
            inbox = client.listen(queue)
            alarms = [json.dumps(inbox.take(type="SLA_ALARM")) for _ in range(4)]
            assert len(set(alarms)) == 4
        client.until(lambda: client.request({"type": "describe", "schedule": "job"}).body["ok"])
        assert depth(client, topology.RECENT_QUEUE) < 1_000
        assert node.faults() == node.logged("broker_unavailable") == []
