"""Chunks go through the real log writer, and come back through the gateway, on the virtual clock."""

import json

import pytest

from dueline.actors.log_metrics import LogMetrics
from dueline.actors.log_writer import LogPolicy, LogWriter
from dueline.broker.transport import Delivery, QueueDepth
from dueline.messages.commands import ReadLog
from dueline.queries.logs import read_log
from dueline.rules.logs.reading import FIRST_CHUNK_SECONDS, LATE_CHUNK_SECONDS
from tests.support.world_clock import at


@pytest.fixture
def writer(world):
    return LogWriter(world.store, LogPolicy(keep_seconds=3_600), LogMetrics(world.node.metrics.registry))


@pytest.fixture
def deliver(world, writer):
    def deliver(*bodies):
        encoded = (body if isinstance(body, bytes) else json.dumps(body).encode() for body in bodies)
        writer.take_turn([Delivery("dueline.logs", body, None, 1) for body in encoded], world.clock.now)

    return deliver


@pytest.fixture
def run_id(world):
    world.put(retry={"tries": 2})
    run_id = world.trigger()
    world.claim(run_id)
    return run_id


def chunk(run_id, offset, text, **fields):
    return {"type": "log", "run_id": run_id, "offset": offset, "text": text, **fields}


class Reader:
    def __init__(self, world, schedule=None, **fields):
        self._world, self._schedule, self._fields, self.page = world, schedule, fields, None

    def read(self):
        """Returns the text that is new since the last call."""
        text = ""
        while True:
            token = self.page and self.page.next_page
            self.page = self._world.command("read_log", self._schedule, **self._fields, page=token)
            text += "".join(part.text for part in self.page.parts)
            if not self.page.more:
                return text


def refusal(world, **fields):
    error = world.request({"type": "read_log", **fields}).error
    return error.code, error.message


def test_a_long_log_comes_in_bounded_pages_and_why_knows_of_it(world, deliver, run_id):
    assert not world.command("why", None, run_id=run_id).has_log
    texts = [f"{number}é" * 50_000 for number in range(8)]
    deliver(*(chunk(run_id, 150_000 * number, text) for number, text in enumerate(texts)))
    first = world.command("read_log")
    assert first.more and sum(part.size for part in first.parts) <= 512 * 1024
    assert Reader(world, "job").read() == "".join(texts)
    assert Reader(world, run_id=run_id, last_bytes=4).read() == "7é"
    assert world.command("why", None, run_id=run_id).has_log


def test_a_follower_waits_at_a_gap_but_not_for_ever_nor_at_a_cut(world, deliver, run_id):
    follower = Reader(world, run_id=run_id, follow=True)
    assert follower.read() == ""
    deliver(chunk(run_id, 0, "a"), chunk(run_id, 2, "c"))
    assert Reader(world, run_id=run_id).read() == "a\n[... 1 byte missing ...]\nc"
    assert follower.read() == "a"
    deliver(chunk(run_id, 1, "b"), chunk(run_id, 2_003, "d\n", skipped=2_000), chunk(run_id, 2_010, "e"))
    assert follower.read() == "bc\n[... 2,000 bytes cut ...]\nd\n"
    world.advance(LATE_CHUNK_SECONDS)
    assert follower.read() == "[... 5 bytes missing ...]\ne"


def test_a_follower_goes_through_a_retry_and_stops_when_the_run_has_closed(world, deliver, run_id):
    deliver(chunk(run_id, 0, "first\n", end=True))
    follower, of_first = (Reader(world, run_id=run_id, follow=True, try_number=n) for n in (None, 1))
    assert (follower.read(), follower.page.complete) == ("first\n", False)
    assert (of_first.read(), of_first.page.complete) == ("first\n", True)
    world.complete(run_id, "failed")
    world.advance(5)
    assert (follower.read(), follower.page.complete) == ("", False)
    deliver(chunk(run_id, 0, "second\n", try_number=2, end=True))
    assert (follower.read(), follower.page.complete) == ("second\n", False)
    world.complete(world.last_start())
    assert (follower.read(), follower.page.complete, follower.page.tries) == ("", True, [1, 2])
    assert Reader(world, "job").read() == "second\n"
    assert refusal(world, run_id=run_id, try_number=3)[1] == "try_number: the run's latest try is 2, got 3"


