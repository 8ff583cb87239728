"""A worker's logs on a real RabbitMQ, and its work when they cannot be sent."""

import logging

import pytest

from dueline.sdk import Worker
from tests.sdk.helpers import log_text, plain_channel, serving
from tests.support.waiting import until


def chatty_worker(url, **settings):
    worker = Worker(url, **settings)

    @worker.task
    def job(ctx):
        logging.getLogger("shop").warning("hello")
        ctx.sleep(ctx.input or 0)

    return worker


def test_a_log_is_sent_while_its_try_runs_and_ended_before_the_worker_exits(scripted):
    scripted.take_logs()
    with serving(chatty_worker(scripted.url)):
        run_id = scripted.start(input=600, try_number=2)
        scripted.wait_for("log", run_id)

    chunks = until(lambda: (seen := scripted.seen("log"))[-1].get("end") and seen)
    assert log_text(chunks).endswith(" WARNING shop: hello\n")
    assert {(chunk["try_number"], chunk["start_time"]) for chunk in chunks} == {
        (2, scripted.completion(run_id)["start_time"])
    }


def test_logs_can_be_turned_off(scripted, caplog):
    with serving(chatty_worker(scripted.url, send_logs=False)):
        scripted.completion(scripted.start())

    assert caplog.messages == ["hello"]  # a sender would have missed the exchange


@pytest.mark.parametrize("trouble", ["may not write", "no node that stores logs", "waiting to be sent"])
def test_a_worker_that_cannot_send_logs_works_on_and_says_so_once(
    scripted, url_with_only, caplog, trouble, monkeypatch
):
    monkeypatch.setattr("dueline.sdk.worker.runtime._LOG_FLUSH_SECONDS", 0)
    monkeypatch.setattr("dueline.sdk.logs.sender._FIRST_REFUSED_RETRY_SECONDS", 0)
    url = scripted.url
    if trouble == "may not write":
        url = url_with_only(write=r"^dueline\.(events$|worker\.)")
    elif trouble == "waiting to be sent":
        with plain_channel(url) as channel:
            channel.exchange_declare("dueline.logs", "fanout")
            full = {"x-max-length": 0, "x-overflow": "reject-publish"}
            channel.queue_declare("dueline.logs", durable=True, arguments=full)
            channel.queue_bind("dueline.logs", "dueline.logs")

    with serving(chatty_worker(url)):
        for _ in range(3):
            assert scripted.completion(scripted.start())["status"] == "succeeded"
            until(lambda: trouble in caplog.text)
        [warning] = [message for message in caplog.messages if message != "hello"]
    assert trouble in warning
