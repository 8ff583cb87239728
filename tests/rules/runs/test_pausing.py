"""Pause, resume and remaining_actions."""

import pytest

from tests.rules.runs.helpers import first_actual_time, first_start, nominal_times, work_off
from tests.support.world_clock import at


def test_a_paused_schedule_generates_nothing_and_a_resume_does_not_catch_up(world):
    world.put(every=60)
    world.command("pause", note="maintenance")
    world.advance_to(200)
    assert (world.describe().paused, world.describe().note) == (True, "maintenance")
    world.command("resume")
    world.advance_to(240)
    assert world.outcomes() == [(240, "queued")]
    assert not world.describe().paused


def test_a_resume_with_catch_up_runs_the_times_of_the_pause_within_the_window(world):
    world.put(every=60, overlap="buffer_all", catchup_window=150)
    world.command("pause")
    world.advance_to(250)
    world.restart()
    world.command("resume", catch_up=True)
    assert nominal_times(work_off(world)) == [120, 180, 240]
    assert world.outcomes()[0] == (60, "missed: not_buffered")


def test_a_catch_up_covers_only_the_last_pause(world):
    world.put(every=60, overlap="buffer_all", paused=True)
    world.advance_to(130)
    world.command("resume")
    world.command("pause")
    world.advance_to(190)
    world.command("pause", note="still")
    world.advance_to(250)
    world.command("resume", catch_up=True)
    assert nominal_times(work_off(world)) == [180, 240]


def test_a_pause_skips_waiting_automatic_starts_and_spares_the_rest(world):
    holder = first_start(world, overlap="buffer_all")
    world.advance_to(130)
    triggered = world.trigger()
    world.command("pause")
    assert world.outcomes() == [(60, "queued"), (120, "skipped: paused"), (130, "deferred")]
    world.complete(holder)
    assert world.last_start().run_id == triggered


@pytest.mark.parametrize(("resumed", "outcome"), [(True, "queued"), (False, "skipped: paused")])
def test_a_start_held_back_by_jitter_is_judged_when_its_time_comes(world, resumed, outcome):
    actual_time = first_actual_time(every=60, jitter=60)
    world.put(every=60, jitter=60)
    world.advance_to((60 + actual_time) / 2)
    world.command("pause")
    assert world.outcomes() == [(60, "buffered")]
    if resumed:
        world.command("resume")
    world.advance_to(actual_time)
    assert world.outcomes() == [(60, outcome)]


def test_times_due_before_a_pause_are_accounted_for_when_the_generator_lags(world):
    world.put(every=60)
    world.node.freeze("generator")
    world.advance_to(70)
    world.command("pause")
    world.node.thaw()
    world.advance(10)
    assert world.outcomes() == [(60, "skipped: paused")]


def test_remaining_actions_limits_the_automatic_starts(world):
    world.put(every=60, remaining_actions=2, protocol="send")
    assert world.describe().next_times == [60, 120]
    world.advance_to(300)
    assert world.outcomes() == [(60, "sent"), (120, "sent")]
    assert (world.describe().state, world.describe().next_times) == ("exhausted", [])


def test_skips_triggers_and_retries_use_no_action(world):
    start = first_start(world, remaining_actions=3, retry={"tries": 2})
    world.complete(start, "failed")
    world.advance_to(130)
    world.trigger(overlap="allow_all")
    assert len(world.starts()) == 3
    assert world.describe().remaining_actions == 2


def test_starts_that_wait_when_the_last_action_is_used_are_skipped(world):
    first_start(world, remaining_actions=2, overlap="buffer_all")
    world.advance_to(190)
    work_off(world)
    assert world.outcomes() == [(60, "succeeded"), (120, "succeeded"), (180, "skipped: exhausted")]


def test_a_catch_up_under_allow_all_stops_at_the_last_action(world):
    world.put(every=60, remaining_actions=2, overlap="allow_all")
    world.restart(down_for=250)
    assert nominal_times(world.starts()) == [60, 120]
    assert {run.reason for run in world.runs()[2:]} == {"exhausted"}


def test_an_expired_start_uses_no_action(world):
    holder = first_start(world, remaining_actions=2, overlap="buffer_all", catchup_window=10)
    world.advance_to(140)
    world.complete(holder)
    world.advance_to(180)
    assert world.outcomes() == [(60, "succeeded"), (120, "missed: buffer_expired"), (180, "queued")]


def test_a_start_that_the_broker_never_took_gives_its_action_back(world):
    world.work_queue().refuse()
    world.put(every=60, remaining_actions=1, catchup_window=10)
    world.advance_to(100)
    world.heal()
    world.advance_to(200)
    assert world.outcomes() == [(60, "missed: buffer_expired"), (120, "queued")]
    assert world.describe().info.missed_catchup_window == 1


def test_an_edit_keeps_the_actions_used_unless_it_changes_their_number(world):
    first_start(world, remaining_actions=1, protocol="send")
    world.put(every=30, remaining_actions=1, protocol="send")
    world.advance_to(200)
    assert len(world.starts()) == 1
    world.put(every=30, remaining_actions=2, protocol="send")
    world.advance_to(400)
    assert nominal_times(world.starts()) == [60, 210, 240]


def test_a_resume_does_not_revive_an_exhausted_schedule(world):
    first_start(world, remaining_actions=1, protocol="send")
    world.command("pause")
    world.advance_to(130)
    world.command("resume", catch_up=True)
    world.advance_to(200)
    assert world.outcomes() == [(60, "sent")]


def test_a_late_at_on_a_paused_schedule_does_not_run(world):
    world.put(at=at(-5), paused=True)
    assert world.outcomes() == [(-5, "skipped: paused")]
