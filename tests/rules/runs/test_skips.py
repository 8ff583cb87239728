"""`skip`, for a time that is still to come, one that waits and one that has failed."""

import pytest

from dueline.node.recovery import recover_store
from dueline.rules.runs.effects import Prefetched
from dueline.rules.runs.recovery import recover
from tests.rules.runs.helpers import assert_each_time_has_one_outcome, first_start, nominal_times, work_off
from tests.support.world_clock import ORIGIN, at

SKIPPED = "skipped: by_request"


def skip(world, time=None, **fields):
    return world.command("skip", time=None if time is None else at(time), **fields)


def test_each_skip_without_a_time_takes_one_more_but_a_repeat_or_a_dry_run_does_not(world):
    world.put(every=60)
    for fields in ({"request_id": "a"}, {"request_id": "a"}, {"dry_run": True}, {}, {"time": 60}):
        skip(world, **fields)
    assert world.outcomes() == [(60, SKIPPED), (120, SKIPPED)]
    assert world.metric("schedule_runs_total", state="skipped", reason="by_request") == 2


@pytest.mark.parametrize(
    "definition",
    [{}, {"catchup": "each"}, {"catchup": "latest"}, {"catchup_window": 600}, {"overlap": "allow_all"}],
)
def test_an_outage_leaves_each_time_one_outcome_and_runs_no_skipped_one(world, definition):
    world.put(every=60, **definition)
    times = [60, 900, 960, 2_700, 3_000]
    for time in times:
        skip(world, time)
    world.restart(down_for=3_010)
    world.advance(1)
    assert not set(nominal_times(work_off(world))) & set(times)
    assert [time for time, outcome in world.outcomes() if outcome == SKIPPED] == times
    assert_each_time_has_one_outcome(world.runs(), 60, 3_000, 60)


def test_a_time_of_a_pause_stays_skipped_when_the_resume_catches_up(world):
    world.put(every=60, paused=True)
    world.advance_to(190)
    skip(world, 120)
    world.command("resume", catch_up=True)
    assert nominal_times(work_off(world)) == [60, 180]


def test_a_waiting_run_is_closed(world):
    first_start(world, overlap="buffer_all")
    world.advance_to(121)
    assert skip(world, 120).earlier_state == "deferred"
    assert nominal_times(work_off(world)) == [60]
    assert world.outcomes() == [(60, "succeeded"), (120, SKIPPED)]


def test_one_time_is_taken_out_of_a_row_that_stands_for_many(world):
    world.put(every=60, catchup_window=30)
    world.restart(down_for=350)
    skip(world, 180)
    rows = [(run.nominal_time, run.count, run.state, run.skip_time) for run in world.runs()]
    assert rows == [(60, 2, "missed", None), (180, 1, "missed", 350), (240, 2, "missed", None)]


def test_a_run_that_has_begun_or_succeeded_is_not_skipped(world):
    start, request = first_start(world), {"type": "skip", "schedule": "job", "time": at(60)}
    assert world.request(request).error.message.endswith("is queued; cancel it, and then skip it")
    world.complete(start)
    assert world.request(request).error.message.endswith("has succeeded, so there is nothing to skip")


def test_a_start_that_no_worker_has_claimed_is_skipped_and_its_claim_refused(world):
    start = first_start(world, claims=True)
    skip(world, 60)
    assert world.claim(start) is False


@pytest.mark.parametrize("is_reset", [False, True])
def test_a_recovery_keeps_the_times_that_were_skipped_ahead(world, is_reset):
    world.put(every=60)
    skip(world, 600)
    if is_reset:
        world.advance_to(300)
    world.stop()
    now = world.clock.now = ORIGIN + (0 if is_reset else 700)
    summary = recover_store(world.store, now, now)
    assert (summary.cursors_reset, summary.due_times_in_gap) == ((1, 0) if is_reset else (0, 10))
    world.start()
    world.advance_to(720)
    assert world.run(600).reason == "by_request"
    assert_each_time_has_one_outcome(world.runs(), 60, 720, 60)


def test_a_reset_does_not_rewrite_a_skip_that_it_leaves_in_the_past(world):
    world.put(every=60)
    skip(world, 120)
    skip(world, 600)
    [schedule], now = world.store.schedules.load(["default/job"]).values(), ORIGIN + 200
    written = recover(schedule, [], Prefetched(), now, now, is_reset=True).transition.runs.values()
    assert [run.nominal_time - ORIGIN for run in written] == [600]
