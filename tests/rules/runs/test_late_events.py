"""Events that come late, twice or out of order."""

import pytest

from tests.rules.runs.helpers import first_start
from tests.support.world_clock import ORIGIN


def test_a_completion_may_overtake_the_confirm_and_the_started(world):
    world.work_queue().confirm_after(5)
    start = first_start(world)
    world.advance_to(62)
    world.complete(start)
    assert (world.run(60).state, world.run(60).sent_time) == ("succeeded", None)
    world.advance_to(100)
    world.event("started", start, time=61)
    run = world.run(60)
    assert (run.state, run.sent_time, run.start_time, run.close_time) == ("succeeded", 65, 61, 62)
    assert (len(world.starts()), world.describe().info.action_count) == (1, 1)
    assert world.metric("schedule_runs_total") == 1


@pytest.mark.parametrize("event", ["claim", "complete"])
def test_a_start_that_a_worker_has_is_not_sent_again_for_want_of_a_confirm(world, event):
    world.work_queue().confirm_after(100)
    getattr(world, event)(first_start(world))
    world.advance_to(110)
    assert len(world.starts()) == 1


def test_of_two_completions_the_first_stands(world):
    start = first_start(world)
    world.complete(start, "failed", error="boom")
    before = world.run(60)
    world.advance(1)
    assert world.complete(start, result=1).ok
    assert world.run(60) == before


@pytest.mark.parametrize("run_id", ["junk", "default/other@2030-01-07T00:01:00Z"])
def test_an_event_of_an_unknown_run_changes_nothing(world, run_id):
    first_start(world)
    assert world.complete(run_id).ok
    assert world.claim(run_id) is False
    assert [run.state for run in world.runs(None)] == ["queued"]
    assert [summary.schedule for summary in world.listing("list_schedules")] == ["job"]


@pytest.mark.parametrize("status", ["succeeded", "failed"])
def test_a_completion_of_an_earlier_try_does_not_close_the_current_one(world, status):
    first = first_start(world, timeout=10, retry={"tries": 2})
    world.advance_to(72)
    world.complete(first, status)
    run = world.run(60)
    assert (run.state, run.try_number, run.earlier_tries[0].state) == ("queued", 2, status)


def test_a_success_ends_a_retry_that_is_not_yet_sent(world):
    first = first_start(world, timeout=10, retry={"tries": 2, "backoff": 20})
    world.advance_to(75)
    world.complete(first, result="late")
    world.advance_to(110)
    run = world.run(60)
    assert (run.state, run.try_number, run.result, run.error) == ("succeeded", 1, "late", None)
    assert len(world.starts()) == 1


def test_a_repeated_failure_uses_up_one_try(world):
    first = first_start(world, retry={"tries": 3})
    for _ in range(3):
        world.complete(first, "failed")
        world.advance(5)
    assert (world.run(60).state, world.run(60).try_number) == ("queued", 2)


def test_a_correction_of_lost_retakes_no_slot_undoes_no_pause_and_recounts_nothing(world):
    start = first_start(world, heartbeat_timeout=10, pause_on_failure=True)
    world.claim(start)
    world.advance_to(80)
    holder = world.trigger()
    world.complete(start, result="late")
    run = world.run(60)
    assert (run.state, run.result, run.error, run.close_time) == ("succeeded", "late", None, 80)
    assert world.describe().paused
    assert world.run(world.trigger()).blocked_by == holder
    assert world.metric("schedule_runs_total", state="lost") == 1
    assert world.metric("schedule_runs_total", state="succeeded") == 0
    world.trigger(overlap="allow_all")
    assert (world.last_start().last_result, world.last_start().last_failure) == ("late", None)


@pytest.mark.parametrize(("finished_at", "state"), [(69, "succeeded"), (71, "timed_out")])
def test_a_timeout_is_corrected_only_if_the_run_finished_within_it(world, finished_at, state):
    start = first_start(world, timeout=10)
    world.claim(start)
    world.advance_to(80)
    world.complete(start, time=finished_at)
    assert world.run(60).state == state


def test_a_completion_corrects_a_miss(world):
    start = first_start(world, claims=True, catchup_window=10)
    world.advance_to(80)
    world.complete(start)
    assert (world.run(60).state, world.run(60).reason, world.run(60).cause) == ("succeeded", None, None)


@pytest.mark.parametrize("status", ["cancelled", "terminated"])
@pytest.mark.parametrize(("limit", "verdict"), [("timeout", "timed_out"), ("heartbeat_timeout", "lost")])
def test_obeying_the_terminate_does_not_overwrite_the_verdict(world, limit, verdict, status):
    start = first_start(world, **{limit: 10})
    world.claim(start)
    world.advance_to(70)
    world.complete(start, status)
    assert world.run(60).state == verdict


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (3, 2, 1, 0), (1, 3, 0, 2)])
def test_last_result_and_last_failure_follow_close_time(world, order):
    world.put(overlap="allow_all")
    run_ids = [world.trigger() for _ in order]
    world.advance(10)
    for index in order:
        status = "succeeded" if index < 2 else "failed"
        world.complete(run_ids[index], status, time=index + 1, result=index, error=f"error {index}")
    world.trigger()
    assert (world.last_start().last_result, world.last_start().last_failure) == (1, "error 3")


@pytest.mark.parametrize("time", ["2031-01-01T00:00:00Z", ORIGIN * 1_000])
def test_a_close_time_in_the_future_is_now(world, time):
    run_id = first_start(world).run_id
    world.report({"type": "completed", "run_id": run_id, "status": "succeeded", "time": time})
    assert world.run(60).close_time == 60


def test_only_skips_after_the_close_time_are_blamed_on_the_late_callback(world):
    holder = first_start(world)
    world.advance_to(250)
    world.restart()
    world.complete(holder, time=150)
    assert [run.cause for run in world.runs()] == [None, "previous_run", "late_callback", "late_callback"]
    assert {run.reason for run in world.runs()[1:]} == {"overlap"}


@pytest.mark.parametrize(("finished_at", "cause"), [(135, "late_callback"), (145, "previous_run")])
def test_an_expiry_after_the_close_time_is_blamed_on_the_late_callback(world, finished_at, cause):
    holder = first_start(world, overlap="buffer_one", catchup_window=20)
    world.advance_to(150)
    world.complete(holder, time=finished_at)
    assert (world.run(120).reason, world.run(120).cause) == ("buffer_expired", cause)


def test_a_completion_stuck_in_the_callback_queue_delays_the_next_time_and_skips_nothing(world):
    holder = first_start(world)
    world.queue("callback").hold()
    world.complete(holder, time=60)
    world.advance_to(150)
    assert world.outcomes() == [(60, "queued"), (120, "buffered")]
    world.heal()
    assert world.outcomes() == [(60, "succeeded"), (120, "queued")]


def test_a_late_callback_is_not_blamed_for_what_another_run_blocked(world):
    lost = first_start(world, heartbeat_timeout=70)
    world.claim(lost)
    world.advance_to(250)
    world.complete(lost, time=100)
    assert [run.cause for run in world.runs()] == [None, "late_callback", None, "no_worker"]


@pytest.mark.parametrize("size", [257 * 1024, 5 * 1024 * 1024])
def test_a_completion_with_an_oversize_result_closes_its_run(world, size):
    reply = world.complete(first_start(world), result="x" * size)
    assert (reply.error.code, reply.error.message[:7]) == ("too_large", "result:")
    assert (world.run(60).state, world.run(60).result) == ("succeeded", None)
