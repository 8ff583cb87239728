"""A bug in the rules that one schedule trips must not stop the others of its shard."""

import pytest
from structlog.testing import capture_logs

from dueline.actors.invoker import shard as invoker_shard
from dueline.broker import topology
from dueline.broker.transport import Outgoing
from dueline.messages.internal import decode_batch
from tests.support.world import World
from tests.support.world_node import VirtualNode


@pytest.fixture
def broken(monkeypatch):
    """The keys on which the rules fail, after they have done their work."""
    keys, transition = set(), invoker_shard.transition

    def faulty_transition(schedule, *given):
        result = transition(schedule, *given)
        if schedule.record.key in keys:
            raise ZeroDivisionError("a bug")
        return result

    monkeypatch.setattr(invoker_shard, "transition", faulty_transition)
    monkeypatch.setattr("dueline.rules.runs.prepared.transition", faulty_transition)
    return keys


@pytest.fixture
def world(monkeypatch, tmp_path):
    """One shard, whose invoker is made as a real node makes it."""
    monkeypatch.setattr(VirtualNode, "contains_faults", True)
    with World(tmp_path, shard_count=1) as made, capture_logs():
        yield made


def test_only_the_failing_schedule_s_messages_are_set_aside_and_they_can_be_replayed(world, broken):
    for name in ("bad", "good"):
        world.put(name)
    broken.add("default/bad")
    world.request([{"type": "trigger", "schedule": name} for name in ("good", "bad")], reply=False)

    assert ([start.schedule for start in world.starts()], world.runs("bad")) == (["good"], [])
    (dead,) = world.dead_letters()
    assert dead.error == "the invoker failed on default/bad: ZeroDivisionError('a bug')"
    assert [item.key for item in decode_batch(dead.body).items] == ["default/bad"]
    assert world.metric("dueline_step_faults_total") == 1

    broken.clear()
    world.broker.publish(Outgoing("", topology.shard_queue("invoker", 0), dead.body))
    world.settle()
    assert [start.schedule for start in world.starts()] == ["good", "bad"]


def test_due_times_are_not_lost_and_the_others_are_on_time(world, broken):
    for name in ("bad", "good"):
        world.put(name, every=10, protocol="send", overlap="allow_all")
    broken.add("default/bad")
    world.advance_to(35)
    assert ([run.sent_time for run in world.runs("good")], world.runs("bad")) == ([10, 20, 30], [])
    broken.clear()
    world.advance_to(49)
    assert world.outcomes("bad") == [(time, "sent") for time in (10, 20, 30, 40)]
    assert world.dead_letters() == []


def test_a_timer_that_keeps_failing_neither_spins_nor_holds_up_others(world, broken):
    world.put("bad", timeout=5)
    world.put("good", timeout=10)
    bad, good = world.trigger("bad"), world.trigger("good")
    broken.add("default/bad")
    world.advance_to(11)
    assert (world.run(bad).state, world.run(good).state) == ("queued", "timed_out")
    assert 1 <= world.metric("dueline_step_faults_total") <= 7
    broken.clear()
    world.advance(2)
    assert world.run(bad).state == "timed_out"
