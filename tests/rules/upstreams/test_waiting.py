"""A dependant waits for the due times of its period, and starts as soon as they have succeeded."""

import pytest

from dueline.messages.names import format_run_id
from tests.rules.upstreams.helpers import started, succeed, waits_for
from tests.support.world_clock import ORIGIN, at


def test_a_dependant_waits_and_is_released_by_the_success_on_another_shard(world):
    assert world.shard_of("up") != world.shard_of("down")
    world.put("up", every=60)
    world.put("down", every=60, after=["up"])
    world.advance_to(70)
    run = world.run(60, "down")
    assert (run.state, run.attempt, waits_for(run)) == ("deferred", -1, [("upstream", "up")])
    assert run.blocked_by == world.run(60, "up").run_id

    succeed(world, 60)
    (start,) = world.starts("down")
    assert (start.actual_time, start.desired_time) == (60, 70)
    assert (world.run(60, "down").waiting_for, world.run(60, "down").blocked_by) == ([], None)
    assert world.timer("schedule_upstream_wait") == (1, 10)


def test_it_needs_every_time_of_its_period_from_every_upstream(world):
    world.put("up", every=20, overlap="allow_all")
    world.put("fx", "finance", every=60)
    world.put("down", every=60, after=["up", {"schedule": "fx", "namespace": "finance"}])
    world.advance_to(61)
    assert waits_for(world.run(60, "down")) == [("upstream", "up"), ("upstream", "finance/fx")]
    succeed(world, 60)
    succeed(world, 20)
    world.complete(world.starts("fx")[0])
    run = world.run(60, "down")
    assert (waits_for(run), run.blocked_by) == ([("upstream", "up")], world.run(40, "up").run_id)
    succeed(world, 40)
    assert started(world) == [60]


def test_a_start_whose_upstream_has_succeeded_does_not_wait_and_meets_overlap(world):
    world.put("up", every=600, offset=10)
    world.put("down", every=60, after="up")
    world.advance_to(10)
    succeed(world, 10)
    world.advance_to(121)
    assert world.outcomes("down") == [(60, "queued"), (120, "skipped: overlap")]


@pytest.mark.parametrize("overlap", ["skip", "buffer_one", "cancel_other"])
@pytest.mark.parametrize("backend", ["v2", "v1"])
def test_released_starts_queue_for_the_slot_in_order_whatever_overlap_says(world, overlap, backend):
    world.put("up", every=60, overlap="allow_all")
    world.put("down", every=60, after="up", upstream_timeout="1h", overlap=overlap, backend=backend)
    world.advance_to(181)
    for time in (120, 180, 60):
        succeed(world, time)
    assert waits_for(world.run(60, "down")) == [("slot", "down")]
    for _ in range(3):
        world.complete(world.starts("down")[-1])
    assert (started(world), world.controls()) == ([120, 60, 180], [])


def test_a_trigger_neither_waits_nor_counts(world):
    world.put("up", every=60)
    world.put("down", every=60, after="up")
    world.advance_to(60)
    world.complete(world.run(60, "up").run_id, "failed")
    world.complete(world.trigger("up"))
    assert started(world) == []
    triggered = world.trigger("down")
    assert [start.run_id for start in world.starts("down")] == [triggered]


def test_a_backfill_of_the_upstream_releases_it(world):
    world.put("up", every=60, paused=True)
    world.put("down", every=60, after="up")
    world.advance_to(70)
    world.backfill(60, 60, "up")
    assert started(world) == []
    world.complete(world.last_start())
    assert started(world) == [60]


def test_a_watched_job_releases_it(world):
    world.put("up", every=60, protocol="watch")
    world.put("down", every=60, after="up")
    world.advance_to(70)
    world.report({"type": "completed", "schedule": "up", "status": "succeeded"})
    assert started(world) == [60]


def test_a_backfill_waits_unless_it_ignores_upstreams_and_later_times_pass_a_blocked_head(world):
    world.put("up", every=60, paused=True)
    world.put("down", every=60, after="up", end=at(0))
    world.backfill(-60 * 80, 0, "down")
    world.backfill(0, 0, "up")
    world.complete(world.last_start())
    assert started(world) == [0]
    world.complete(world.last_start())
    world.backfill(-60, -60, "down", ignore_upstream=True)
    assert started(world) == [0, -60]


def test_an_upstream_that_is_put_later_releases_it(world):
    world.put("down", every=60, after="up")
    world.advance_to(70)
    run = world.run(60, "down")
    assert (waits_for(run), run.blocked_by) == ([("upstream", "up")], None)
    world.put("up", every=60)
    assert world.run(60, "down").blocked_by == "default/up@2030-01-07T00:01:00Z"
    world.backfill(60, 60, "up")
    world.complete(world.last_start())
    assert started(world) == [60]


