"""A worker whose tasks are short claims before it has room, on a real RabbitMQ."""

from types import SimpleNamespace
from unittest import mock

import pytest

from dueline.messages.replies import success
from dueline.sdk.worker import slots
from tests.sdk.helpers import serving
from tests.sdk.scripted_node import new_start, proceed
from tests.sdk.worker.test_protocol import Jobs
from tests.support.waiting import until


@pytest.fixture(autouse=True)
def every_task_is_short(monkeypatch, scripted):
    for name in ("_AHEAD_SECONDS", "_SHORT_SECONDS", "_HOLD_SECONDS"):
        monkeypatch.setattr(slots, name, 3_600)
    scripted.answer = answer


def answer(event):
    return success({"proceed": not event.get("hand_back"), "ahead": event.get("ahead", False)})


def fill(scripted, jobs, count, claim_ahead=True):
    """Has the only slot run short tries and then a long one, and sends more starts. Returns their ids."""
    jobs.release.set()
    scripted.send(*(new_start("held") for _ in range(30)))
    scripted.wait_for("completed", count=30)
    jobs.release.clear()
    scripted.start("held")
    jobs.wait_until_begun(31)
    return [scripted.start("held", claim_ahead=claim_ahead) for _ in range(count)]


def claims(scripted, flag):
    return [event for event in scripted.seen("started") if event.get(flag)]


def test_it_claims_no_more_than_its_limit_ahead_and_says_when_each_began(scripted):
    jobs = Jobs(scripted.url, concurrency=1, claim_ahead=3)
    with serving(jobs.worker):
        run_ids = fill(scripted, jobs, 8)
        until(lambda: scripted.depth() == (5, 0), what="the worker to let go of the rest")
        ahead = claims(scripted, "ahead")
        assert ([event["run_id"] for event in ahead], len(jobs.began)) == (run_ids[:3], 31)
        jobs.release.set()
        scripted.wait_for("completed", count=39)

    assert sorted(jobs.began[31:]) == run_ids
    assert scripted.completion(run_ids[0])["start_time"] >= scripted.completion(jobs.began[30])["time"]


def test_a_long_job_that_was_claimed_ahead_reports_its_beginning(scripted):
    jobs = Jobs(scripted.url, concurrency=1)
    with serving(jobs.worker):
        [run_id] = fill(scripted, jobs, 1)
        scripted.wait_for("started", run_id)
        scripted.control("cancel", jobs.began[30])
        began = until(lambda: [each for each in scripted.seen("started", run_id) if "ahead" not in each])[0]
        jobs.release.set()
        assert scripted.completion(run_id)["start_time"] == began["time"]
    assert began["claim"] == claims(scripted, "ahead")[0]["claim"]


def test_starts_behind_a_long_job_are_handed_back_and_run_only_under_a_new_claim(scripted, monkeypatch):
    jobs = Jobs(scripted.url, concurrency=1)
    with serving(jobs.worker):
        fill(scripted, jobs, 0)
        monkeypatch.setattr(slots, "_HOLD_SECONDS", 0.01)
        start = new_start("held", claim_ahead=True)
        scripted.send(start)
        [handed_back] = until(lambda: claims(scripted, "hand_back"))
        jobs.release.set()
        scripted.send(start)
        scripted.completion(start["run_id"])

    first, *_, last = scripted.seen("started", start["run_id"])
    assert first["claim"] == handed_back["claim"] != last["claim"]
    assert jobs.began[31:] == [start["run_id"]]


@pytest.mark.parametrize("is_answered", [True, False])
def test_a_worker_that_stops_hands_back_what_it_has_not_begun(scripted, monkeypatch, is_answered):
    monkeypatch.setattr("dueline.sdk.worker.runtime._CANCEL_SECONDS", 0.1)
    scripted.answer = lambda event: answer(event) if is_answered or "ahead" not in event else None
    jobs = Jobs(scripted.url, concurrency=1)
    with serving(jobs.worker):
        run_ids = fill(scripted, jobs, 2)
        until(lambda: len(claims(scripted, "ahead")) >= 2)

    until(lambda: {event["run_id"] for event in claims(scripted, "hand_back")} == set(run_ids))
    assert len(jobs.began) == 31


def test_a_start_of_a_node_that_takes_none_back_is_not_claimed_ahead(scripted):
    jobs = Jobs(scripted.url, concurrency=1)
    with serving(jobs.worker):
        fill(scripted, jobs, 3, claim_ahead=False)
        until(lambda: scripted.depth().consumers == 0, what="the worker to let go")
    assert claims(scripted, "ahead") == []


def test_a_claim_that_an_old_node_took_for_an_ordinary_one_is_kept_alive_and_run(scripted, monkeypatch):
    jobs = Jobs(scripted.url, concurrency=1)
    with serving(jobs.worker):
        fill(scripted, jobs, 0)
        monkeypatch.setattr(slots, "_HOLD_SECONDS", 0.01)
        scripted.answer = lambda _: proceed()
        kept = scripted.start("held", claim_ahead=True, heartbeat_timeout=0.3)
        scripted.wait_for("heartbeat", kept)
        later = scripted.start("held", claim_ahead=True)
        until(lambda: scripted.depth() == (1, 0), what="the worker to let go")
        assert len(jobs.began) == 31
        jobs.release.set()
        scripted.completion(later)

    assert jobs.began[31:] == [kept, later]
    assert ([each["run_id"] for each in claims(scripted, "ahead")[-1:]], claims(scripted, "hand_back")) == (
        [kept],
        [],
    )


@pytest.mark.parametrize(("task_seconds", "ahead"), [(0.0005, 128), (0.005, 64), (0.04, 20), (0.2, 0)])
def test_only_the_shortest_tasks_are_claimed_further_ahead_than_usual(monkeypatch, task_seconds, ahead):
    monkeypatch.undo()
    monkeypatch.setattr(slots, "time", SimpleNamespace(monotonic=lambda: 1.0))
    ten_slots = slots.Slots(10, slots.MAX_AHEAD, print)
    for _ in range(500):
        ten_slots.on_ended(mock.Mock(task_seconds=task_seconds))
    assert ten_slots.room() - 10 == pytest.approx(ahead, abs=1)
