"""What `why` and `doctor` say of starts that wait for a pool."""

from tests.rules.pools.helpers import put_pool, trigger_each
from tests.rules.sla.helpers import sla
from tests.rules.windows.helpers import put_window
from tests.support.world_clock import at


def why(world, run_id):
    return world.command("why", None, run_id=run_id)


def findings(world):
    return [(each.code, each.severity) for each in world.command("doctor", None, all_codes=True).findings]


def test_why_names_the_holders_and_the_place_in_the_queue(world):
    put_pool(world, slots=1)
    first, second, third = trigger_each(world, "a", "b", "c")
    world.advance(10)
    assert (
        f'for the pool "db", whose 1 slot is held by {first}. It is next.' in why(world, second).explanation
    )
    assert "It comes after 1 other waiter." in why(world, third).explanation
    assert "`dueline pool show db`" in why(world, third).advice[0]
    put_pool(world, slots=0)
    assert "which has `slots = 0`" in why(world, third).explanation


def test_a_wait_that_is_over_is_the_pool_s_and_neither_the_broker_s_nor_the_job_s(world):
    put_pool(world, slots=0)
    world.put(every=10, pool="db", overlap="buffer_all", sla=sla(start="+1s"))
    world.advance_to(25)
    put_pool(world, slots=1)
    world.complete(world.last_start())
    first, second = (world.command("why", time=at(time)) for time in (10, 20))
    assert 'It waited 15 s for the pool "db".' in first.explanation
    assert [(each.phase, each.seconds) for each in first.timeline if each.seconds] == [("pool", 15)]
    assert [(each.phase, each.seconds) for each in second.timeline if each.seconds] == [("overlap_wait", 5)]
    assert "Raise the pool's limits" in first.advice[0]
    assert {code for code, _ in findings(world)} <= {"deadlines_breached"}


def test_a_step_s_wait_is_told_for_its_run(world):
    put_pool(world, rate="1/h")
    world.put(steps={"a": {"pool": "db"}, "b": {"pool": "db", "after": ["a"]}})
    run_id = world.trigger()
    world.complete(world.last_start())
    world.advance(10)
    assert (
        'step "b" has waited 10 s for the pool "db", which lets starts go at "1/h"'
        in why(world, run_id).explanation
    )
    assert findings(world) == [("pool_full", "info")]


def test_an_unknown_pool_is_found_before_a_start_waits_and_a_deleted_one_is_mentioned(world):
    world.put(pool="db")
    assert findings(world) == [("unknown_pool", "warning")]
    run_id = world.trigger()
    assert findings(world) == [("unknown_pool", "critical")]
    assert 'the pool "db", which does not exist' in why(world, run_id).explanation
    assert "`dueline pool put db --slots N`" in world.command("doctor", None).findings[0].remedy
    put_pool(world, slots=1)
    assert findings(world) == []
    world.command("delete_pool", None, pool="db")
    assert findings(world) == [("unknown_pool", "info")]


def test_a_full_pool_is_a_warning_once_it_costs_a_due_time_and_is_over_when_the_start_goes(world):
    put_pool(world, slots=0)
    world.put(every=10, pool="db")
    world.advance_to(16)
    assert findings(world) == [("pool_full", "info")]
    world.advance_to(81)
    assert findings(world) == [("pool_full", "warning")]
    assert 'which had to wait for the pool "db"' in world.command("why", time=at(20)).explanation
    put_pool(world, slots=1)
    [over] = world.command("doctor", None, all_codes=True).findings
    assert (over.code, over.ongoing) == ("pool_full", False)


def test_why_points_to_the_workers_when_they_and_not_the_rate_hold_a_waiter(world):
    put_pool(world, rate="1/s")
    first, second = trigger_each(world, "a", "b")
    world.advance(20)
    advice = why(world, second).advice[0]
    assert advice.startswith("No worker has reported") and first in advice


def test_why_tells_a_waiter_of_a_window_that_has_begun_meanwhile(world):
    put_pool(world, rate="1/h")
    trigger_each(world, "a")
    world.put(at=at(1), pool="db")
    world.advance(5)
    put_window(world, duration=600)
    assert 'window "upgrade" lets nothing start before 00:10:05' in world.command("why").explanation
