"""The sender, against an endpoint that answers when and how a test chooses."""

import asyncio

import pytest

from dueline.broker.transport import BrokerError
from dueline.messages.codec import decode
from dueline.messages.logs import DEFAULT_LOG_BYTES
from dueline.sdk.client.endpoint import Endpoint, PendingReply
from dueline.sdk.connection import NotPermitted, NotSetUp
from dueline.sdk.logs import sender as module
from dueline.sdk.logs.sender import LogSender
from tests.sdk.helpers import PATIENCE_SECONDS, log_text

MEGABYTE = ("x" * 1023 + "\n") * 1024


class Receiver(Endpoint):
    has_listener = handle_dead_letters = None

    def __init__(self, *errors):
        self.errors, self.messages, self.warnings = list(errors), [], []
        self.is_open, self.has_received = asyncio.Event(), asyncio.Event()
        self.is_open.set()

    async def send(self, request, timeout_seconds):
        await self.is_open.wait()
        if self.errors:
            raise self.errors.pop(0)
        self.messages.append(decode(request.body, "msgpack"))
        self.has_received.set()
        return PendingReply()

    async def close(self):
        pass

    def chunks(self, run_id):
        return [chunk for message in self.messages for chunk in message if chunk["run_id"] == run_id]


def play(scenario, *errors):
    async def main():
        receiver = Receiver(*errors)
        async with asyncio.timeout(PATIENCE_SECONDS), LogSender(receiver, receiver.warnings.append) as sender:
            await scenario(sender, receiver)
            assert await sender.flush(PATIENCE_SECONDS)
        return receiver

    return asyncio.run(main())


def print_and_end(sender, run_id, *texts):
    log = sender.open(run_id=run_id)
    for text in texts:
        log.write(text)
    log.end()
    return log


def test_output_is_sent_while_the_try_runs_and_nothing_after_its_end():
    async def scenario(sender, receiver):
        log = sender.open(run_id="a")
        log.write("é\udc80\n")
        await receiver.has_received.wait()
        log.end()
        log.write("late")

    assert play(scenario).chunks("a") == [
        {"type": "log", "run_id": "a", "offset": 0, "text": "é\\udc80\n"},
        {"type": "log", "run_id": "a", "offset": 9, "end": True},
    ]


def test_silent_tries_send_nothing_and_short_ones_share_a_message():
    async def scenario(sender, receiver):
        for number in range(100):
            print_and_end(sender, str(number), "hello" * (number % 2))

    assert [len(message) for message in play(scenario).messages] == [50]


def test_a_flood_is_held_to_a_rate_keeps_its_ends_and_lets_others_by(monkeypatch):
    monkeypatch.setattr(module, "_FLUSH_SECONDS", 3600)

    async def scenario(sender, receiver):
        log = sender.open(run_id="flood")
        for _ in range(40):
            log.write(MEGABYTE)
        print_and_end(sender, "other", "hello")
        while log.buffer.head_bytes:
            await asyncio.sleep(0)
        print_and_end(sender, "later", "hello")
        while not receiver.chunks("later"):
            await asyncio.sleep(0)
        assert log_text(receiver.chunks("flood")) == MEGABYTE * 5
        log.write("the cause\n")
        log.end()

    receiver = play(scenario)

    assert receiver.messages[1][0]["run_id"] == "other"
    text = log_text(receiver.chunks("flood"))
    assert text.endswith("x\nthe cause\n")
    assert DEFAULT_LOG_BYTES - 2048 < len(text) < DEFAULT_LOG_BYTES + 100


def test_through_an_outage_memory_is_bounded_and_the_longest_logs_are_cut(monkeypatch):
    monkeypatch.setattr(module, "_MAX_UNSENT_BYTES", 3 * len(MEGABYTE))
    monkeypatch.setattr(module, "_MAX_WAITING_TRIES", 20)

    async def scenario(sender, receiver):
        print_and_end(sender, "oldest", "hello")
        logs = [print_and_end(sender, "short", "line\n" * 2000)]
        for number in range(19):
            logs.append(print_and_end(sender, str(number), "first\n", MEGABYTE, "last\n"))
            assert sum(len(log.buffer) for log in logs) <= 3 * len(MEGABYTE) + 20 * 4096

    receiver = play(scenario, BrokerError("away"), BrokerError("full"))

    assert receiver.warnings == ["output is waiting to be sent: away"]
    assert (receiver.chunks("oldest"), log_text(receiver.chunks("short"))) == ([], "line\n" * 2000)
    texts = [log_text(receiver.chunks(str(number))) for number in range(19)]
    assert {(text[:6], text[-5:]) for text in texts} == {("first\n", "last\n")}


@pytest.mark.parametrize(("error", "reason"), [(NotPermitted, "may not write"), (NotSetUp, "Upgrade")])
def test_a_refusal_is_told_once_is_not_waited_for_and_can_be_mended(monkeypatch, error, reason):
    monkeypatch.setattr(module, "_FIRST_REFUSED_RETRY_SECONDS", 0.01)

    async def scenario(sender, receiver):
        print_and_end(sender, "a", "hello")
        assert await sender.flush(3600)
        assert receiver.messages == []
        await receiver.has_received.wait()

    receiver = play(scenario, error(), error(), error())

    [warning] = receiver.warnings
    assert reason in warning
    assert log_text(receiver.chunks("a")) == "hello"


def test_when_time_is_short_the_middle_gives_way_to_the_last_lines():
    async def scenario(sender, receiver):
        receiver.is_open.clear()
        print_and_end(sender, "a", MEGABYTE * 4, "the cause\n")
        assert not await sender.flush(0)
        receiver.is_open.set()

    text = log_text(play(scenario).chunks("a"))

    assert text.endswith("the cause\n")
    assert len(text) < 70_000