def test_an_edit_of_after_applies_to_a_start_that_waits(world):
    world.put("up", every=60)
    world.put("down", every=60, after="up")
    world.advance_to(70)
    world.put("down", every=60, after="other")
    assert waits_for(world.run(60, "down")) == [("upstream", "other")]
    assert world.store.upstreams.dependants(["default/up", "default/other"]) == {
        "default/other": ["default/down"]
    }
    world.put("down", every=60)
    assert started(world) == [60]
    assert not world.store.upstreams.are_in_use()


def test_the_period_after_an_edit_reaches_back_to_the_due_time_that_there_was(world):
    world.put("up", every=60, overlap="allow_all")
    world.put("down", every=600, after="up")
    world.advance_to(200)
    world.put("down", every=60, after="up")
    world.advance_to(241)
    assert world.run(240, "down").blocked_by == world.run(60, "up").run_id


def test_a_lost_wake_up_is_made_up_for(world):
    world.put("up", every=600)
    world.put("down", every=600, after="up")
    world.advance_to(610)
    queue = world.queue("invoker", "down")
    queue.drop()
    succeed(world, 600)
    queue.heal()
    assert started(world) == []
    world.advance(31)
    assert started(world) == [600]


def test_a_node_that_takes_over_goes_on_waking(world):
    world.put("up", every=600)
    world.put("down", every=600, after="up")
    world.advance_to(610)
    world.restart()
    succeed(world, 600)
    assert started(world) == [600]


def test_one_success_releases_many_dependants_with_one_read_for_each_shard(world, monkeypatch):
    world.put("up", every=600)
    definition = {"every": 600, "after": "up"}
    world.request(
        [{"type": "put_schedule", "schedule": f"d{n}", "definition": definition} for n in range(60)]
    )
    world.advance_to(610)
    reads, read = [], world.store.upstreams.outcomes
    monkeypatch.setattr(world.store.upstreams, "outcomes", lambda spans: reads.extend(spans) or read(spans))
    succeed(world, 600)
    assert (len(world.starts()), len(reads)) == (61, world.store.shard_count)


def test_a_skip_ends_the_wait_for_a_failed_time_and_a_rerun_is_waited_for(world):
    world.put("up", every=30, overlap="allow_all")
    world.put("down", every=60, after="up")
    world.advance_to(61)
    succeed(world, 30)
    world.complete(world.run(60, "up").run_id, "failed")
    (rerun,) = world.command("rerun", "up", time=at(30)).run_ids
    world.command("skip", "up", time=at(60))
    assert started(world) == []
    world.complete(rerun)
    assert started(world) == [60]


def test_times_that_share_a_row_or_fell_in_a_pause_are_each_needed(world):
    world.put("up", every=10, catchup="latest")
    world.put("down", every=120, after="up")
    world.restart(down_for=95)
    world.complete(world.last_start())
    world.command("pause", "up")
    world.advance_to(121)
    for first, last, gap in ((10, 40, 50), (50, 80, 100)):
        world.backfill(first, last, "up", overlap="allow_all")
        for run in world.runs("up", state="queued"):
            world.complete(run.run_id)
        assert world.run(120, "down").blocked_by == format_run_id("default/up", ORIGIN + gap)
    assert started(world) == []


def test_an_upstream_that_is_added_holds_a_start_that_waits_for_the_slot(world):
    world.put("up", every=60)
    world.put("down", every=60, after="up", overlap="buffer_all")
    for time in (60, 120):
        world.advance_to(time + 1)
        succeed(world, time)
    world.put("down", every=60, after=["up", "other"], overlap="buffer_all")
    succeed(world, 60, "down")
    assert (started(world), waits_for(world.run(120, "down"))) == ([60], [("upstream", "other")])


def test_a_window_comes_first_and_the_time_out_counts_from_its_end(world):
    world.put("up", every=600)
    world.put("down", every=600, after="up", upstream_timeout=60)
    world.advance_to(610)
    world.command("put_window", None, window="w", definition={"duration": 200})
    world.advance_to(800)
    assert waits_for(world.run(600, "down")) == [("window", "w")]
    world.advance_to(860)
    assert waits_for(world.run(600, "down")) == [("upstream", "up")]
    succeed(world, 600)
    assert started(world) == [600]


def test_steps_are_told_what_their_run_goes_without_and_do_not_wait_again(world):
    steps = {"a": {}, "b": {"after": "a"}}
    world.put("down", every=60, after="up", upstream_timeout=5, on_upstream_timeout="run", steps=steps)
    world.advance_to(66)
    world.complete(world.last_start())
    told = [(start.step, start.missing_upstream[0].schedule) for start in world.starts("down")]
    assert told == [("a", "up"), ("b", "up")]


def test_a_skip_settles_one_time_of_a_shared_row_of_a_pause_or_of_the_future(world):
    world.put("up", every=20, catchup="latest")
    world.put("down", every=120, after="up")
    world.restart(down_for=85)
    world.complete(world.last_start())
    world.command("skip", "up", time=at(120))
    world.command("pause", "up")
    world.advance_to(121)
    for time in (20, 40, 60, 100):
        assert world.run(120, "down").blocked_by == format_run_id("default/up", ORIGIN + time)
        world.command("skip", "up", time=at(time))
    assert started(world) == [120]
