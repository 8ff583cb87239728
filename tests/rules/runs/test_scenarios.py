"""Situations that broke other schedulers."""

import pytest

from tests.rules.runs.helpers import first_actual_time, first_start, nominal_times, work_off
from tests.support.world_clock import DAY, HOUR, MINUTE


@pytest.mark.parametrize("interruption", ["edit", "edit of the times", "completion", "restart"])
def test_scenario_07_nothing_between_a_nominal_time_and_its_jittered_time_loses_it(world, interruption):
    definition = {"every": 60, "jitter": 50}
    actual_time = first_actual_time(**definition)
    assert actual_time > 61
    world.put(**definition)
    earlier = world.trigger(overlap="allow_all")
    world.advance_to((60 + actual_time) / 2)
    {
        "edit": lambda: world.put(**definition, description="edited"),
        "edit of the times": lambda: world.put(every="1d"),
        "completion": lambda: world.complete(earlier),
        "restart": world.restart,
    }[interruption]()
    world.advance_to(119)
    assert nominal_times(world.starts()) == [0, 60]
    assert world.run(60).sent_time == pytest.approx(actual_time)


def test_scenario_08_a_daily_time_moved_later_does_not_run_before_it(world):
    world.put(cron="30 13 * * *")
    world.advance_to(12 * HOUR + 20 * MINUTE, stride=HOUR)
    world.put(cron="0 16 * * *")
    world.advance_to(16 * HOUR - 1, stride=10 * MINUTE)
    assert world.runs() == []
    world.advance(1)
    assert world.outcomes() == [(16 * HOUR, "queued")]


def test_scenario_09_two_triggers_in_one_second_are_two_runs(world):
    world.put(overlap="allow_all")
    run_ids = {world.trigger(), world.trigger()}
    assert len(run_ids) == 2
    assert {start.run_id for start in world.starts()} == run_ids


def test_scenario_10_a_node_that_wakes_after_a_takeover_is_refused(world):
    world.put(every=10, protocol="send", overlap="allow_all")
    world.advance_to(25)
    world.node.freeze()
    world.advance_to(35)
    world.add_node().start()
    world.advance_to(59)
    world.node.thaw()
    world.advance_to(100)
    assert world.shard_of() not in world.node.fences
    assert world.metric("dueline_fence_rejections_total") >= 1
    # The frozen node was dealt some of the orders, so those starts came late.
    assert sorted(nominal_times(world.starts())) == nominal_times(world.runs()) == list(range(10, 110, 10))


def test_scenario_11_a_failover_just_before_the_due_time_does_not_lose_it(world):
    world.put(cron="*/15 * * * *")
    world.advance_to(14 * MINUTE + 45)
    world.stop()
    world.advance(10)
    world.add_node().start()
    world.advance_to(16 * MINUTE)
    assert [run.sent_time for run in world.runs()] == [15 * MINUTE]


def test_scenario_12_a_dead_worker_does_not_block_the_schedule(world):
    start = first_start(world)
    world.advance(5)
    world.claim(start)
    world.advance_to(180)
    assert world.outcomes() == [(60, "lost"), (120, "skipped: overlap"), (180, "queued")]


def test_scenario_13_a_restart_of_the_scheduler_does_not_lose_a_healthy_run(world):
    start = first_start(world)
    world.claim(start)
    world.restart(down_for=100)
    world.advance(20)
    assert world.heartbeat(start)
    assert world.outcomes() == [(60, "running"), (120, "skipped: overlap"), (180, "skipped: overlap")]


@pytest.mark.parametrize("role", ["callback", "invoker"])
@pytest.mark.parametrize("during_its_turn", [False, True])
def test_scenario_14_a_completion_survives_the_death_of_the_node(world, role, during_its_turn):
    start = first_start(world)
    if during_its_turn:
        world.node.crash_after_commit(role)
    else:
        world.node.freeze(role)
    assert world.complete(start) is None
    world.restart(down_for=60)
    assert world.outcomes() == [(60, "succeeded"), (120, "queued")]


def test_scenario_15_after_a_long_outage_the_times_within_the_window_run_in_order(world):
    world.put(every="1m", catchup_window="10m", overlap="buffer_all")
    world.restart(down_for=101 * MINUTE)
    assert nominal_times(work_off(world)) == [minute * MINUTE for minute in range(92, 102)]
    assert [(run.reason, run.count) for run in world.runs(state="missed")] == [("not_buffered", 91)]
    assert world.metric("schedule_missed_catchup_window_total", reason="not_buffered") == 91
    assert world.timer("schedule_generate_latency") == (1, 100 * MINUTE)


@pytest.mark.parametrize("times", [{"every": 1}, {"cron": "* * * * * *"}])
def test_scenario_16_a_jump_of_ten_years_costs_a_few_range_rows(world, times):
    world.put(**times)
    world.step_clock(3_650 * DAY)
    runs = world.runs()
    assert [run.reason for run in runs if run.count > 1] == ["not_buffered", "overlap", "buffer_overrun"]
    assert len(runs) == 6
    assert sum(run.count for run in runs) == pytest.approx(3_650 * DAY, rel=0.01)
    work_off(world)
    world.advance(1)
    assert world.last_start().nominal_time == 3_650 * DAY + 1


@pytest.mark.parametrize("then", ["nothing", "restart", "edit", "delete and put"])
def test_scenario_17_a_clock_that_jumps_back_repeats_nothing(world, then):
    definition = {"every": "10m", "protocol": "send"}
    world.put(**definition)
    world.advance_to(70 * MINUTE, stride=MINUTE)
    world.step_clock(-HOUR)
    if then == "restart":
        world.restart()
    if then == "delete and put":
        world.command("delete_schedule")
    if then in ("edit", "delete and put"):
        world.put(**definition, description="edited")
    world.advance_to(90 * MINUTE, stride=MINUTE)
    assert nominal_times(world.starts()) == [minute * MINUTE for minute in range(10, 100, 10)]


def test_scenario_19_a_claim_after_25_days_is_refused(world):
    world.put(at="2030-01-07T00:01:00Z", catchup_window="1h")
    world.advance_to(60)
    world.advance(25 * DAY, stride=DAY)
    assert world.claim(world.last_start()) is False
    assert world.run(60).start_time is None


def test_scenario_20_an_expired_waiter_does_not_strand_the_next(world):
    holder = first_start(world, overlap="buffer_all", catchup_window=150)
    world.advance_to(280)
    world.complete(holder)
    assert world.outcomes() == [
        (60, "succeeded"),
        (120, "missed: buffer_expired"),
        (180, "queued"),
        (240, "deferred"),
    ]


def test_scenario_21_a_start_that_awaits_its_confirm_holds_the_slot(world):
    world.work_queue().confirm_after(5)
    world.put(every=2)
    world.advance_to(4)
    assert world.outcomes() == [(2, "dispatching"), (4, "skipped: overlap")]


def test_scenario_22_ten_backfills_all_advance_and_leave_room(world):
    world.put(every=60, overlap="buffer_all")
    backfill_ids = {world.backfill(-(day + 1) * DAY, -day * DAY - 60) for day in range(10)}
    assert len(world.describe().buffer) <= 500
    world.advance_to(60)
    triggered = world.trigger()
    for _ in range(33):
        world.complete(*world.take_starts())
    assert world.run(60).state == world.run(triggered).state == "succeeded"
    assert {run.backfill_id for run in world.runs(state="succeeded")} == backfill_ids | {None}
    assert world.runs(state=["missed", "skipped"]) == []
