"""Retention keeps the runs of an upstream that a dependant still needs."""

from tests.actors.janitor.helpers import prune_at
from tests.support.world_clock import DAY, at


def succeed_now(world, time):
    world.backfill(time, time, "up")
    world.complete(world.last_start())


def kept(world):
    return [run.nominal_time for run in world.runs("up")]


def test_a_period_longer_than_the_retention_keeps_its_successes_until_nothing_needs_them(world):
    world.put("up", at=[at(-DAY), at(10), at(99 * DAY)], paused=True)
    world.put("down", at=[at(-DAY), at(40 * DAY), at(99 * DAY)], after="up")
    world.advance_to(20)
    succeed_now(world, -DAY)
    succeed_now(world, 10)
    prune_at(world, 39 * DAY)
    assert kept(world) == [10]
    world.restart(down_for=40 * DAY - world.now)
    world.advance(1)
    world.complete(world.starts("down")[0])
    prune_at(world, 69 * DAY)
    assert kept(world) == [10]  # for a rerun
    prune_at(world, 71 * DAY)
    assert kept(world) == []


def test_a_finished_upstream_is_not_retired_while_it_has_a_dependant(world):
    world.put("up", at=at(10))
    world.put("down", at=at(90 * DAY), after="up")
    world.advance_to(10)
    world.complete(world.last_start())
    prune_at(world, 80 * DAY)
    assert (world.describe("up").state, kept(world)) == ("idle", [10])
    world.command("delete_schedule", "down")
    prune_at(world, 81 * DAY)
    assert (world.listing("list_schedules"), kept(world)) == ([], [])
