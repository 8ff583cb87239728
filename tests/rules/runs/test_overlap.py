"""The six policies, attempt -1 and DesiredTime."""

import pytest

from tests.rules.runs.helpers import controls_sent, first_start, nominal_times, work_off


@pytest.mark.parametrize(
    ("overlap", "second", "third"),
    [
        ("skip", "skipped: overlap", "skipped: overlap"),
        ("buffer_one", "deferred", "skipped: overlap"),
        ("buffer_all", "deferred", "deferred"),
        ("cancel_other", "skipped: replaced", "deferred"),
        ("terminate_other", "skipped: replaced", "deferred"),
        ("allow_all", "queued", "queued"),
    ],
)
def test_two_starts_come_due_while_the_slot_is_taken(world, overlap, second, third):
    world.put(every=2, overlap=overlap)
    world.advance_to(6)
    assert world.outcomes() == [(2, "queued"), (4, second), (6, third)]


@pytest.mark.parametrize(
    "overlap", ["skip", "buffer_one", "buffer_all", "cancel_other", "terminate_other", "allow_all"]
)
def test_with_the_slot_free_every_policy_starts_at_once(world, overlap):
    world.complete(first_start(world, overlap=overlap))
    world.advance_to(120)
    assert (world.run(120).attempt, world.run(120).sent_time, world.run(120).blocked_by) == (1, 120, None)
    assert world.controls() == []


def test_a_skip_names_the_run_that_blocked_it(world):
    holder = first_start(world)
    world.event("started", holder)
    world.advance_to(120)
    run = world.run(120)
    assert (run.cause, run.blocked_by, run.attempt, run.close_time) == ("previous_run", holder.run_id, 0, 120)
    assert world.describe().info.overlap_skipped == 1


def test_a_skip_behind_a_start_known_to_be_unclaimed_blames_the_lack_of_a_worker(world):
    first_start(world, claims=True)
    world.advance_to(120)
    assert world.run(120).cause == "no_worker"


def test_a_deferred_start_has_attempt_minus_one_and_then_the_close_time_as_desired_time(world):
    holder = first_start(world, overlap="buffer_one")
    world.advance_to(140)
    (waiter,) = world.describe().buffer
    assert (waiter.state, waiter.attempt, waiter.desired_time) == ("deferred", -1, 120)
    assert [run.run_id for run in world.describe().running] == [holder.run_id]
    world.complete(holder, time=133)
    start = world.last_start()
    assert (start.attempt, start.actual_time, start.desired_time) == (1, 120, 133)


def test_a_close_time_before_the_actual_time_does_not_move_desired_time(world):
    holder = first_start(world, overlap="buffer_one")
    world.advance_to(140)
    world.complete(holder, time=100)
    assert (world.last_start().nominal_time, world.last_start().desired_time) == (120, 120)


def test_a_completion_moves_only_the_next_desired_time(world):
    holder = first_start(world, overlap="buffer_all")
    world.advance_to(200)
    world.complete(holder)
    assert [(run.attempt, run.desired_time) for run in world.runs()] == [(1, 60), (1, 200), (-1, 180)]


def test_buffer_all_runs_in_order_one_at_a_time_across_a_restart(world):
    first_start(world, overlap="buffer_all")
    world.advance_to(250)
    world.restart()
    assert len(world.starts()) == 1
    assert nominal_times(work_off(world)) == [60, 120, 180, 240]


def test_buffer_one_has_room_again_once_its_waiter_starts(world):
    holder = first_start(world, overlap="buffer_one")
    world.advance_to(130)
    world.complete(holder)
    world.advance_to(180)
    assert world.outcomes() == [(60, "succeeded"), (120, "queued"), (180, "deferred")]


@pytest.mark.parametrize(
    ("overlap", "outcomes"),
    [
        ("skip", ["queued", "skipped: overlap", "skipped: overlap"]),
        ("buffer_one", ["queued", "deferred", "skipped: overlap"]),
        ("buffer_all", ["queued", "deferred", "deferred"]),
        ("cancel_other", ["skipped: replaced", "skipped: replaced", "queued"]),
        ("terminate_other", ["skipped: replaced", "skipped: replaced", "queued"]),
        ("allow_all", ["queued", "queued", "queued"]),
    ],
)
def test_three_starts_of_one_catch_up_meet_a_free_slot(world, overlap, outcomes):
    world.put(every=60, overlap=overlap)
    world.restart(down_for=190)
    assert [outcome for _, outcome in world.outcomes()] == outcomes
    assert {run.cause for run in world.runs(state="skipped")} <= {"scheduler_delay"}


def test_a_run_holds_the_slot_between_its_tries(world):
    world.complete(first_start(world, retry={"tries": 2, "backoff": 100, "max_backoff": 100}), "failed")
    world.advance_to(120)
    assert world.outcomes() == [(60, "retrying"), (120, "skipped: overlap")]


def test_cancel_other_repeats_its_request_and_waits_for_the_holder(world):
    holder = first_start(world, overlap="cancel_other", heartbeat_timeout="1h")
    world.claim(holder)
    world.advance_to(150)
    assert len(world.controls()) > 1
    assert set(controls_sent(world)) == {("cancel", holder.run_id)}
    assert world.heartbeat(holder) is False
    assert world.outcomes() == [(60, "running"), (120, "deferred")]
    world.complete(holder, "cancelled")
    asked = len(world.controls())
    world.advance_to(170)
    assert world.outcomes() == [(60, "cancelled"), (120, "queued")]
    assert (world.last_start().desired_time, len(world.controls())) == (150, asked)


def test_terminate_other_closes_the_holder_after_ten_seconds(world):
    holder = first_start(world, overlap="terminate_other", heartbeat_timeout="1h")
    world.claim(holder)
    world.advance_to(129.9)
    assert world.outcomes() == [(60, "running"), (120, "deferred")]
    world.advance_to(130)
    assert world.outcomes() == [(60, "terminated"), (120, "queued")]
    assert set(controls_sent(world)) == {("terminate", holder.run_id)}


@pytest.mark.parametrize(
    ("status", "state"),
    [("terminated", "terminated"), ("cancelled", "terminated"), ("succeeded", "succeeded")],
)
def test_terminate_other_goes_on_as_soon_as_the_worker_confirms(world, status, state):
    holder = first_start(world, overlap="terminate_other")
    world.advance_to(121)
    world.complete(holder, status)
    assert world.outcomes() == [(60, state), (120, "queued")]


def test_an_allow_all_run_neither_holds_the_slot_nor_frees_it(world):
    world.put(every=60)
    beside = world.trigger(overlap="allow_all")
    world.advance_to(70)
    world.complete(beside, result=7)
    world.advance_to(120)
    assert world.outcomes() == [(0, "succeeded"), (60, "queued"), (120, "skipped: overlap")]
    assert world.run(beside).result == 7


def test_max_running_defers_starts_beyond_it(world):
    first_start(world, overlap="allow_all", max_running=2)
    world.advance_to(250)
    world.restart()
    assert [run.attempt for run in world.runs()] == [1, 1, -1, -1]
    world.complete(world.run(120), time=245)
    assert [run.state for run in world.runs()] == ["queued", "succeeded", "queued", "deferred"]
    assert world.last_start().desired_time == 245


def test_raising_max_running_releases_waiters(world):
    first_start(world, overlap="allow_all", max_running=1)
    world.advance_to(190)
    world.put(every=60, overlap="allow_all", max_running=5)
    assert nominal_times(world.starts()) == [60, 120, 180]
