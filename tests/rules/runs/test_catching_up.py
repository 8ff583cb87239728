"""`resume` with `catch_up`, and `catchup = "each"`: late times run one after another."""

import pytest

from dueline.rules.runs import buffer, generation
from tests.rules.runs.helpers import assert_each_time_has_one_outcome, first_start, nominal_times, work_off
from tests.support.world_clock import at

SERIAL_POLICIES = ("skip", "buffer_one", "buffer_all", "cancel_other", "terminate_other")


def after_a_pause(world, until, **definition):
    world.put(**{"every": 60, "paused": True, **definition})
    world.advance_to(until)
    world.command("resume", catch_up=True)


def after_an_outage(world, until, **definition):
    world.put(**{"every": 60, "catchup": "each", **definition})
    world.restart(down_for=until)


def work_until(world, end, job_seconds):
    """Plays one worker, which takes `job_seconds` over each start."""
    while world.now < end:
        starts = world.take_starts()
        assert len(starts) <= 1
        world.advance(job_seconds if starts else 1)
        for start in starts:
            world.complete(start)


@pytest.fixture(params=[after_a_pause, after_an_outage])
def fall_behind(request):
    return request.param


@pytest.fixture
def buffer_of_four(monkeypatch):
    for module in (generation, buffer):
        monkeypatch.setattr(module, "MAX_WAITING_STARTS", 4)


@pytest.mark.parametrize("backend", ["v1", "v2"])
@pytest.mark.parametrize("overlap", SERIAL_POLICIES)
def test_each_late_time_runs_in_order_and_so_do_those_that_fall_due_meanwhile(
    world, fall_behind, overlap, backend
):
    fall_behind(world, 310, overlap=overlap, backend=backend)
    work_until(world, 1_000, job_seconds=35)
    assert world.outcomes()[:16] == [(time, "succeeded") for time in range(60, 961, 60)]
    assert nominal_times(world.starts())[:16] == list(range(60, 961, 60))
    assert not world.controls()


def test_under_allow_all_the_late_times_start_together(world, fall_behind):
    fall_behind(world, 190, overlap="allow_all")
    assert nominal_times(world.starts()) == [60, 120, 180]


def test_overlap_applies_again_once_the_buffer_is_empty(world, fall_behind):
    fall_behind(world, 130)
    work_off(world)
    world.advance_to(250)
    assert world.outcomes()[2:] == [(180, "queued"), (240, "skipped: overlap")]


@pytest.mark.parametrize("overlap", ["skip", "cancel_other"])
def test_a_job_that_outlasts_its_interval_does_not_stay_behind_for_ever(world, fall_behind, overlap):
    fall_behind(world, 190, overlap=overlap)
    work_until(world, 1_500, job_seconds=100)
    assert world.outcomes()[:3] == [(60, "succeeded"), (120, "succeeded"), (180, "succeeded")]
    assert world.last_start().nominal_time >= world.now - 160
    assert not world.runs(state="deferred")


def test_each_leaves_times_that_are_not_late_to_overlap(world):
    first_start(world, catchup="each")
    world.advance_to(130)
    assert world.outcomes() == [(60, "queued"), (120, "skipped: overlap")]


def test_one_late_night_waits_for_the_run_before_it(world):
    world.put(every="24h", catchup="each", timeout="3d")
    world.restart(down_for=86_400)
    world.restart(down_for=90_000)
    assert nominal_times(work_off(world)) == [86_400, 172_800]


def test_by_default_an_outage_runs_the_oldest_time_and_skips_the_rest(world):
    after_an_outage(world, 190, catchup="all")
    assert nominal_times(work_off(world)) == [60]
    assert sum(run.count for run in world.runs() if run.reason == "overlap") == 2


def test_latest_still_runs_only_the_newest_time_of_a_pause(world):
    after_a_pause(world, 190, catchup="latest")
    assert nominal_times(work_off(world)) == [180]


def test_the_catchup_window_still_applies(world, fall_behind):
    fall_behind(world, 250, catchup_window=150)
    assert nominal_times(work_off(world)) == [120, 180, 240]


def test_a_catch_up_outlives_a_restart(world, fall_behind):
    fall_behind(world, 190)
    world.restart(down_for=120)
    work_off(world)
    assert world.outcomes() == [(time, "succeeded") for time in range(60, 301, 60)]


@pytest.mark.parametrize("every", [2, 60])
@pytest.mark.parametrize("edits", [False, True])
def test_more_late_times_than_the_buffer_holds_all_run(world, fall_behind, buffer_of_four, every, edits):
    fall_behind(world, 20.5 * every, every=every)
    if edits:
        world.put(every=every, input="new")
    for _ in range(120):
        assert len(world.runs(state="deferred")) <= 4
        work_off(world)
        world.advance(1)
    work_off(world)
    due = list(range(every, int(world.now) + 1, every))
    assert nominal_times(world.starts()) == due
    assert world.outcomes() == [(time, "succeeded") for time in due]


