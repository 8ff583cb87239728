"""`dueline recover`. A store that stood still since 250 is what a backup taken at 250 restores."""

import pytest

from dueline.messages.errors import Refusal
from dueline.node import recovery
from dueline.node.recovery import Summary, recover_store
from dueline.store.shard.writes import Fence, ShardWrite
from tests.rules.sla.helpers import sla, violations
from tests.support.world_clock import DAY, ORIGIN, at

EVERY_100 = {"every": 100, "protocol": "send", "overlap": "allow_all"}


def restore(world, at_time=750):
    world.advance_to(250, stride=50)
    world.stop()
    world.advance_to(at_time)


def recover(world, from_time):
    return recover_store(world.store, ORIGIN + from_time, world.clock.now)


def started(world, schedule="job"):
    return [start.nominal_time for start in world.starts(schedule)]


def test_the_gap_is_one_row_and_only_later_times_run(world):
    world.put(**EVERY_100)
    restore(world)
    assert recover(world, 500) == Summary(schedules=1, due_times_in_gap=3)
    assert world.store.schedules.cursors(["default/job"])[0][0].cursor == ORIGIN + 500
    world.start()
    world.advance_to(800, stride=50)

    assert started(world) == [100, 200, 600, 700, 800]
    gap = world.run(300)
    assert (gap.state, gap.reason, gap.count, gap.last_nominal_time) == ("skipped", "recovered", 3, 500)
    assert sum(run.count for run in world.runs()) == 8


def test_a_repeat_or_an_earlier_time_moves_no_cursor_back(world):
    world.put(**EVERY_100)
    restore(world)
    assert [recover(world, time).due_times_in_gap for time in (50, 500, 500, 400)] == [0, 3, 0, 0]
    world.start()
    assert (started(world), len(world.runs())) == ([100, 200, 600, 700], 5)


def test_no_fence_of_the_lost_history_ever_holds_again(world):
    restore(world)
    lost = [
        Fence(row.shard, row.range_id + takes) for row in world.store.leases.shards() for takes in range(50)
    ]
    recover(world, 500)
    assert {row.owner for row in world.store.leases.shards()} == {None}
    world.start()
    assert world.store.commit([ShardWrite(fence, world.clock.now) for fence in lost]) == lost


def test_every_kind_of_schedule_goes_on_from_its_place(monkeypatch, world):
    monkeypatch.setattr(recovery, "SCHEDULES_A_COMMIT", 2)
    world.put("limited", **EVERY_100, remaining_actions=6)
    world.put("used up", **EVERY_100, remaining_actions=3)
    world.put("once", at=at(400), protocol="send")
    world.put("paused", **EVERY_100, paused=True)
    world.put("deleted", **EVERY_100)
    world.command("delete_schedule", "deleted")
    restore(world)
    assert recover(world, 500).schedules == 4
    world.start()
    world.command("resume", "paused", catch_up=True)

    assert {name: started(world, name) for name in ("limited", "used up", "once", "paused", "deleted")} == {
        "limited": [100, 200, 600],
        "used up": [100, 200],
        "once": [],
        "paused": [600, 700],
        "deleted": [],
    }
    assert world.outcomes("once") == [(400, "skipped: recovered")]


def test_what_was_open_at_the_backup_is_closed_and_not_sent_again(world):
    world.put(every=100, overlap="buffer_all", claims=True, retry={"tries": 3})
    world.put("beside", every=100, overlap="allow_all", end=at(200))
    world.advance_to(240, stride=50)
    world.node.freeze("generator")
    world.backfill(-300, -100)
    restore(world)
    world.take_starts()
    summary = recover(world, 750)
    world.start()
    world.advance_to(799, stride=10)

    assert (summary.runs_closed, summary.backfills_dropped) == (4, 1)
    assert world.outcomes() == [(100, "lost"), (200, "skipped: recovered"), (300, "skipped: recovered")]
    assert world.outcomes("beside") == [(100, "lost"), (200, "lost")]
    assert (world.take_starts(), world.claim(world.run(100).run_id)) == ([], False)
    world.advance_to(800)
    assert started(world) == [100, 800]


def test_a_run_whose_worker_was_heard_from_is_left_to_that_worker(world):
    world.put(heartbeat_timeout=300)
    run_id = world.trigger()
    world.claim(run_id)
    restore(world)
    recover(world, 750)
    world.start()
    assert world.heartbeat(run_id)
    world.complete(run_id)
    assert (world.run(run_id).state, len(world.starts())) == ("succeeded", 1)


def test_only_times_after_the_gap_have_deadlines(world):
    world.put(every=100, start=at(300), sla=sla("+10s"))
    restore(world)
    recover(world, 500)
    world.start()
    assert [violation.nominal_time for violation in violations(world)] == [600, 700]


def test_a_cursor_that_a_wrong_clock_took_to_the_future_comes_back(world):
    world.put(**EVERY_100, catchup_window=150)
    world.advance_to(250, stride=50)
    world.step_clock(DAY)
    world.stop()
    world.step_clock(-DAY + 200)
    assert recover(world, 450).cursors_reset == 1
    world.start()
    world.advance_to(600, stride=50)

    assert [(run.nominal_time, run.state, run.count) for run in world.runs()] == [
        (100, "sent", 1),
        (200, "sent", 1),
        (300, "missed", 2),
        (500, "sent", 1),
        (600, "sent", 1),
    ]


def test_cursors_only_leaves_every_other_schedule_as_it_was(world):
    world.put(**EVERY_100, catchup_window=150)
    world.put("other", at=at(200), timeout="7d", overlap="buffer_all")
    world.advance_to(250, stride=50)
    world.step_clock(DAY)
    world.step_clock(-DAY + 200)
    assert "`dueline recover --cursors-only`" in str(world.command("why", time=at(500)))
    world.node.freeze("generator")
    world.backfill(0, 300, "other")
    world.stop()
    before = world.store.schedules.load(["default/other"])
    assert before["default/other"].record.backfills

    now = world.clock.now
    assert recover_store(world.store, now, now, cursors_only=True) == Summary(schedules=1, cursors_reset=1)
    assert recover_store(world.store, now, now, cursors_only=True) == Summary()
    assert world.store.schedules.load(["default/other"]) == before
    world.start()
    world.advance_to(600, stride=50)
    assert started(world)[-2:] == [500, 600]
    assert world.run(200, "other").state == "queued"
    assert "in the future" not in str(world.command("why", time=at(300)))


def jump_ahead_and_recover(world):
    """At 150 the clock reads a day more. It is put right while the node is stopped, at 350."""
    world.advance_to(150, stride=50)
    world.step_clock(DAY)
    world.stop()
    world.step_clock(-DAY + 200)
    recover(world, 350)
    world.start()


def test_actions_that_were_spent_in_the_future_are_given_back(world):
    world.put(**EVERY_100, remaining_actions=5)
    jump_ahead_and_recover(world)
    world.advance_to(800, stride=50)
    assert world.outcomes() == [(time, "sent") for time in (100, 200, 300, 400, 500)]


def test_a_run_that_was_sent_by_the_wrong_clock_times_out_by_the_right_one(world):
    world.put(every=200, timeout=100, start=at(200))
    jump_ahead_and_recover(world)
    world.advance_to(470, stride=10)
    assert world.run(200).state == "timed_out"


def test_a_time_in_the_future_is_refused_before_anything_changes(world):
    before = world.store.leases.shards()
    with pytest.raises(Refusal, match=r"--from: .* is in the future"):
        recover(world, 1)
    assert world.store.leases.shards() == before
