"""A window that begins in the middle of a run, and what a restored store makes of a window or a pause."""

import pytest

from dueline.node.recovery import recover_store
from dueline.queries.step_views import step_views
from tests.rules.pools.helpers import assert_unused, put_pool
from tests.rules.sla.helpers import sla, standing_violations
from tests.rules.steps.helpers import CHAIN, begin, finish, started, states
from tests.rules.windows.helpers import delete_window, finish_all, put_window, waits
from tests.support.world_clock import ORIGIN, at


@pytest.mark.parametrize("overlap", ["skip", "allow_all"])
@pytest.mark.parametrize("ending", ["its end", "a delete", "an outage"])
@pytest.mark.parametrize("status", ["succeeded", "failed"])
def test_the_next_step_or_a_step_s_retry_waits_for_the_window(world, overlap, ending, status):
    begin(world, CHAIN, overlap=overlap, retry={"tries": 2})
    put_window(world, duration=100)
    finish(world, "a", status=status)
    held = "b" if status == "succeeded" else "a"
    world.advance(20)
    assert started(world) == ["a"]
    assert 'maintenance window "upgrade"' in world.command("why", time=at(3600)).explanation
    if ending == "a delete":
        delete_window(world)
    elif ending == "an outage":
        world.restart(down_for=200)
    world.advance(80 if ending == "its end" else 2)
    assert started(world) == ["a", held]


def test_a_skip_window_ends_the_run_with_a_reason_for_each_step(world):
    begin(world, CHAIN)
    put_window(world, duration=100, during="skip")
    finish(world, "a")
    assert (states(world)["b"], states(world)["c"][:9]) == ("skipped: window", "skipped: ")
    assert (world.run(3600).state, world.run(3600).reason) == ("skipped", "window")


@pytest.mark.parametrize("waives", [False, True])
def test_a_deadline_that_a_held_step_costs_is_the_window_s(world, waives):
    begin(world, CHAIN, sla=sla(end="+50s"))
    world.advance(1)
    put_window(world, duration=100, waive_deadlines=waives)
    finish(world, "a")
    world.advance(60)
    assert [each.cause for each in world.listing("list_violations")] == ([] if waives else ["window"])


def test_what_a_window_has_deferred_leaves_it_at_its_pool_s_rate(world):
    put_pool(world, rate="1/10s")
    world.put(every=10, end=at(30), overlap="allow_all", pool="db")
    put_window(world, duration=100)
    for time in (100, 110, 120):
        world.advance_to(time)
        finish_all(world)
    assert [world.run(time).sent_time for time in (10, 20, 30)] == pytest.approx([100, 110, 120], abs=0.2)
    assert_unused(world)


def test_after_a_recovery_the_window_still_holds_and_an_ended_pause_repeats_nothing(world):
    world.put(every=10, labels={"db": "main"})
    world.put("paused", every=10, overlap="allow_all", sla=sla(start="+1s"))
    world.command("pause", "paused", until=at(20))
    put_window(world, duration=60, labels={"db": "main"})
    world.advance_to(15)
    world.stop()
    world.advance_to(45)
    recover_store(world.store, ORIGIN + 45, ORIGIN + 45)
    world.start()
    world.advance_to(50)
    finish_all(world)
    assert [(each.schedule, each.nominal_time) for each in world.starts()] == [("paused", 50)]
    assert (waits(world.run(50)), standing_violations(world)) == ([("window", "upgrade")], [])


def test_a_short_wait_for_a_pool_does_not_hide_the_window_before_it(world):
    put_pool(world, slots=0)
    world.put(at=at(10), pool="db", sla=sla(start="+120s"))
    put_window(world, duration=110)
    world.advance_to(115)
    assert phases(world) == [("window", 100), ("pool", 5)]
    world.advance_to(120)
    put_pool(world, slots=1)
    world.advance_to(135)
    assert [each.cause for each in world.listing("list_violations")] == ["window"]
    assert phases(world) == [("window", 100), ("pool", 10), ("pickup", 15)]
    explanation = world.command("why", time=at(10)).explanation
    assert 'waited 1 min 40 s for the maintenance window "upgrade"' in explanation
    assert 'waited 10 s for the pool "db"' in explanation


def phases(world):
    return [(each.phase, each.seconds) for each in world.command("why", time=at(10)).timeline if each.seconds]


def test_a_waiver_holds_for_a_step_that_then_waits_for_its_pool(world):
    put_pool(world, slots=1)
    begin(world, CHAIN, pool="db", sla=sla(end="+120s"))
    world.advance(1)
    put_window(world, duration=100, waive_deadlines=True)
    finish(world, "a")
    put_pool(world, slots=0)
    world.advance(110)
    put_pool(world, slots=1)
    world.advance(30)
    assert (started(world), world.listing("list_violations")) == (["a", "b"], [])
    run = world.store.ledger.load([run_id := world.run(3600).run_id])[run_id]
    schedule = world.store.schedules.load(["default/job"])["default/job"]
    spans = step_views(world.store, schedule, run, world.clock.now)["b"].spans
    assert [(each.phase, each.seconds) for each in spans[:2]] == [("window", 100), ("pool", 10)]


@pytest.mark.parametrize("deadline", ["+50s", "+110s"])
def test_a_waiter_that_a_window_calls_back_does_not_blame_the_pool_for_the_window(world, deadline):
    put_pool(world, slots=0)
    world.put(at=at(10), pool="db", sla=sla(start=deadline))
    world.advance_to(15)
    put_window(world, duration=100)
    put_pool(world, slots=1)
    world.advance_to(130)
    assert [each.cause for each in world.listing("list_violations")] == ["window"]
    assert "for the pool" not in world.command("why", time=at(10)).explanation
