"""Faults that once broke a promise, each cut down to its bones."""

import pytest

from dueline.broker import topology
from tests.node.clocks.conftest import CheckingWorld
from tests.rules.sla.helpers import sla, standing_violations, totals
from tests.support.world_clock import DAY, HOUR, at


def test_a_dead_worker_is_lost_in_time_after_the_clock_jumps_back(world):
    world.put(heartbeat_timeout=20)
    run_id = world.trigger()
    world.claim(run_id)
    world.step_clock(-HOUR)
    world.advance(19)
    assert world.run(run_id).state == "running"
    world.advance(3)
    assert world.run(run_id).state == "lost"


@pytest.mark.parametrize("is_claimed", [False, True])
def test_a_try_times_out_in_time_after_the_clock_jumps_back(world, is_claimed):
    world.put(timeout=20)
    run_id = world.trigger()
    if is_claimed:
        world.claim(run_id)
    world.step_clock(-HOUR)
    world.advance(19)
    assert world.run(run_id).close_time is None
    world.advance(3)
    assert world.run(run_id).state == "timed_out"


def test_a_start_picked_up_after_the_clock_jumped_back_gets_its_whole_time_limit(world):
    world.put(timeout=20)
    run_id = world.trigger()
    world.step_clock(-HOUR)
    world.advance(15)
    world.event("started", run_id)
    world.advance(19)
    assert world.run(run_id).state == "running"


def test_a_retry_is_not_postponed_by_the_clock_jumping_back(world):
    world.put(retry={"tries": 2, "backoff": 20})
    world.complete(world.trigger(), "failed")
    world.step_clock(-HOUR)
    world.advance(19)
    assert world.last_start().try_number == 1
    world.advance(3)
    assert world.last_start().try_number == 2


@pytest.mark.parametrize("trouble", ["refused", "order lost"])
def test_a_start_is_sent_again_in_time_after_the_clock_jumps_back(world, trouble):
    world.put()
    world.work_queue().refuse() if trouble == "refused" else world.queue("executor").drop()
    run_id = world.trigger()
    world.step_clock(-HOUR)
    world.heal()
    world.advance(12)
    assert world.run(run_id).state == "queued"


def test_a_terminated_run_closes_in_time_after_the_clock_jumps_back(world):
    world.put()
    run_id = world.trigger()
    world.claim(run_id)
    world.command("cancel_run", run_id=run_id, terminate=True)
    world.step_clock(-HOUR)
    world.advance(12)
    assert world.run(run_id).state == "terminated"


def ran_at(time):
    """A watched job's only event."""
    times = {"start_time": at(time), "time": at(time + 1)}
    return {"type": "completed", "schedule": "job", "status": "succeeded", **times}


@pytest.mark.parametrize(
    "command",
    [
        {"type": "pause"},
        {"type": "delete_schedule"},
        {"type": "put_schedule", "definition": {"every": 100}},
    ],
    ids=["pause", "delete", "take the job over"],
)
def test_a_command_that_waited_out_an_outage_leaves_a_watched_job_s_past_alone(world, command):
    world.put(protocol="watch", every=100, sla=sla("+10s"))
    world.stop()
    world.advance_to(150)
    world.request({"schedule": "job", **command})
    world.start()
    world.report({**ran_at(100), "run_id": world.run(100).run_id})
    assert (world.outcomes(), standing_violations(world), world.starts()) == ([(100, "succeeded")], [], [])


@pytest.mark.parametrize("keys", [{"catchup": "latest"}, {"catchup_window": 10}, {"remaining_actions": 1}])
def test_a_watched_job_s_events_count_when_they_come_after_the_catch_up(world, keys):
    world.put(protocol="watch", every=100, sla=sla("+10s"), **keys)
    world.restart(down_for=350)
    world.report([ran_at(time) for time in (300, 200, 100)])
    assert (world.outcomes(), standing_violations(world)) == (
        [(time, "succeeded") for time in (100, 200, 300)],
        [],
    )


def test_the_earlier_of_a_watched_job_s_two_successes_meets_the_deadlines_whichever_is_heard_first(world):
    world.put(protocol="watch", every=100, sla=sla("+10s", "+15s"))
    world.advance_to(130)
    world.report(ran_at(120))
    assert len(standing_violations(world)) == 2
    world.report(ran_at(100))
    assert standing_violations(world) == []


@pytest.mark.parametrize("other_claim", [None, "a second delivery"])
def test_the_earlier_of_two_workers_starts_meets_the_deadline_whichever_is_heard_first(world, other_claim):
    world.put(every=100, sla=sla("+10s"))
    world.advance_to(120)
    world.event("started", world.last_start(), claim=other_claim)
    assert len(standing_violations(world)) == 1
    world.event("started", world.last_start(), time=101)
    assert standing_violations(world) == []