def test_why_and_doctor_know_a_long_catch_up(world, buffer_of_four):
    world.store.leases.renew(world.node.name, 86_400)
    after_a_pause(world, 1_210)
    world.claim(world.last_start())
    world.advance(45)
    assert "for its turn in a catch-up" in world.command("why", time=at(120)).explanation
    assert "A catch-up has filled the buffer" in world.command("why", time=at(600)).explanation
    assert "generator_late" not in [finding.code for finding in world.command("doctor").findings]


def test_why_suggests_each_for_a_time_that_an_outage_cost(world):
    after_an_outage(world, 190, catchup="all")
    assert 'catchup = "each"' in str(world.command("why", time=at(120)))


def test_a_pause_skips_the_times_that_were_held_back(world, fall_behind, buffer_of_four):
    fall_behind(world, 1_210)
    world.command("pause")
    assert {run.reason for run in world.runs()[1:]} == {"paused"}
    assert_each_time_has_one_outcome(world.runs(), 60, 1_200, 60)


def test_new_times_leave_a_record_of_those_that_were_held_back(world, fall_behind, buffer_of_four):
    fall_behind(world, 1_210)
    world.put(every=3_600)
    assert world.runs()[-1].reason == "buffer_overrun"
    assert_each_time_has_one_outcome(world.runs(), 60, 1_200, 60)


@pytest.mark.parametrize("command", ["pause", "delete_schedule"])
def test_withdrawing_held_back_times_excuses_the_deadlines_that_have_not_passed(
    world, buffer_of_four, command
):
    after_an_outage(world, 1_210, sla={"expected_start_time": "+100s", "expected_end_time": "+400s"})
    world.advance(10)
    world.command(command)
    world.advance(600)
    breached = [(v.nominal_time, v.violation_type) for v in world.listing("list_violations", "job")]
    assert sorted(t for t, kind in breached if kind == "START_TIME_BREACH") == list(range(60, 1_081, 60))
    assert sorted(t for t, kind in breached if kind == "END_TIME_BREACH") == list(range(60, 781, 60))
    assert_each_time_has_one_outcome(world.runs(), 60, 1_200, 60)


def test_doctor_does_not_blame_the_generator_for_times_that_were_held_back(world, buffer_of_four):
    world.store.leases.renew(world.node.name, 86_400)
    after_a_pause(world, 1_210)
    work_until(world, 2_200, job_seconds=25)
    assert [finding.code for finding in world.command("doctor").findings if finding.fault == "system"] == []
    assert "for room in the buffer" in world.command("why", time=at(1_260)).explanation


def test_doctor_does_not_blame_the_generator_when_a_long_run_ends_a_catch_up(world, buffer_of_four):
    world.store.leases.renew(world.node.name, 86_400)
    after_a_pause(world, 1_210, catchup_window=1_300)
    work_until(world, 2_400, job_seconds=55)
    world.advance(1_500)
    assert any(run.reason == "buffer_overrun" and run.count > 1 for run in world.runs())
    assert "generator_late" not in [finding.code for finding in world.command("doctor").findings]


def breached_times(world):
    return sorted((each.nominal_time, each.count) for each in world.listing("list_violations", "job"))


def test_a_pause_excuses_held_back_times_from_the_deadlines_of_an_earlier_definition(world, buffer_of_four):
    after_an_outage(world, 1_210, sla={"expected_end_time": "+2000s"})
    world.put(every=60, catchup="each")
    world.command("pause")
    world.advance(4_000)
    assert breached_times(world) == [(60, 1)]
    assert world.command("why", time=at(900)).deadlines == []


def test_a_pause_excuses_any_number_of_held_back_times(world):
    after_an_outage(world, 20_000, every=1, sla={"expected_end_time": "+6h"})
    world.command("pause")
    world.restart(down_for=50_000)
    world.advance(20)
    assert breached_times(world) == [(1, 1)]


def test_times_that_a_pause_withdrew_are_not_at_risk(world, buffer_of_four):
    world.put(every=60, catchup="each", sla={"expected_end_time": "+2000s"})
    work_until(world, 230, job_seconds=10)
    world.restart(down_for=1_000)
    world.command("pause")
    work_off(world)
    world.advance(4_000)
    assert world.notices("sla") == []


def test_a_pause_on_failure_excuses_no_held_back_time(world, buffer_of_four):
    after_an_outage(world, 1_210, pause_on_failure=True, sla={"expected_end_time": "+2000s"})
    world.complete(world.last_start(), "failed")
    world.advance_to(3_230)
    assert breached_times(world) == [(time, 1) for time in range(60, 1_201, 60)]


def test_a_time_that_a_pause_excuses_is_skipped_though_jitter_still_holds_it(world, buffer_of_four):
    after_an_outage(world, 359, jitter=59, sla={"expected_end_time": "+2000s"})
    world.advance_to(360)
    world.command("pause")
    world.command("resume")
    assert world.outcomes()[-1] == (360, "skipped: paused")
