"""A pool's slots, and what a wait for one does to a schedule."""

import pytest

from dueline.rules.pools import pool as pool_rules
from tests.rules.pools.helpers import (
    assert_unused,
    one_by_one,
    pool,
    put_pool,
    started,
    trigger_each,
    trigger_many,
    waits,
)
from tests.rules.runs.helpers import work_off
from tests.rules.windows.helpers import put_window


def test_no_more_tries_than_slots_are_under_way_across_schedules(world):
    put_pool(world, slots=2)
    ids = trigger_each(world, *"abcde")
    assert started(world) == ["a", "b"]
    waiter = world.run(ids[2])
    assert (waiter.state, waiter.attempt, waits(waiter)) == ("deferred", -1, [("pool", "db")])
    shown = pool(world)
    assert (shown.in_use, shown.waiting, shown.definition) == (2, 3, {"slots": 2})
    assert [each.run_id for each in shown.holders + shown.waiters] == ids

    world.advance(30)
    world.complete(ids[1])
    assert started(world) == ["a", "b", "c"]
    assert (world.run(ids[2]).desired_time, world.run(ids[2]).waiting_for) == (30, [])
    work_off(world)
    assert_unused(world)


def test_pools_of_one_name_in_two_namespaces_are_apart(world):
    put_pool(world, slots=0)
    put_pool(world, namespace="other", slots=1)
    world.put("a", pool="db", every=60)
    world.put("b", namespace="other", pool="db", every=60)
    world.advance_to(60)
    assert started(world) == ["b"]


def test_the_higher_priority_goes_first_and_then_the_longest_wait(world):
    put_pool(world, slots=0)
    for name, priority in (("low", -1), ("old", 0), ("new", 0), ("high", 5)):
        trigger_each(world, name, priority=priority)
        world.advance(1)
    put_pool(world, slots=1)
    assert [start.schedule for start in one_by_one(world)] == ["high", "old", "new", "low"]


@pytest.mark.parametrize(("waited", "place"), [(1, 12), (pool_rules.BACKFILL_PATIENCE_SECONDS, 9)])
def test_a_backfill_goes_last_but_not_for_ever(world, waited, place):
    put_pool(world, slots=0)
    world.put("history", pool="db", every=86_400, priority=9)
    world.backfill(-86_400, -86_400, "history")
    world.advance(waited, stride=60)
    trigger_many(world, 12)
    put_pool(world, slots=1)
    assert [start.schedule for start in one_by_one(world)].index("history") == place


def test_a_back_off_holds_no_slot_and_the_retry_waits_for_one(world):
    put_pool(world, slots=1)
    first, second = trigger_each(world, "a", "b", retry={"tries": 2, "backoff": 10})
    world.complete(first, "failed")
    world.advance(20)
    assert started(world) == ["a", "b"]
    assert (world.run(first).state, waits(world.run(first))) == ("retrying", [("pool", "db")])
    world.complete(second)
    assert (world.last_start().run_id, world.last_start().try_number) == (first, 2)


@pytest.mark.parametrize("ending", ["timed_out", "lost", "cancelled"])
def test_every_end_of_a_try_frees_its_slot(world, ending):
    put_pool(world, slots=1)
    first, _ = trigger_each(world, "a", "b", timeout=20, heartbeat_timeout=10, claims=True)
    if ending == "lost":
        world.claim(first)
    elif ending == "cancelled":
        world.command("cancel_run", None, run_id=first)
    world.advance(21)
    assert (world.run(first).state, started(world)) == (ending, ["a", "b"])


def test_a_limit_changes_while_the_pool_is_in_use(world):
    put_pool(world, slots=1)
    ids = trigger_many(world, 6)
    put_pool(world, slots=3)
    assert len(world.starts()) == 3
    put_pool(world, slots=1)
    world.complete(ids[0])
    world.complete(ids[1])
    assert len(world.starts()) == 3
    world.complete(ids[2])
    assert len(world.starts()) == 4


def test_an_unknown_pool_holds_its_starts_and_a_deleted_one_holds_none(world):
    trigger_many(world, 3)
    world.advance(10)
    assert (started(world), pool(world).state, pool(world).waiting) == ([], "unknown", 3)
    put_pool(world, slots=1)
    assert len(world.starts()) == 1
    world.command("delete_pool", None, pool="db")
    world.trigger()
    assert (len(world.starts()), pool(world).state) == (4, "deleted")

    put_pool(world, slots=4)
    world.trigger()
    assert len(world.starts()) == 4
    work_off(world)
    assert_unused(world)


