"""A pool's rate."""

from itertools import pairwise

import pytest

from tests.rules.pools.helpers import assert_unused, put_pool, trigger_many


def work(world, seconds, *, claims=True, queue="default"):
    """Takes starts as they come, and returns when each was taken."""
    times = []
    for _ in range(round(seconds / 0.05)):
        for start in world.take_starts(queue):
            times.append(world.now)
            if claims:
                world.claim(start)
        world.advance_to(round(world.now + 0.05, 2))
    return times


def gaps(times):
    return {round(later - earlier, 2) for earlier, later in pairwise(times)}


@pytest.mark.parametrize(("protocol", "claims"), [("dueline", True), ("dueline", False), ("send", False)])
def test_starts_are_spaced_evenly_whatever_their_workers_report(world, protocol, claims):
    put_pool(world, rate="4/s")
    trigger_many(world, 12, protocol=protocol)
    times = work(world, 3.5, claims=claims)
    assert (len(times), gaps(times)) == (12, {0.25})


def test_an_idle_pool_saves_nothing_up(world):
    put_pool(world, rate="20/s")
    trigger_many(world, 1)
    work(world, 0.1)
    world.advance(30)
    trigger_many(world, 5)
    assert gaps(work(world, 0.5)) == {0.05}


@pytest.mark.parametrize("definition", [{}, {"protocol": "send"}, {"timeout": 5}])
def test_starts_do_not_pile_up_while_the_workers_are_away(world, definition):
    put_pool(world, rate="4/s")
    trigger_many(world, 10, **definition)
    world.advance(30)
    assert len(world.work_queue()) == 2
    times = work(world, 5, claims=not definition)
    assert len(times) == 10
    assert max(sum(first <= time < first + 0.99 for time in times) for first in times) <= 4


def test_a_queue_without_workers_does_not_hold_up_another(world):
    put_pool(world, rate="4/s")
    trigger_many(world, 10, "away", queue="away", priority=1)
    trigger_many(world, 5)
    assert (len(work(world, 2.5)), len(world.work_queue("away"))) == (5, 2)


def test_a_restart_or_a_new_rate_counts_from_the_last_start(world):
    put_pool(world, rate="1/m")
    trigger_many(world, 3)
    work(world, 0.1)
    world.restart(down_for=10)
    assert len(world.starts()) == 1
    put_pool(world, rate="3/m")
    world.advance_to(19.9)
    assert len(world.starts()) == 1
    world.advance_to(20)
    assert len(world.starts()) == 2


def test_a_start_that_was_purged_and_sent_again_counts_from_when_it_is_taken(world):
    put_pool(world, rate="1/m")
    trigger_many(world, 2, claims=True)
    world.work_queue().purge()
    [taken, following] = work(world, 100)
    assert taken > 1 and following == pytest.approx(taken + 60, abs=0.06)


def test_a_worker_that_claims_a_little_late_does_not_slow_the_pool(world):
    put_pool(world, rate="1/s")
    trigger_many(world, 12)
    taken = {}
    for tenth in range(100):
        taken[tenth] = world.take_starts()
        for start in taken.get(tenth - 19, ()):
            world.claim(start)
        world.advance_to((tenth + 1) / 10)
    assert sum(map(len, taken.values())) == 10


def test_slots_and_a_rate_both_apply(world):
    put_pool(world, slots=2, rate="10/s")
    ids = trigger_many(world, 3)
    assert work(world, 1) == [0, 0.1]
    for run_id in ids:
        world.complete(run_id)
    assert_unused(world)


def test_an_owner_that_wakes_late_keeps_a_high_rate(world):
    put_pool(world, rate="100/s")
    trigger_many(world, 150)
    for _ in range(25):
        world.report([{"type": "started", "run_id": start.run_id} for start in world.take_starts()])
        world.advance(0.04, stride=0.04)
    assert len(world.starts()) == 101


@pytest.mark.parametrize(("limit", "expected"), [({"rate": "5/s"}, False), ({"slots": 5}, True)])
def test_a_start_that_a_rate_has_spaced_may_not_be_claimed_ahead(world, limit, expected):
    put_pool(world, **limit)
    trigger_many(world, 1)
    assert world.last_start().claim_ahead is expected
