"""What a client does when replies do not come, with the test playing the node."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from dueline.messages.limits import MAX_BODY_BYTES
from dueline.messages.replies import failure, success
from dueline.sdk import BrokerError, Client, Conflict, DuelineError, Invalid, TooLarge, Unavailable
from tests.sdk.cuttable_proxy import CuttableProxy
from tests.sdk.scripted_node import ScriptedNode
from tests.support.waiting import until


@pytest.fixture
def client(scripted):
    with Client(scripted.url) as client:
        yield client


def answering(*replies):
    remaining = iter(replies)
    return lambda command: next(remaining)


def test_silence_and_unavailable_are_retried_under_one_request_id(scripted, client, monkeypatch):
    monkeypatch.setattr("dueline.sdk.client.retries._FIRST_PATIENCE_SECONDS", 0.2)
    early = iter([None, failure("unavailable", "no owner")])
    scripted.answer = lambda command: next(early, success({"run_id": "r"}))

    assert client.trigger("s") == "r"
    repeats = scripted.seen("trigger")
    client.trigger("s")

    assert len(repeats) >= 3
    assert len({command["request_id"] for command in repeats}) == 1
    assert scripted.seen("trigger")[-1]["request_id"] != repeats[0]["request_id"]


def test_a_command_is_repeated_after_an_outage(scripted):
    scripted.answer = answering(None, success({"run_id": "r"}))
    with CuttableProxy(scripted.url) as proxy, Client(proxy.url) as client, ThreadPoolExecutor() as threads:
        triggered = threads.submit(client.trigger, "s")
        scripted.wait_for("trigger")
        proxy.cut()
        until(lambda: proxy.turned_away)
        proxy.mend()

        assert triggered.result() == "r"
    first, second = scripted.seen("trigger")
    assert first == second


def test_a_time_out_gives_the_request_id_to_repeat_it_with(scripted):
    scripted.answer = lambda command: None
    with Client(scripted.url, timeout_seconds=2) as client, pytest.raises(Unavailable) as raised:
        client.pause("s")

    assert str(raised.value) == "no answer in 2 s: is a Dueline node running?"
    assert raised.value.request_id == scripted.wait_for("pause")[0]["request_id"]


def test_a_client_waits_for_a_node_to_set_up_the_virtual_host(broker_url, caplog):
    with Client(broker_url) as client, ThreadPoolExecutor() as threads:
        paused = threads.submit(client.pause, "s")
        until(lambda: "no Dueline node has set up" in caplog.text)
        with ScriptedNode(broker_url):
            paused.result()

    assert caplog.text.count("no Dueline node has set up") == 1


def test_the_brokers_refusal_is_raised_rather_than_retried(broker_url):
    with Client(broker_url + "-missing") as client, pytest.raises(BrokerError, match="-missing"):
        client.pause("s")


def test_of_a_list_only_what_was_unavailable_is_sent_again(scripted, client):
    token = success({"conflict_token": 1})
    scripted.answer = answering(token, failure("unavailable", "?"), failure("conflict", "changed"), token)

    results = client.put_schedules({"a": {}, "unsendable": {"input": {1}}, "b": {}, "c": {}})

    assert [command["schedule"] for command in scripted.received] == ["a", "b", "c", "b"]
    assert (results["a"], results["b"]) == (1, 1)
    assert (type(results["unsendable"]), type(results["c"])) == (Invalid, Conflict)


def test_many_schedules_go_in_lists_within_the_limits(scripted, client):
    scripted.answer = lambda command: success({"conflict_token": int(command["schedule"])})
    definitions = {str(n): {"input": "x" * (250_000 if n < 20 else 1)} for n in range(5_100)}

    assert client.put_schedules(definitions) == {str(n): n for n in range(5_100)}
    assert len(scripted.messages) < 20
    assert all(size <= MAX_BODY_BYTES and len(items) <= 5_000 for size, items in scripted.messages)


def test_mistakes_are_raised_without_sending_anything(scripted, client):
    with pytest.raises(TooLarge, match="input: 300,005 bytes is over the limit"):
        client.trigger("s", input="x" * 300_000)
    with pytest.raises(Invalid, match="input: holds a set"):
        client.put_schedule("s", {"input": {1}})
    with pytest.raises(TypeError, match="'stat'"):
        client.list_runs(stat="failed")
    with pytest.raises(TypeError, match="'name_space'"):
        client.delete_schedule("s", name_space="other")

    assert scripted.received == []


def test_a_code_of_a_later_release_is_still_an_error(scripted, client):
    scripted.answer = lambda command: failure("forbidden", "not yours")

    with pytest.raises(DuelineError, match="not yours"):
        client.pause("s")


FORKING = """
import gc, os, sys
from dueline.sdk import Client

client = Client(sys.argv[1])
client.pause("before")
if os.fork() == 0:
    client.pause("child")
    gc.collect()
    client.close()
    os._exit(0)
os.wait()
client.pause("after")
"""


def test_a_client_works_on_both_sides_of_a_fork(scripted):
    subprocess.run([sys.executable, "-c", FORKING, scripted.url], check=True)

    assert {command["schedule"] for command in scripted.received} == {"before", "child", "after"}
