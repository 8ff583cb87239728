"""A pool stays exact whatever becomes of its messages and its nodes."""

import pytest

from dueline.actors.runtime import envelopes
from dueline.messages.internal import PoolGranted
from dueline.messages.names import shard_of
from dueline.node.recovery import recover_store
from tests.rules.pools.helpers import (
    KEY,
    assert_unused,
    one_by_one,
    owner_queue,
    pool,
    put_pool,
    split_nodes,
    started,
    trigger_each,
    trigger_many,
)
from tests.support.world_clock import ORIGIN


def hints_only(fate):
    return lambda message: fate if b"pool_" in message.body else [0]


@pytest.mark.parametrize("fate", [[], [0, 0, 7], [8]], ids=["lost", "repeated", "late"])
def test_hints_between_nodes_may_fail(world, fate):
    names = split_nodes(world)[:4]
    put_pool(world, slots=1)
    owner_queue(world).fate = hints_only(fate)
    world.queue("invoker", names[0]).fate = hints_only(fate or [])
    trigger_each(world, *names)
    world.advance(10)
    world.queue("invoker", names[0]).fate = hints_only(fate or [0])
    for count in range(1, 5):
        world.advance(20)
        assert len(world.starts()) == count
        world.complete(world.last_start())
    world.advance(10)
    assert_unused(world)


def test_a_grant_for_a_request_that_was_withdrawn_starts_nothing(world):
    first, second = split_nodes(world)[:2]
    put_pool(world, slots=0)
    trigger_each(world, first, second)
    world.queue("invoker", first).fate = hints_only([3])
    put_pool(world, slots=1)
    world.put(first, pool="db", priority=-1)
    world.advance(10)
    assert started(world) == [second]


def test_a_grant_that_the_store_does_not_have_starts_nothing(world):
    put_pool(world, slots=0)
    (run_id,) = trigger_each(world, "job")
    for message in envelopes.to_invoker(
        world.shard_of(), [PoolGranted("default/job", run_id, KEY, 1, 0, False)]
    ):
        world.broker.publish(message)
    world.advance(10)
    assert started(world) == []


@pytest.mark.parametrize("turns", range(1, 4))
def test_a_crash_after_any_commit_of_a_handover_loses_no_slot(world, turns):
    put_pool(world, slots=1)
    first, *_ = trigger_each(world, *"abc")
    world.take_starts()
    left = iter(range(turns - 1, -9, -1))
    world.node.crash_after_commit(when=lambda _: next(left) == 0)
    world.complete(first)
    assert not world.node.is_up
    world.start()
    world.advance(12)
    assert [start.schedule for start in one_by_one(world)] == ["b", "c"]
    assert_unused(world)


def test_a_former_owner_grants_nothing(world):
    name = split_nodes(world)[0]
    put_pool(world, slots=1)
    ids = trigger_many(world, 3, name)
    world.node.freeze("invoker")
    world.complete(ids[0])
    world.nodes[1].take(shard_of(KEY, 2))
    world.advance(1)
    world.node.thaw()
    world.advance(20)
    assert (len(world.starts()), pool(world).in_use) == (2, 1)


@pytest.mark.parametrize("overlap", ["skip", "allow_all"])
def test_a_recovery_frees_the_slots_of_the_runs_that_it_closes(world, overlap):
    put_pool(world, slots=1)
    trigger_each(world, "a", "b", overlap=overlap)
    world.stop()
    world.advance(5)
    recover_store(world.store, ORIGIN + 5, ORIGIN + 5)
    world.start()
    assert_unused(world)


def test_runs_that_a_wrong_clock_made_leave_no_waiter_behind(world):
    put_pool(world, slots=1)
    world.put(every=100, pool="db", overlap="allow_all")
    world.advance_to(300, stride=50)
    world.stop()
    world.clock.now = ORIGIN + 10
    recover_store(world.store, ORIGIN + 10, ORIGIN + 10, cursors_only=True)
    world.start()
    assert_unused(world)
