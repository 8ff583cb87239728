"""Workers and a real node."""

import asyncio
import threading

import pytest

from dueline.sdk import BrokerError, Client, TaskFailed, Worker
from tests.sdk.cuttable_proxy import CuttableProxy
from tests.sdk.helpers import (
    find_run,
    plain_channel,
    ready_and_consumers,
    run_in_state,
    serving,
    take,
)
from tests.support.waiting import until


def holding_worker(url, began, release, **settings):
    worker = Worker(url, **settings)

    @worker.task
    def job(ctx):
        began.append(ctx.run_id)
        ctx.report_progress("holding")
        while not release.is_set():
            ctx.sleep(0.01)
        return "done"

    return worker


def test_failures_are_retried_unless_final_and_the_next_run_learns_of_them(node, client):
    worker = Worker(node.url)

    @worker.task
    async def job(ctx):
        if ctx.input == "hopeless":
            raise TaskFailed("no such customer", retry=False)
        if ctx.input == "flaky" and ctx.try_number == 1:
            raise OSError("not yet")
        return [ctx.last_result, ctx.last_failure] if ctx.input == "look" else ctx.try_number

    client.put_schedule("job", {"retry": {"tries": 3, "backoff": 0.1}})
    with serving(worker):
        flaky = run_in_state(client, client.trigger("job", input="flaky"), "succeeded")
        hopeless = run_in_state(client, client.trigger("job", input="hopeless"), "failed")
        look = run_in_state(client, client.trigger("job", input="look"), "succeeded")

    assert flaky.earlier_tries[0].error.startswith("OSError: not yet")
    assert (hopeless.try_number, hopeless.error) == (1, "no such customer")
    assert look.result == [2, "no such customer"]


def test_two_workers_given_the_same_start_run_it_once(node, client, caplog):
    caplog.set_level("INFO", "dueline.sdk")
    began, release = [], threading.Event()
    client.put_schedule("job", {})
    run_id = client.trigger("job")
    with plain_channel(node.url) as channel:
        properties, body = take(channel, "dueline.work.default")
        with serving(holding_worker(node.url, began, release, concurrency=1, name="first")):
            channel.basic_publish("dueline.starts", "default", body, properties)
            until(lambda: began and ready_and_consumers(channel) == (0, 0))
            with serving(holding_worker(node.url, began, release, name="second")):
                channel.basic_publish("dueline.starts", "default", body, properties)
                until(lambda: "the claim was refused" in caplog.text)
                release.set()
                run = run_in_state(client, run_id, "succeeded")

    assert (began, run.worker) == ([run_id], "first")


def test_a_long_job_is_acknowledged_while_it_runs_and_its_completion_outlasts_an_outage(node, client):
    """Scenario 18. The broker's time-out closes the channel, and so does a cut: neither brings it back."""
    began, release = [], threading.Event()
    client.put_schedule("job", {})
    with CuttableProxy(node.url) as proxy, serving(holding_worker(proxy.url, began, release)):
        run_id = client.trigger("job")
        until(lambda: find_run(client, run_id).progress == "holding")
        proxy.cut()
        with plain_channel(node.url) as channel:
            until(lambda: ready_and_consumers(channel)[1] == 0)
            assert ready_and_consumers(channel) == (0, 0)

        release.set()
        until(lambda: proxy.turned_away >= 3)
        assert find_run(client, run_id).state == "running"
        proxy.mend()

        assert run_in_state(client, run_id, "succeeded").result == "done"
    assert began == [run_id]


def test_a_run_that_expects_no_completion_is_run_to_its_end(node, client):
    worker, ended = Worker(node.url), []

    @worker.task
    def job(ctx):
        ctx.sleep(ctx.heartbeat_timeout)  # three heartbeats' worth
        ended.append(ctx.run_id)

    client.put_schedule("job", {"protocol": "send", "heartbeat_timeout": 1})
    with serving(worker):
        run_id = client.trigger("job")
        assert until(lambda: ended) == [run_id]

    assert find_run(client, run_id).state == "sent"


def test_a_user_who_may_not_publish_is_told_so_rather_than_retried_forever(scripted, url_with_only):
    url = url_with_only(write=r"^dueline\.(client|worker)\.")
    scripted.start()

    with Client(url) as client, pytest.raises(BrokerError, match=r"dueline\.commands"):
        client.pause("s")
    with pytest.raises(BrokerError, match=r"dueline\.events"):
        asyncio.run(holding_worker(url, [], threading.Event()).serve())

    until(lambda: scripted.depth() == (1, 0))


def test_a_failure_s_text_cannot_steer_the_worker_s_terminal(scripted, caplog):
    worker = Worker(scripted.url)

    @worker.task("job")
    def job(_):
        raise TaskFailed("\x1b]0;title\x07")

    with serving(worker):
        scripted.start()
        scripted.wait_for("completed")
    assert r"failed: \x1b]0;title\x07" in caplog.text and "\x07" not in caplog.text
