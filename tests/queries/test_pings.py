"""Which run the end of a job belongs to, when its ping names only the schedule."""

from dueline.queries.pings import run_under_way
from tests.support.world_clock import HOUR


def begin(world, worker=None):
    return world.report({"type": "started", "schedule": "job", "worker": worker}).result.run_id


def under_way(world, worker=None):
    run = run_under_way(world.store, "default", "job", worker)
    return run and run.run_id


def test_a_silent_job_that_outlasts_its_interval_is_still_the_one_that_ends(world):
    world.put(every="1h", protocol="watch")
    world.advance(HOUR + 1)
    first = begin(world)
    world.advance(HOUR + 600)
    assert under_way(world) == first
    world.complete(first)
    assert (world.run(first).state, under_way(world)) == ("succeeded", None)


def test_a_repeated_end_does_not_close_an_older_run_that_died(world):
    world.put(every="1h", protocol="watch")
    world.advance(HOUR + 1)
    died = begin(world, "ping a")
    world.advance(HOUR)
    second = begin(world, "ping b")
    assert (under_way(world), under_way(world, "ping a")) == (second, died)
    world.complete(second)
    assert (under_way(world), under_way(world, "ping b")) == (None, None)
