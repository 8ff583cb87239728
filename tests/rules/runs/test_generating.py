"""Cursors, jitter, `at` times and catching up."""

import pytest

from tests.rules.runs.helpers import (
    assert_each_time_has_one_outcome,
    first_actual_time,
    nominal_times,
    work_off,
)
from tests.support.world_clock import DAY, HOUR, at


def test_the_cursor_starts_at_creation(world):
    world.advance_to(150)
    world.put(every=60)
    world.advance_to(180)
    assert world.outcomes() == [(180, "queued")]


def test_start_and_end_are_inclusive(world):
    world.put(every=60, start=at(120), end=at(240), protocol="send")
    world.advance_to(400)
    assert nominal_times(world.starts()) == [120, 180, 240]


def test_a_schedule_with_no_times_runs_only_when_triggered(world):
    world.put()
    world.advance_to(120)
    assert world.runs() == []
    run_id = world.trigger()
    assert [start.run_id for start in world.starts()] == [run_id]


def test_jitter_delays_a_start_by_less_than_the_gap(world):
    world.put(every=60, jitter="10m", protocol="send")
    world.advance_to(659.999)
    runs = world.runs()
    assert nominal_times(runs) == list(range(60, 660, 60))
    delays = {round(run.actual_time - run.nominal_time, 3) for run in runs}
    assert len(delays) > 5
    assert all(0 <= delay < 60 for delay in delays)
    assert all(run.sent_time == run.desired_time == run.actual_time for run in runs)


@pytest.mark.parametrize(
    ("age", "outcome"), [(0, "queued"), (HOUR - 1, "queued"), (HOUR + 1, "missed: not_buffered")]
)
def test_an_at_that_has_passed_is_due_at_once_for_an_hour(world, age, outcome):
    world.put(at=at(-age), catchup_window=10)
    assert world.outcomes() == [(-age, outcome)]


def test_an_at_put_late_has_the_put_as_its_actual_time(world):
    world.put(at=at(-100))
    assert (world.last_start().nominal_time, world.last_start().actual_time) == (-100, 0)


def test_each_at_of_a_list_fires_once(world):
    world.put(at=[at(90), at(-5), at(30)], protocol="send")
    world.advance_to(200)
    assert nominal_times(world.starts()) == [-5, 30, 90]


@pytest.mark.parametrize("time", [-30, 30])
def test_no_edit_restart_or_delete_makes_an_at_fire_twice(world, time):
    world.put(at=at(time), protocol="send")
    world.advance_to(40)
    world.put(at=at(time), protocol="send", description="edited")
    world.put(every="1d")
    world.put(at=at(time), protocol="send")
    world.restart()
    world.command("delete_schedule")
    world.put(at=at(time), protocol="send")
    world.advance(60)
    assert world.outcomes() == [(time, "sent")]
    assert len(world.starts()) == 1


def test_an_at_that_was_missed_among_others_gets_no_second_outcome(world):
    definition = {"at": [at(10), at(20), at(30)], "catchup_window": 10}
    world.put(**definition)
    world.restart(down_for=100)
    world.put(every="1d")
    world.put(**definition)
    assert_each_time_has_one_outcome(world.runs(), 10, 30, 10)
    assert world.starts() == []


def test_a_late_at_that_the_spec_skips_does_not_run(world):
    world.put(at=[at(-10), at(DAY)], skip=["2030-01-06"])
    assert world.runs() == []


def test_times_older_than_the_window_are_missed_and_the_rest_run_oldest_first(world):
    world.put(every=60, catchup_window=150, overlap="buffer_all")
    world.restart(down_for=330)
    assert nominal_times(work_off(world)) == [240, 300]
    missed = world.run(60)
    assert (missed.state, missed.reason, missed.cause) == ("missed", "not_buffered", "scheduler_delay")
    assert (missed.count, missed.last_nominal_time) == (3, 180)


def test_the_window_is_judged_by_actual_time(world):
    world.put(every="1h", jitter="1h", catchup_window=10)
    actual_time = first_actual_time(every="1h", jitter="1h")
    assert actual_time > HOUR + 10
    world.restart(down_for=actual_time + 9)
    assert world.outcomes() == [(HOUR, "queued")]


@pytest.mark.parametrize(("lateness", "outcome"), [(9, "queued"), (11, "missed: not_buffered")])
def test_the_window_is_at_least_ten_seconds(world, lateness, outcome):
    world.put(every=60, catchup_window=1)
    world.restart(down_for=60 + lateness)
    assert world.outcomes() == [(60, outcome)]


def test_a_catch_up_is_one_pass_that_fills_the_buffer_and_drops_the_rest(world):
    world.put(every=1, overlap="buffer_all")
    world.restart(down_for=1_500)
    runs = world.runs()
    assert_each_time_has_one_outcome(runs, 1, 1_500, 1)
    assert (runs[-1].nominal_time, runs[-1].reason, runs[-1].count) == (1_001, "buffer_overrun", 500)
    assert world.describe().info.buffer_dropped == 500


def test_a_start_that_finds_a_thousand_waiting_is_an_overrun(world):
    world.put(every=1, overlap="buffer_all")
    world.restart(down_for=1_000)
    world.advance(2)
    assert world.outcomes()[-2:] == [(1_001, "deferred"), (1_002, "missed: buffer_overrun")]
    assert (world.run(1_002).cause, world.run(1_002).blocked_by) == ("no_worker", world.run(1).run_id)
    assert len(world.describe().buffer) == 1_000


def test_under_latest_only_the_newest_time_of_a_catch_up_runs(world):
    world.put(every=60, catchup="latest", catchup_window=250, overlap="allow_all")
    world.restart(down_for=400)
    assert world.outcomes() == [(60, "missed: not_buffered"), (180, "skipped: coalesced"), (360, "queued")]
    assert_each_time_has_one_outcome(world.runs(), 60, 360, 60)


def test_latest_coalesces_nothing_that_is_on_time(world):
    world.put(every=1, catchup="latest", protocol="send")
    world.advance(5)
    assert nominal_times(world.starts()) == [1, 2, 3, 4, 5]


def test_a_distant_time_fires_on_time(world):
    world.put(cron="0 6 * * *")
    world.advance_to(6 * HOUR - 40, stride=HOUR)
    world.advance_to(6 * HOUR + 1)
    assert world.run(6 * HOUR).sent_time == 6 * HOUR
    assert world.describe().next_times[:2] == [DAY + 6 * HOUR, 2 * DAY + 6 * HOUR]