def test_a_waiter_holds_its_schedule_s_slot_and_the_pool_is_blamed_for_what_that_costs(world):
    put_pool(world, slots=0)
    world.put(every=60, pool="db", catchup_window=150)
    world.advance_to(240)
    assert [(run.state, run.reason, run.cause) for run in world.runs()] == [
        ("missed", "buffer_expired", "pool"),
        ("skipped", "overlap", "pool"),
        ("skipped", "overlap", "pool"),
        ("deferred", None, None),
    ]
    world.advance_to(290)
    put_pool(world, slots=1)
    world.claim(world.last_start())
    world.advance_to(300)
    assert (world.run(300).reason, world.run(300).cause) == ("overlap", "pool")


def test_a_job_that_a_free_pool_let_go_is_to_blame_itself(world):
    put_pool(world, slots=1)
    world.put(every=30, pool="db")
    world.advance_to(30)
    world.claim(world.last_start())
    world.advance_to(60)
    assert world.run(60).cause == "previous_run"


def test_waiters_take_up_room_in_the_buffer(world):
    put_pool(world, slots=0)
    trigger_many(world, 1_000)
    world.trigger()
    last = world.runs(state="missed")
    assert [(run.reason, run.cause) for run in last] == [("buffer_overrun", "pool")]
    assert world.store.schedules.load(["default/job"])["default/job"].active_runs == {}


@pytest.mark.parametrize("overlap", ["buffer_all", "allow_all"])
class TestAChangeReachesTheWaiters:
    @pytest.fixture(autouse=True)
    def _two_wait(self, world, overlap):
        put_pool(world, slots=0)
        world.put(every=60, pool="db", overlap=overlap)
        world.advance_to(130)

    @pytest.mark.parametrize(("command", "reason"), [("pause", "paused"), ("delete_schedule", "deleted")])
    def test_a_pause_or_a_delete(self, world, command, reason):
        world.command(command)
        assert world.outcomes() == [(60, f"skipped: {reason}"), (120, f"skipped: {reason}")]
        assert_unused(world)

    def test_a_cancel(self, world):
        world.command("cancel_run", None, run_id=world.run(60).run_id)
        put_pool(world, slots=1)
        assert [start.nominal_time for start in one_by_one(world)] == [120]
        assert_unused(world)

    @pytest.mark.parametrize("other", [None, "other"])
    def test_an_edit_of_the_pool(self, world, overlap, other):
        put_pool(world, "other", slots=5)
        world.put(every=60, pool=other, overlap=overlap)
        assert sorted(start.nominal_time for start in work_off(world)) == [60, 120]
        assert_unused(world)

    def test_another_edit_keeps_its_place(self, world, overlap):
        world.put(every=60, pool="db", overlap=overlap, priority=3)
        first = pool(world).waiters[0]
        assert (first.since_time, first.priority) == (60, 3)

    def test_the_last_action(self, world, overlap):
        world.put(every=60, pool="db", overlap=overlap, remaining_actions=1)
        put_pool(world, slots=2)
        work_off(world)
        assert world.outcomes() == [(60, "succeeded"), (120, "skipped: exhausted")]
        assert_unused(world)

    def test_a_window(self, world):
        put_window(world, duration=20)
        put_pool(world, slots=1)
        assert (started(world), waits(world.run(60))) == ([], [("window", "upgrade")])
        assert_unused(world)
        world.advance(20)
        assert [start.nominal_time for start in one_by_one(world)] == [60, 120]


def test_a_cancelled_backfill_leaves_no_waiter(world):
    put_pool(world, slots=0)
    world.put(every=60, pool="db", overlap="allow_all")
    world.command("cancel_run", None, run_id=world.backfill(-300, -60))
    assert {run.state for run in world.runs()} == {"cancelled"}
    assert_unused(world)


def test_a_delete_ends_a_retry_that_waits(world):
    put_pool(world, slots=1)
    (run_id,) = trigger_many(world, 1, retry={"tries": 2})
    put_pool(world, slots=0)
    world.complete(run_id, "failed")
    world.advance(5)
    world.command("delete_schedule")
    assert world.run(run_id).state == "failed"
    assert_unused(world)


def test_a_newer_start_replaces_a_waiter(world):
    put_pool(world, slots=0)
    world.put(every=60, pool="db", overlap="cancel_other")
    world.advance_to(121)
    put_pool(world, slots=1)
    assert world.outcomes() == [(60, "cancelled"), (120, "queued")]


def test_triggers_of_one_list_keep_their_order(world):
    put_pool(world, slots=1)
    run_ids = trigger_many(world, 12)
    assert [start.run_id for start in one_by_one(world)] == run_ids
