"""Alarms on their way from a real RabbitMQ to HTTP servers on loopback."""

import asyncio
import contextlib
import subprocess
import sys
import threading
import time

import pytest

from dueline.broker import topology
from dueline.broker.amqp.session import AmqpTransport
from dueline.runners.notifier import consumer
from dueline.runners.notifier.consumer import AlarmConsumer
from dueline.runners.notifier.dispatcher import Dispatcher
from dueline.runners.notifier.routing import open_routing
from dueline.runners.notifier.state_file import StateFile
from dueline.sdk import Client
from tests.cli.helpers import finish, started
from tests.rules.paging.helpers import Node
from tests.runners.notifier.webhook import Webhook
from tests.sdk.cuttable_proxy import CuttableProxy
from tests.sdk.helpers import PATIENCE_SECONDS, plain_channel, take
from tests.support import first_release
from tests.support.node import NodeProcess
from tests.support.waiting import until


@pytest.fixture
def hook():
    with Webhook() as hook:
        yield hook


@pytest.fixture
def dead():
    with Webhook() as hook:
        hook.status_for = lambda payload: 503
        yield hook


def notice(message, kind="SLA_ALARM", **fields):
    return {"type": kind, "message": message, "namespace": "default", "schedule": message, **fields}


def announce(scripted, *notices):
    scripted.send(*notices, exchange=topology.NOTICES, queue="sla.alarm.default", encoding="json")


@contextlib.contextmanager
def relaying(broker, *urls, **settings):
    loop = asyncio.new_event_loop()
    task = loop.create_task(
        AlarmConsumer(AmqpTransport(broker), Dispatcher(open_routing(urls)), **settings).run()
    )
    thread = threading.Thread(target=loop.run_until_complete, args=(asyncio.wait([task]),))
    thread.start()
    try:
        yield
    finally:
        loop.call_soon_threadsafe(task.cancel)
        thread.join(PATIENCE_SECONDS)
        loop.close()
    assert task.cancelled()


def left_in_queue(scripted):
    """The messages of the alarms ahead of a marker, which is sent now."""
    announce(scripted, notice("marker"))
    with Webhook() as hook, relaying(scripted.url, hook.url):
        until(lambda: "marker" in hook.messages(1))
    return hook.messages(1)[:-1]


def test_a_real_alarm_reaches_every_target_and_no_secret_reaches_the_log(
    broker_url, tmp_path, hook, monkeypatch
):
    monkeypatch.setenv("DUELINE_LOG_LEVEL", "debug")
    with Webhook() as chat:
        chat.status_for = lambda payload: 200 if chat.refused else 500
        urls = (f"http://me:s3cret@{hook.address}/s3cret?key=s3cret", f"json://{chat.address}/s3cret")
        with started("notify", "--broker", broker_url, *urls) as process:
            with NodeProcess(broker_url, tmp_path), Client(broker_url) as client:
                sla = {"expected_start_time": "+0.5s"}
                client.put_schedule("nightly", {"at": int(time.time()) + 2, "sla": sla})
                until(lambda: all("did not start" in " ".join(each.messages(1)) for each in (hook, chat)))
            process.terminate()
            status, _, log = finish(process)

    assert status == 0
    assert "alarm_not_delivered" in log
    assert "s3cret" not in log
    plain, through_apprise = hook.accepted[-1], chat.accepted[-1]
    assert plain["title"] == through_apprise["title"] == "Deadline missed: nightly did not start in time"
    assert (plain["type"], plain["severity"], through_apprise["type"]) == ("SLA_ALARM", "failure", "failure")
    assert through_apprise["message"].splitlines()[1] == f"Next: {plain['next_command']}"
    path, headers = hook.requests[0]
    assert (path, headers["Authorization"]) == ("/s3cret?key=s3cret", "Basic bWU6czNjcmV0")


def test_titles_and_severities(scripted, hook):
    announce(
        scripted,
        notice("a", "SLA_AT_RISK", namespace="shop", step="load", violation_type="END_TIME_BREACH"),
        notice("b", "SLA_RETRACTED", violation_type="START_TIME_BREACH"),
        {"message": "typed by hand\x1b[2J"},
    )
    with relaying(scripted.url, f"json://{hook.address}"):
        assert hook.messages(3)[2] == "typed by hand\\x1b[2J"
    assert [(payload["type"], payload["title"]) for payload in hook.accepted] == [
        ("warning", 'At risk: step "load" of shop/a may not finish in time'),
        ("success", "All clear: b did start in time"),
        ("info", "Notice from Dueline"),
    ]


def test_a_dead_target_leaves_alarms_queued_and_holds_up_no_other(scripted, hook, dead):
    announce(scripted, *map(notice, "abc"))
    with relaying(scripted.url, dead.url, hook.url):
        until(lambda: len(dead.refused) >= 3)
        assert hook.messages(3) == ["a", "b", "c"]
    assert left_in_queue(scripted) == ["a", "b", "c"]


def test_a_target_that_hangs_holds_up_no_other(scripted, hook):
    released = threading.Event()
    with Webhook() as slow:
        slow.status_for = lambda payload: released.wait(PATIENCE_SECONDS) and 200
        announce(scripted, *map(notice, "abc"))
        with relaying(scripted.url, slow.url, hook.url):
            assert (hook.messages(3), slow.accepted) == (["a", "b", "c"], [])
            released.set()
            assert slow.messages(3) == ["a", "b", "c"]


