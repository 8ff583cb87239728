"""Steps that wait for a pool."""

import pytest

from tests.rules.pools.helpers import assert_unused, one_by_one, pool, put_pool, waits
from tests.rules.runs.helpers import work_off
from tests.rules.windows.helpers import put_window


def test_each_step_takes_a_slot_of_its_own_pool_and_the_run_takes_none(world):
    put_pool(world, slots=1)
    put_pool(world, "api", slots=0)
    steps = {"a": {}, "b": {"priority": 1}, "c": {"after": ["a", "b"], "pool": "api"}}
    world.put(pool="db", steps=steps)
    run_id = world.trigger()
    assert [start.step for start in one_by_one(world)] == ["b", "a"]
    assert waits(world.run(run_id).steps.c) == [("pool", "api")]
    assert pool(world, "api").waiters[0].step == "c"
    put_pool(world, "api", slots=1)
    work_off(world)
    assert world.run(run_id).state == "succeeded"
    assert_unused(world)


def test_a_thousand_steps_pass_one_pool_and_leave_room_in_the_buffer(world):
    put_pool(world, slots=250)
    world.put(pool="db", overlap="buffer_one", steps={f"s{number}": {} for number in range(1_000)})
    first, second = world.trigger(), world.trigger()
    assert (pool(world).in_use, pool(world).waiting, world.run(second).state) == (250, 750, "deferred")
    world.command("cancel_run", None, run_id=second)
    assert (len(work_off(world)), world.run(first).state) == (1_000, "succeeded")
    assert_unused(world)


@pytest.mark.parametrize("overlap", ["skip", "allow_all"])
@pytest.mark.parametrize(("command", "state"), [("cancel_run", "cancelled"), ("delete_schedule", "skipped")])
def test_a_run_that_is_withdrawn_leaves_no_waiter(world, overlap, command, state):
    put_pool(world, slots=0)
    world.put(pool="db", overlap=overlap, steps={"a": {}, "b": {}, "c": {"after": ["a"]}})
    run_id = world.trigger()
    world.command(command, **{"run_id": run_id} if command == "cancel_run" else {})
    assert world.run(run_id).state == state
    assert_unused(world)


def test_the_pool_is_blamed_for_a_step_that_expires_and_for_the_starts_behind_it(world):
    put_pool(world, slots=0)
    world.put(every=60, catchup_window=70, steps={"a": {"pool": "db"}})
    world.advance_to(131)
    assert (world.run(60).steps.a.reason, world.run(120).cause) == ("buffer_expired", "pool")
    assert_unused(world)


def test_a_step_that_a_window_holds_gives_its_grant_back(world):
    put_pool(world, slots=0)
    world.put(every=60, steps={"a": {"pool": "db"}})
    world.advance_to(75)
    put_window(world, duration=20)
    put_pool(world, slots=1)
    world.advance(1)
    assert (waits(world.run(60).steps.a), pool(world).in_use) == ([("window", "upgrade")], 0)
    world.advance(20)
    assert [start.step for start in world.starts()] == ["a"]
