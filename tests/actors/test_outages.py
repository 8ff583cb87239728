"""Crashes, takeovers, and internal queues that lose, repeat or delay."""

import random

import pytest

from dueline.broker import topology
from tests.rules.runs.helpers import assert_each_time_has_one_outcome, first_start, nominal_times, work_off
from tests.support.world import World


@pytest.mark.parametrize("role", ["generator", "invoker", "executor", "callback", "gateway"])
def test_a_purged_internal_queue_loses_no_due_time(world, role):
    world.put(every=2, protocol="send", overlap="allow_all")
    world.advance_to(5)
    world.queue(role).hold()
    world.restart()
    world.advance_to(25)
    assert len(world.queue(role)) > 0
    world.queue(role).purge()
    world.heal()
    world.advance_to(100)
    assert_each_time_has_one_outcome(world.runs(), 2, 100, 2)
    assert {run.state for run in world.runs()} == {"sent"}


def test_a_lost_batch_of_a_rare_schedule_is_found_by_the_sweep(world):
    world.put(every=600)
    world.advance_to(580)
    world.queue("invoker").drop()
    world.advance_to(601)
    assert world.starts() == []
    world.heal()
    world.advance_to(615)
    assert nominal_times(world.starts()) == [600]


@pytest.mark.parametrize("after_seconds", [0, 3])
def test_repeated_internal_messages_double_nothing(world, after_seconds):
    world.put(every=2, overlap="buffer_all")
    for role in ("generator", "invoker"):
        world.queue(role).duplicate(after_seconds)
    world.trigger()
    world.backfill(-4, -2)
    world.advance_to(9)
    assert nominal_times(work_off(world)) == [0, 2, 4, 6, 8, -4, -2]
    assert world.metric("schedule_action_success_total") == world.metric("schedule_runs_total") == 7


@pytest.mark.parametrize("seed", range(5))
def test_each_due_time_runs_whatever_becomes_of_internal_messages(world, seed):
    chance = random.Random(seed)
    world.order_turns = chance.shuffle
    world.put(every=2, protocol="send", overlap="buffer_all", end="2030-01-07T00:01:00Z")
    for role in ("generator", "invoker", "executor", "callback"):
        world.queue(role).fate = lambda _: [chance.uniform(0, 3) for _ in range(chance.choice([0, 1, 1, 2]))]
    for _ in range(3):
        world.advance(20)
        world.restart(down_for=chance.uniform(0, 5))
    world.heal()
    world.advance(120)
    assert world.outcomes() == [(time, "sent") for time in range(2, 62, 2)]
    assert set(nominal_times(world.starts())) == set(range(2, 62, 2))


def test_a_start_committed_but_not_published_is_sent_after_the_restart(world):
    world.put(every=60)
    world.advance_to(59)
    world.node.crash_after_commit(when=lambda effects: any(effect.messages for effect in effects))
    world.advance_to(65)
    assert (world.node.is_up, world.starts()) == (False, [])
    world.start()
    world.advance(2)
    assert (nominal_times(world.starts()), world.outcomes()) == ([60], [(60, "queued")])


def test_waiting_events_are_applied_before_anything_is_judged(world):
    start = first_start(world, timeout=30)
    world.stop()
    world.advance_to(80)
    world.queue("callback").hold()
    world.complete(start, time=80)
    world.restart(down_for=45)
    world.advance(9)
    world.heal()
    assert world.outcomes() == [(60, "succeeded"), (120, "queued")]
    assert world.controls() == []


def test_the_wait_for_events_is_at_most_ten_seconds(world):
    world.put(every=60)
    world.queue("callback").hold()
    world.restart(down_for=65)
    world.advance(10)
    assert nominal_times(world.starts()) == [60]


def test_heartbeats_that_are_backed_up_do_not_make_a_run_lost(world):
    start = first_start(world, heartbeat_timeout=10)
    world.claim(start)
    world.queue("callback").hold()
    world.advance(5)
    world.heartbeat(start)
    world.advance(9)
    world.heal()
    assert world.run(60).state == "running"


@pytest.mark.parametrize("kind", ["restart", "freeze"])
def test_silence_is_counted_from_the_end_of_the_scheduler_s_own_downtime(world, kind):
    world.claim(first_start(world, heartbeat_timeout=10))
    if kind == "restart":
        world.restart(down_for=30)
    else:
        world.step_clock(30)
    world.advance_to(110)
    assert (world.run(60).state, world.run(60).close_time) == ("lost", 100)


def test_over_a_broker_that_keeps_nothing_queued_starts_are_sent_again(tmp_path):
    with World(tmp_path, broker_is_durable=False) as world:
        first_start(world)
        world.work_queue().purge()
        world.restart(down_for=1)
        world.advance(2)
        assert nominal_times(world.take_starts()) == [60]


@pytest.mark.parametrize(
    ("exchange", "body"),
    [
        (topology.EVENTS, {"type": "completed", "status": "failed"}),
        (topology.EVENTS, {"type": "started", "claim": "a"}),
        (topology.EVENTS, {"type": "heartbeat", "try_number": 9}),
        (topology.COMMANDS, {"type": "trigger", "schedule": "job"}),
        (topology.COMMANDS, {"type": "resume", "schedule": "job"}),
    ],
)
def test_a_stale_owner_writes_acknowledges_and_answers_nothing(world, exchange, body):
    start = first_start(world)
    before = world.runs()
    world.store.take_shard(world.shard_of(), "another node")
    request = world.send(exchange, {"run_id": start.run_id, **body})
    assert world.reply_to(request) is None
    assert len(world.queue("invoker")) == 1
    assert (world.runs(), world.notices()) == (before, [])
    assert world.metric("dueline_fence_rejections_total") == 1
    assert world.metric("schedule_runs_total") == world.metric("schedule_callback_ignored_total") == 0

    world.add_node().start([world.shard_of()])
    world.settle()
    assert world.reply_to(request).ok


def test_losing_one_shard_does_not_disturb_another(world):
    other = next(name for name in "abcdefgh" if world.shard_of(name) != world.shard_of("job"))
    world.put(every=60)
    world.put(other, every=60)
    world.advance_to(59)
    world.store.take_shard(world.shard_of(), "another node")
    world.advance_to(60)
    assert [start.schedule for start in world.starts()] == [other]
