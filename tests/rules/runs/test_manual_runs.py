"""Triggers and backfills."""

import pytest

from tests.rules.runs.helpers import first_start, nominal_times, work_off
from tests.support.world_clock import DAY, HOUR, at


def test_a_trigger_may_bring_its_own_input(world):
    world.put(input="usual", overlap="allow_all")
    world.trigger()
    world.trigger(input=False)
    assert [(start.manual, start.input) for start in world.starts()] == [(True, "usual"), (True, False)]


@pytest.mark.parametrize(
    ("overlap", "state"), [(None, "skipped"), ("buffer_all", "deferred"), ("allow_all", "queued")]
)
def test_a_trigger_follows_the_policy_of_the_schedule_unless_it_brings_one(world, overlap, state):
    first_start(world)
    assert world.run(world.trigger(overlap=overlap)).state == state


@pytest.mark.parametrize("obstacle", [{"paused": True}, {"remaining_actions": 0}])
def test_manual_runs_ignore_pause_exhaustion_and_the_catchup_window(world, obstacle):
    world.put(every=60, catchup_window=10, overlap="buffer_all", **obstacle)
    world.trigger()
    world.trigger()
    world.backfill(-DAY, -DAY + 60)
    world.advance(100)
    assert nominal_times(work_off(world)) == [0, 0, -DAY, -DAY + 60]


def test_a_backfill_runs_every_time_between_inclusive_bounds_even_under_skip(world):
    world.put(every="1h")
    backfill_id = world.backfill(-3 * HOUR, -HOUR)
    assert len(world.starts()) == 1
    starts = work_off(world)
    assert nominal_times(starts) == [-3 * HOUR, -2 * HOUR, -HOUR]
    assert [start.previous_nominal_time for start in starts] == [-4 * HOUR, -3 * HOUR, -2 * HOUR]
    assert {(run.manual, run.backfill_id) for run in world.runs()} == {(True, backfill_id)}
    assert world.describe().backfills == []


@pytest.mark.parametrize(("own", "given"), [("allow_all", None), ("skip", "allow_all")])
def test_a_backfill_under_allow_all_starts_its_runs_together(world, own, given):
    world.put(every="1h", overlap=own)
    world.backfill(-3 * HOUR, -HOUR, overlap=given)
    assert len(world.starts()) == 3


def test_backfill_bounds_without_an_offset_are_in_the_zone_of_the_schedule(world):
    world.put(every="1h", timezone="Asia/Tokyo")
    world.command("backfill", **{"from": "2030-01-07T08:00:00", "to": "2030-01-07T08:00:00"})
    assert nominal_times(world.starts()) == [-HOUR]


def test_a_backfill_that_ends_before_it_begins_is_refused(world):
    world.put(every=60)
    reply = world.request({"type": "backfill", "schedule": "job", "from": at(0), "to": at(-60)})
    assert (reply.error.code, reply.error.message[:5]) == ("invalid", "from:")


def test_a_backfill_of_a_time_that_has_run_is_another_run(world):
    world.complete(first_start(world))
    world.backfill(60, 60)
    assert world.outcomes() == [(60, "succeeded"), (60, "queued")]


def test_a_backfill_holds_the_slot_against_regular_starts(world):
    world.put(every=60)
    world.backfill(-120, -60)
    world.advance_to(60)
    assert world.run(60).reason == "overlap"


@pytest.mark.parametrize("overlap", ["buffer_one", "buffer_all"])
def test_a_deferred_regular_start_goes_ahead_of_the_backfill(world, overlap):
    world.put(every=60, overlap=overlap)
    world.backfill(-180, -60)
    world.advance_to(60)
    assert nominal_times(work_off(world)) == [-180, 60, -120, -60]


def test_a_backfill_goes_on_after_restarts_and_lost_messages_with_no_time_lost_or_doubled(world):
    world.put(every=60, paused=True)
    world.backfill(-200 * 60, -60)
    done = []
    for number in range(200):
        if number % 30 == 0:
            world.restart()
        if number == 70:
            world.queue("generator").drop()
        if not world.work_queue():
            world.heal()
            world.advance(6)
        (start,) = world.take_starts()
        world.complete(start)
        done.append(start)
    assert nominal_times(done) == list(range(-200 * 60, 0, 60))
    assert world.take_starts() == []


def test_a_backfill_keeps_the_times_that_it_began_with_through_an_edit(world):
    world.put(every=60, paused=True)
    world.backfill(-120 * 60, -60)
    world.put(every=7, paused=True)
    assert nominal_times(work_off(world)) == list(range(-120 * 60, 0, 60))


def test_only_unsuccessful_leaves_out_what_succeeded_or_is_under_way(world):
    world.complete(first_start(world))
    world.advance_to(120)
    world.complete(world.last_start(), "failed")
    world.advance_to(250)
    world.take_starts()
    world.backfill(0, 240, only="unsuccessful")
    world.complete(world.run(180), "failed")
    assert nominal_times(work_off(world)) == [0, 120, 240]
    world.backfill(0, 240, only="unsuccessful")
    assert nominal_times(work_off(world)) == [180]


@pytest.mark.parametrize("fields", [{"type": "trigger"}, {"type": "backfill", "from": at(0), "to": at(0)}])
def test_a_request_id_makes_a_repeat_harmless_for_a_day(world, fields):
    world.put(every="1d", paused=True, protocol="send")
    command = {"schedule": "job", "request_id": "once", **fields}
    first, second = world.request([command, command])
    world.restart(down_for=DAY - 1)
    assert world.request(command) == first == second
    assert len(world.starts()) == 1
    world.advance(2)
    assert world.request(command) != first
    assert len(world.starts()) == 2


def test_a_trigger_that_was_answered_survives_a_crash(world):
    world.put()
    world.queue("executor").drop()
    run_id = world.trigger()
    world.heal()
    world.restart(down_for=5)
    world.advance(2)
    assert [start.run_id for start in world.starts()] == [run_id]


def test_an_allow_all_backfill_keeps_pace_with_its_workers(world):
    world.put(every=1, overlap="allow_all", paused=True)
    world.work_queue().confirm_after(1)
    world.backfill(-2_000, -1)
    world.claim(world.last_start())
    world.advance(20)
    assert len(world.starts()) <= 501
    world.heal()
    assert sorted(nominal_times(work_off(world))) == list(range(-2_000, 0))


def test_cancelling_a_backfill_drops_what_it_has_not_sent(world):
    world.put(every=60)
    world.command("cancel_run", run_id=world.backfill(-DAY, -60))
    assert len(work_off(world)) == 1
    assert (world.describe().backfills, world.describe().buffer) == ([], [])


def test_a_delete_ends_a_backfill(world):
    world.put(every=60)
    world.backfill(-DAY, -60)
    world.command("delete_schedule")
    world.put(every=60)
    assert len(work_off(world)) == 1
