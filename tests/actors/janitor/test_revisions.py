"""Past definitions and pauses go once they are older than both retentions, unless something needs them."""

import pytest

from dueline.actors import janitor
from dueline.actors.janitor import RetentionPolicy
from tests.actors.janitor.helpers import prune_at
from tests.rules.sla.helpers import sla, violations
from tests.support.world_clock import DAY, at


@pytest.fixture
def world(make_world):
    return make_world(retention=RetentionPolicy(DAY, 2 * DAY))


def revisions(world, schedule="job"):
    key = f"default/{schedule}"
    return [revision.number for revision in world.store.schedules.revisions_after([(key, 0)])[key]]


@pytest.mark.parametrize("policy", [RetentionPolicy(DAY, 3 * DAY), RetentionPolicy(3 * DAY, DAY)])
def test_history_begins_at_the_last_edit_that_is_older_than_both_retentions(make_world, policy):
    world = make_world(retention=policy)
    world.put(task="first")
    world.command("pause")
    world.command("resume")
    world.put(task="second")
    world.command("pause")
    world.command("resume")
    prune_at(world, 3 * DAY - 100)
    assert revisions(world) == [1, 2, 3, 4, 5, 6]
    prune_at(world, 3 * DAY + 100)
    assert revisions(world) == [4, 5, 6]

    world.restart()
    world.trigger()
    assert world.last_start().task == "second"
    world.put(at=at(4 * DAY), sla=sla("+1s"))
    prune_at(world, 4 * DAY + 100)
    assert (revisions(world), len(violations(world))) == ([4, 5, 6, 7], 1)


def test_a_pause_keeps_its_beginning(world):
    world.put()
    world.command("pause", note="why")
    world.put(task="edited meanwhile")
    prune_at(world, 3 * DAY)
    assert revisions(world) == [1, 2, 3]


@pytest.mark.parametrize("overlap", ["skip", "allow_all"])
def test_an_open_run_keeps_its_definition(world, overlap):
    world.put()
    world.put(task="old", overlap=overlap, timeout="100d", retry={"tries": 2})
    run_id = world.trigger()
    world.put(task="new")
    prune_at(world, 3 * DAY)
    assert revisions(world) == [2, 3]
    world.complete(run_id, "failed")
    world.advance(2)
    assert (world.last_start().try_number, world.last_start().task) == (2, "old")
    world.complete(world.last_start())
    prune_at(world, 4 * DAY)
    assert revisions(world) == [3]


def test_a_backfill_keeps_its_definition(world):
    world.put(cron="0 0 1 1 *", protocol="send")
    world.node.freeze("generator")
    world.backfill(-10 * DAY, 0)
    world.put(protocol="send")
    prune_at(world, 3 * DAY)
    world.node.thaw()
    world.advance(6)
    assert world.outcomes() == [(-6 * DAY, "sent")]


@pytest.mark.parametrize("is_monitor_stuck", [False, True])
def test_a_deadline_that_is_still_to_be_judged_keeps_its_definition(world, is_monitor_stuck):
    if is_monitor_stuck:
        world.node.freeze("monitor")
    world.put(at=at(10), sla=sla(end="+5d"))
    world.advance_to(20, stride=10)
    world.complete(world.last_start(), "failed")
    world.put()
    prune_at(world, 3 * DAY)
    world.node.thaw()
    prune_at(world, 6 * DAY)
    assert (len(violations(world)), revisions(world)) == (1, [2])


def test_a_long_history_goes_a_page_at_a_time(monkeypatch, make_world):
    monkeypatch.setattr(janitor, "_ROWS_A_BATCH", 4)
    world = make_world()
    for schedule in ("a", "b"):
        for number in range(6):
            world.put(schedule, input=number)
    left = []
    for minute in range(3):
        prune_at(world, 401 * DAY + 100 * minute)
        left.append((revisions(world, "a")[0], revisions(world, "b")[0]))
    assert left == [(4, 1), (6, 2), (6, 6)]