@pytest.mark.parametrize(("text", "seconds"), [("", FIRST_CHUNK_SECONDS), ("dying", LATE_CHUNK_SECONDS)])
def test_a_log_without_an_end_is_complete_a_while_after_its_run(world, deliver, run_id, text, seconds):
    if text:
        deliver(chunk(run_id, 0, text))
    world.complete(run_id)
    follower = Reader(world, run_id=run_id, follow=True)
    assert (follower.read(), follower.page.complete) == (text, False)
    world.advance(seconds)
    assert (follower.read(), follower.page.complete) == ("", True)


def test_a_follower_waits_longer_for_a_log_that_may_be_behind_a_backlog(world, run_id):
    def is_complete(waiting):
        query = ReadLog(run_id=run_id, follow=True)
        return read_log(world.store, query, world.clock.now, lambda _: QueueDepth(waiting, 1)).complete

    world.complete(run_id)
    world.advance(60)
    assert (is_complete(0), is_complete(500)) == (True, False)
    world.advance(70)
    assert is_complete(500)


def test_two_executions_of_one_try_are_not_mixed(world, deliver, run_id):
    deliver(chunk(run_id, 0, "one", start_time=5), chunk(run_id, 0, "other\n", start_time=6))
    deliver(chunk(run_id, 3, " more", start_time=5))
    assert Reader(world, "job").read() == "one more\n[... the same try ran again ...]\nother\n"


def test_a_name_means_the_run_that_was_sent_last_and_a_time_falls_back_on_its_backfill(world, deliver):
    world.put(every="10s", overlap="skip")
    world.advance(10)
    first = world.last_start()
    world.claim(first)
    world.advance(25)
    deliver(chunk(first.run_id, 0, "slow"))
    follower = Reader(world, "job", follow=True)
    assert follower.read() == "slow"
    assert world.command("read_log", time=at(20)).state == "skipped"

    world.complete(first)
    world.backfill(20, 20)
    world.advance(1)
    deliver(chunk(world.last_start().run_id, 0, "made up"))
    assert Reader(world, "job", time=at(20)).read() == Reader(world, "job").read() == "made up"
    assert (follower.read(), follower.page.run_id) == ("", first.run_id)
    assert refusal(world, schedule="job", time=at(21))[0] == "not_found"


def test_a_watched_job_s_log_goes_to_its_event_s_run_even_across_an_edit(world, deliver):
    world.put(every="1m", protocol="watch")
    world.advance(118)
    about = {"schedule": "job", "start_time": world.clock.now}
    run_id = world.report({"type": "started", "schedule": "job"}).result.run_id
    deliver(chunk(None, 0, "early ", **about))
    world.put(every="7s", protocol="watch")
    deliver(chunk(None, 6, "bird", **about))
    world.advance(30)
    assert Reader(world, run_id=run_id).read() == Reader(world, "job").read() == "early bird"


def test_bad_chunks_are_counted_and_cost_their_neighbours_nothing(world, deliver, run_id):
    bad = [
        chunk("no id", 0, "x"),
        chunk(run_id, -1, "x"),
        chunk(run_id, 0, 5),
        chunk(run_id, 0, "é" * 140_000),
        chunk(run_id, 1, "x", skipped=2),
        chunk(None, 0, "x", schedule="job"),
        {"type": "completed", "run_id": run_id, "status": "failed"},
    ]
    deliver(b"{", [*bad, chunk(run_id, 0, "ok \ud800")], chunk(None, 0, "x", schedule="job", start_time=1))
    assert Reader(world, "job").read() == "ok ?"
    assert world.metric("dueline_log_chunks_dropped_total", reason="invalid") == len(bad) + 1
    assert world.metric("dueline_log_chunks_dropped_total", reason="no_run") == 1
    assert refusal(world, run_id=run_id, page="1.2")[1].startswith("page: expected the next_page")


def test_a_message_that_always_fails_is_dropped_alone(world, deliver, run_id, monkeypatch):
    append = world.store.logs.append

    def fragile(chunks, *rest):
        assert not any(each.text == "poison" for its_chunks in chunks.values() for each in its_chunks)
        return append(chunks, *rest)

    monkeypatch.setattr(world.store.logs, "append", fragile)
    deliver(chunk(run_id, 4, "poison"), chunk(run_id, 0, "good"))
    assert Reader(world, "job").read() == "good"
    assert world.metric("dueline_log_chunks_dropped_total", reason="fault") == 1


def test_a_log_goes_after_its_own_retention_and_its_run_stays(world, deliver, run_id):
    deliver(chunk(run_id, 0, "old"))
    world.complete(run_id)
    for seconds, text in ((3_500, "old"), (200, "")):
        world.advance(seconds, stride=50)
        deliver()
        assert Reader(world, "job").read() == text
    assert world.metric("dueline_logs_pruned_total", reason="age") == 1