def test_a_late_completion_does_not_give_a_paused_time_its_deadline_back(world):
    world.put(every=100, overlap="buffer_all", sla=sla(end="+250s"))
    world.advance_to(190, stride=10)
    world.backfill(100, 100, overlap="skip")
    world.advance_to(210, stride=10)
    world.command("pause")
    world.complete(world.last_start(), time=150)
    world.advance_to(500, stride=10)
    assert (world.run(200).reason, world.run(200).cause, standing_violations(world)) == ("paused", None, [])


def test_a_confirm_that_arrives_just_as_a_new_owner_would_resend_prevents_that(world):
    world.put()
    world.queue("executor").hold()
    world.trigger()
    world.restart(down_for=1)
    world.queue("invoker").hold()
    world.queue("executor").heal()
    world.advance(2)
    world.heal()
    assert (len(world.starts()), world.metric("schedule_action_success_total")) == (1, 1)


def test_a_resume_after_the_clock_jumps_back_gives_no_time_its_deadline_twice(world):
    world.put(every=100, pause_on_failure=True, sla=sla(end="+50s"))
    world.advance_to(100, stride=10)
    world.complete(world.last_start(), "failed")
    world.advance_to(210, stride=10)
    world.command("pause")
    world.step_clock(-30)
    world.command("resume")
    world.advance_to(260, stride=10)
    assert totals(world) == {"job": (2, 0, 2)}


@pytest.mark.parametrize("claim", [None, "a second delivery"])
def test_a_start_reported_after_a_time_out_is_not_dated_back_to_meet_a_deadline(world, claim):
    world.put(every=100, timeout=5, sla=sla("+10s"))
    world.advance_to(120)
    world.complete(world.last_start())
    world.event("started", world.last_start(), claim=claim)
    assert (world.run(100).state, len(standing_violations(world))) == ("timed_out", 1)


def test_a_triggered_job_that_is_running_when_the_clock_comes_back_is_not_lost(tmp_path):
    with CheckingWorld(tmp_path) as world:
        world.tick()
        world.put(every=1_000, heartbeat_timeout=30)
        world.jump(DAY)
        world.live(70)
        world.complete(world.last_start())
        run_id = world.trigger()
        assert world.claim(run_id)
        world.jump(-DAY)
        world.live(15)
        assert world.heartbeat(run_id)
        assert world.run(run_id).state == "running"
        world.live(40)
        assert world.run(run_id).state == "lost"


def test_a_job_claimed_ahead_that_begins_after_its_time_out_has_not_started_in_time(world):
    world.put(at=at(10), timeout=5, sla={"expected_start_time": "+6s"})
    world.advance_to(10)
    assert world.claim(world.last_start(), ahead=True)
    world.advance_to(20)
    world.claim(world.last_start())
    world.advance(5)
    assert world.run(10).state == "timed_out"
    assert [time for time, *_ in standing_violations(world)] == [10]


@pytest.mark.parametrize("is_claimed_first", [False, True])
def test_a_hand_back_leaves_the_try_to_a_worker_that_has_begun_it_without_a_claim(world, is_claimed_first):
    world.put(at=at(10), timeout=20, heartbeat_timeout=6)
    world.advance_to(15)
    start = world.last_start()
    if is_claimed_first:
        assert world.claim(start, ahead=True)
    world.send(topology.EVENTS, {"type": "started", "run_id": start.run_id}, reply=False)
    world.advance(1)
    assert world.claim(start, ahead=True)
    assert not world.claim(start, hand_back=True)
    world.advance_to(34)
    assert (world.run(10).state, world.run(10).start_time, len(world.starts())) == ("running", 15, 1)
    world.advance_to(37)
    assert world.run(10).state == "timed_out"


@pytest.mark.parametrize(("claim", "breached"), [("first", []), ("refused", [10])])
def test_the_beginning_of_a_job_claimed_ahead_counts_when_it_comes_after_its_try(world, claim, breached):
    world.put(at=at(10), timeout=5, retry={"tries": 2}, sla={"expected_start_time": "+4s"})
    world.advance_to(10)
    start = world.last_start()
    assert world.claim(start, ahead=True)
    world.advance_to(17)
    assert not world.claim(start, claim, time=11)
    world.advance(2)
    assert [time for time, *_ in standing_violations(world)] == breached


def test_a_backfill_whose_request_for_times_was_lost_goes_on_after_the_clock_jumps_back(tmp_path):
    with CheckingWorld(tmp_path) as world:
        world.tick()
        world.put(every=10, end=at(5))
        world.jump(DAY)
        world.live(70)
        world.queue("generator").drop()
        world.backfill(-20, -20)
        world.heal()
        world.jump(-DAY)
        world.live(30)
        assert len(world.starts()) == 1
