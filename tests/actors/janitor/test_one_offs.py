"""A finished schedule goes after seven idle days, and leaves a tombstone."""

import pytest

from dueline.actors.runtime import envelopes
from dueline.messages.internal import Retire
from tests.actors.janitor.helpers import prune_at, row_count
from tests.rules.sla.helpers import sla, violations
from tests.support.world_clock import DAY, at

ONCE = {"at": at(100), "protocol": "send"}


def names(world):
    return [schedule.schedule for schedule in world.listing("list_schedules")]


def test_only_finished_schedules_go_and_no_sooner_than_after_seven_days(world):
    world.put("once", **ONCE)
    world.put("ended", every=100, end=at(100), protocol="send")
    world.put("exhausted", every=100, remaining_actions=1, protocol="send")
    world.put("later", at=[at(100), at(100 * DAY)], protocol="send")
    world.put("paused", **ONCE, paused=True)
    world.put("triggered")
    world.advance_to(100, stride=50)
    prune_at(world, 7 * DAY)
    assert len(names(world)) == 6
    prune_at(world, 7 * DAY + 200)
    assert names(world) == ["later", "paused", "triggered"]
    assert world.outcomes("once") == [(100, "sent")]


@pytest.mark.parametrize("overlap", ["skip", "allow_all"])
def test_it_stays_while_a_run_is_open_and_for_seven_days_after(world, overlap):
    world.put(at=at(100), timeout="100d", overlap=overlap)
    world.advance_to(100, stride=50)
    prune_at(world, 20 * DAY)
    world.complete(world.last_start())
    prune_at(world, 27 * DAY - 100)
    assert names(world) == ["job"]
    prune_at(world, 27 * DAY + 100)
    assert names(world) == []


def test_it_stays_until_its_deadline_has_been_judged(world):
    world.put(at=at(100), sla=sla(end="+10d"))
    world.advance_to(100, stride=50)
    world.complete(world.last_start(), "failed")
    prune_at(world, 9 * DAY)
    assert names(world) == ["job"]
    prune_at(world, 11 * DAY)
    prune_at(world, 12 * DAY)
    assert (names(world), len(violations(world))) == ([], 1)


def test_work_that_overtakes_the_janitor_s_word_keeps_it_for_another_seven_days(world):
    world.put(**ONCE)
    world.advance_to(100, stride=50)
    world.node.freeze("janitor")
    prune_at(world, 8 * DAY)
    world.trigger()
    for message in envelopes.to_invoker(world.shard_of(), [Retire("default/job")]):
        world.broker.publish(message)
    world.node.thaw()
    prune_at(world, 15 * DAY - 100)
    assert names(world) == ["job"]
    prune_at(world, 15 * DAY + 100)
    assert names(world) == []


@pytest.mark.parametrize(
    "definition", [ONCE, {"every": 100, "remaining_actions": 1, "protocol": "send"}], ids=["at", "exhausted"]
)
def test_its_tombstone_is_small_and_keeps_it_from_running_again(world, place, definition):
    world.put(**definition, input="x" * 10_000)
    world.advance_to(100, stride=50)
    prune_at(world, 40 * DAY)
    assert (names(world), row_count(place, "runs"), row_count(place, "eras")) == ([], 0, 1)
    assert place.execute("SELECT length(definition) FROM eras")[0][0] < 1_000

    world.put(**definition, input="x" * 10_000)
    world.advance(300, stride=100)
    assert (names(world), world.runs(), len(world.starts())) == (["job"], [], 1)


def test_the_name_can_be_used_for_a_new_time(world):
    world.put(**ONCE)
    world.advance_to(100, stride=50)
    prune_at(world, 8 * DAY)
    assert names(world) == []
    world.put(at=[at(100), at(9 * DAY)], protocol="send")
    prune_at(world, 9 * DAY)
    assert [start.nominal_time for start in world.starts()] == [100, 9 * DAY]
