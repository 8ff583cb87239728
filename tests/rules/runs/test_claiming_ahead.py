"""A try that a worker claims before it has room, and then begins or hands back."""

import pytest

from dueline.broker import topology
from tests.rules.runs.helpers import first_start
from tests.support.world_clock import at

ONCE = {"every": 3_600, "at": at(60)}


def claimed_ahead(world, **definition):
    start = first_start(world, **ONCE, **definition)
    assert start.claim_ahead and world.claim(start, ahead=True)
    return start


def hand_back(world, start, claim="first"):
    assert world.claim(start, claim, hand_back=True) is False


def test_it_has_no_start_time_until_its_job_begins(world):
    start = claimed_ahead(world, timeout=10)
    assert not world.claim(start, "second")
    world.advance(5)
    assert (world.run(60).state, world.run(60).start_time) == ("running", None)

    assert world.claim(start)
    world.advance(9)
    assert (world.run(60).state, world.run(60).start_time) == ("running", 65)
    world.advance(2)
    assert world.run(60).state == "timed_out"


@pytest.mark.parametrize("was_ahead", [True, False])
def test_a_grant_says_whether_it_can_be_handed_back(world, was_ahead):
    start = first_start(world, **ONCE)
    assert world.claim(start, ahead=was_ahead)
    assert world.event("started", start, claim="first", ahead=True).result.ahead is was_ahead


def test_a_completion_can_say_when_it_began(world):
    start = claimed_ahead(world)
    world.advance(5)
    world.complete(start, start_time=63)
    assert (world.run(60).state, world.run(60).start_time) == ("succeeded", 63)


@pytest.mark.parametrize("claims", [False, True])
def test_one_that_is_handed_back_is_sent_again_as_the_same_try(world, claims):
    start = claimed_ahead(world, claims=claims, heartbeat_timeout=10)
    hand_back(world, start)
    world.advance(30)
    assert [(each.try_number, each.attempt) for each in world.starts()] == [(1, 1), (1, 2)]
    assert (world.run(60).state, world.run(60).worker) == ("queued", None)

    assert world.claim(start, "second")
    world.complete(start)
    assert (world.run(60).state, world.run(60).start_time, world.notices()) == ("succeeded", 90, [])
    assert world.metric("schedule_action_success_total") == 1
    assert world.metric("dueline_starts_handed_back_total") == 1


def test_late_copies_of_the_claim_and_of_the_hand_back_change_nothing(world):
    start = claimed_ahead(world)
    hand_back(world, start)
    assert not world.claim(start, ahead=True)
    assert world.claim(start, "second")
    hand_back(world, start)
    assert not world.claim(start, "third")
    assert (world.run(60).state, len(world.starts())) == ("running", 2)


def test_a_hand_back_that_overtakes_its_claim_voids_it(world):
    start = first_start(world, **ONCE)
    hand_back(world, start)
    assert not world.claim(start, ahead=True)
    assert world.claim(start, "second")


def test_the_first_confirm_does_not_pass_for_that_of_the_start_that_is_sent_again(world):
    world.put(**ONCE)
    world.advance_to(59)
    world.queue("invoker").delay(1)
    world.advance_to(60)
    world.queue("invoker").heal()
    start = world.last_start()
    assert world.claim(start, ahead=True)
    world.broker.queues[topology.EXECUTOR_QUEUE].drop()
    hand_back(world, start)
    world.broker.queues[topology.EXECUTOR_QUEUE].heal()
    world.advance(25)
    assert [each.attempt for each in world.starts()] == [1, 3]


def test_a_start_deadline_is_breached_if_no_job_begins(world):
    start = claimed_ahead(world, sla={"expected_start_time": "+5s"})
    world.advance(10)
    hand_back(world, start)
    assert [notice.violation_type for notice in world.notices("sla.alarm")] == ["START_TIME_BREACH"]


@pytest.mark.parametrize("deadline", ["run", "run with steps", "step"])
@pytest.mark.parametrize(("began", "alarms"), [(64.98, 0), (65.02, 1), (None, 1)])
def test_a_start_deadline_waits_a_moment_for_word_of_the_beginning(world, deadline, began, alarms):
    sla = {"expected_start_time": "+5s"}
    definitions = {
        "run": {"sla": sla},
        "run with steps": {"sla": sla, "steps": {"load": {}}},
        "step": {"sla": {"steps": {"load": sla}}, "steps": {"load": {}}},
    }
    start = claimed_ahead(world, **definitions[deadline])
    world.advance_to(65.05)
    if began:
        world.claim(start, time=began)
    world.advance_to(65.3)
    assert len(world.notices("sla.alarm")) == alarms


def test_one_whose_hand_back_falls_in_a_window_is_sent_again_after_it(world):
    start = claimed_ahead(world, labels={"db": "main"})
    world.command("put_window", None, window="work", definition={"labels": {"db": "main"}, "duration": 100})
    hand_back(world, start)
    world.advance(90)
    assert len(world.starts()) == 1
    world.advance(20)
    assert [each.try_number for each in world.starts()] == [1, 1]


def test_one_that_was_cancelled_meanwhile_is_not_sent_again(world):
    start = claimed_ahead(world)
    world.command("cancel_run", run_id=start.run_id)
    hand_back(world, start)
    assert (world.outcomes(), len(world.starts())) == ([(60, "cancelled")], 1)


def test_one_whose_worker_dies_is_lost_and_announced(world):
    claimed_ahead(world, heartbeat_timeout=10)
    world.advance(15)
    assert [notice.state for notice in world.notices("run.failed")] == ["lost"]
    assert "claimed it ahead, and never said that it began" in world.command("why").explanation


def test_a_start_whose_run_closes_when_it_is_sent_may_not_be_claimed_ahead(world):
    assert not first_start(world, protocol="send").claim_ahead


@pytest.mark.parametrize("tries", [1, 2])
def test_it_counts_as_one_action_though_no_confirm_comes_and_its_worker_dies(world, tries):
    world.put(**ONCE, heartbeat_timeout=3, retry={"tries": tries, "backoff": 1})
    world.work_queue().confirm_after(3_600)
    world.advance_to(60)
    assert world.claim(world.last_start(), ahead=True)
    world.advance(5)
    if tries == 2:
        assert world.claim(world.last_start(), "second", ahead=True)
        world.advance(5)
    assert (world.run(60).state, world.describe().info.action_count) == ("lost", 1)