def test_held_alarms_go_back_to_the_broker_in_time_and_are_not_repeated(scripted, hook, dead, monkeypatch):
    received, receive = [], AlarmConsumer._receive
    monkeypatch.setattr(AlarmConsumer, "_receive", lambda *both: (received.append(both), receive(*both)))
    announce(scripted, notice("a"))
    with relaying(scripted.url, dead.url, hook.url, hold_seconds=0.1):
        until(lambda: len(received) >= 4)
        dead.status_for = lambda payload: 200
        assert dead.messages(1) == ["a"]
    assert hook.messages(1) == ["a"]


def test_an_outage_loses_and_repeats_nothing_and_what_all_have_is_acknowledged(scripted, hook, dead):
    with CuttableProxy(scripted.url) as proxy, relaying(proxy.url, hook.url, dead.url):
        announce(scripted, notice("a"))
        hook.messages(1)
        proxy.cut()
        announce(scripted, notice("b"))
        until(lambda: proxy.turned_away)
        dead.status_for = lambda payload: 503 if payload["message"] == "c" else 200
        proxy.mend()
        assert hook.messages(2) == dead.messages(2) == ["a", "b"]
        # Once both have moved on to this one, they are done with the others.
        announce(scripted, notice("c"))
        until(lambda: len(hook.accepted) == 3 and dead.refused[-1:] == hook.accepted[-1:])
    assert left_in_queue(scripted) == ["c"]


def test_an_alarm_that_a_target_refuses_holds_up_only_its_own_all_clear(scripted, hook):
    hook.status_for = lambda payload: 400 if payload["message"] == "a" else 200
    announce(scripted, notice("a"), notice("a is fine", "SLA_RETRACTED", schedule="a"), notice("b"))
    with relaying(scripted.url, hook.url):
        assert hook.messages(1) == ["b"]
        hook.status_for = lambda payload: 200
        assert hook.messages(3) == ["b", "a", "a is fine"]


def test_an_unreadable_message_goes_to_the_dead_letters(scripted, hook):
    announce(scripted, b"{not json", [1], notice("a"))
    with relaying(scripted.url, hook.url), plain_channel(scripted.url) as channel:
        assert hook.messages(1) == ["a"]
        (_, first), (properties, second) = (take(channel, topology.DEAD_QUEUE) for _ in range(2))
    assert (first, second) == (b"{not json", b"[1]")
    assert "message" in properties.headers[topology.ERROR_HEADER]


def announce_runs(scripted, *notices):
    scripted.send(*notices, exchange=topology.NOTICES, queue="run.failed.default", encoding="json")


def actions(hook, count):
    hook.messages(count)
    return [(payload["action"], payload["incident_key"]) for payload in hook.accepted]


@pytest.mark.parametrize("damage", [None, b"", b'{"paging": 1}'])
def test_an_incident_is_closed_after_a_restart_with_its_state_or_without(scripted, hook, tmp_path, damage):
    node, state = Node(), StateFile(tmp_path, "one")
    first, repeat, recovery = node.notice(), node.notice(), node.notice("RUN_RECOVERED")
    announce_runs(scripted, first)
    with relaying(scripted.url, hook.url, state_file=state):
        until(lambda: hook.accepted and state.load().paging.targets and not state.load().pending)
    if damage is None:
        announce_runs(scripted, first, repeat)
    else:
        next(tmp_path.glob("*.json")).write_bytes(damage)
    announce_runs(scripted, recovery)
    with relaying(scripted.url, hook.url, state_file=state):
        assert actions(hook, 2) == [("open", "default/job#runs"), ("close", "default/job#runs")]


def test_a_disk_that_hangs_delays_no_page(scripted, hook, tmp_path, monkeypatch):
    node, writing, released = Node(), threading.Event(), threading.Event()
    monkeypatch.setattr(StateFile, "_write", lambda *_: writing.set() or released.wait(10 * PATIENCE_SECONDS))
    with relaying(scripted.url, hook.url, state_file=StateFile(tmp_path, "one")):
        try:
            announce_runs(scripted, node.notice())
            until(writing.is_set)
            announce_runs(scripted, node.notice("RUN_RECOVERED"))
            assert [action for action, _ in actions(hook, 2)] == ["open", "close"]
        finally:
            released.set()


def test_a_burst_past_the_prefetch_is_a_summary_although_another_target_is_dead(
    scripted, hook, dead, tmp_path, monkeypatch
):
    monkeypatch.setattr(consumer, "_MAX_HELD", 5)
    monkeypatch.setattr(consumer, "_PREFETCH", 10)
    monkeypatch.setattr("dueline.rules.paging.summaries.GATHER_SECONDS", 0.05)
    node, names = Node(), [f"job{number}" for number in range(40)]
    announce_runs(scripted, *(node.notice(schedule=name) for name in names), {"message": "the end"})
    with relaying(scripted.url, hook.url, dead.url, state_file=StateFile(tmp_path, "one")):
        until(lambda: {"the end", "SUMMARY"} <= {each.get("type", each["message"]) for each in hook.accepted})
    assert sum(each.get("type") == "RUN_FAILED" for each in hook.accepted) == 5


def test_the_first_release_s_notify_passes_on_a_resolution_as_what_it_is(scripted, hook):
    text = "Resolved: job did finish, though late."
    announce(scripted, Node().notice("SLA_RESOLVED", message=text, labels={}, resolution="late"))
    command = [sys.executable, "-m", "dueline.cli", "notify", hook.url, "--broker", scripted.url]
    with subprocess.Popen(command, env=first_release.environment()) as process:
        try:
            assert (hook.messages(1), hook.accepted[0]["severity"]) == ([text], "info")
        finally:
            process.terminate()
