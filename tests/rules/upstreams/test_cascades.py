"""`rerun` with `downstream`, over a diamond whose schedules lie on different shards."""

import pytest

from dueline.actors.runtime import envelopes
from dueline.messages.commands import Rerun
from dueline.messages.identities import Holding, Principal
from dueline.messages.internal import FollowRerun
from dueline.rules.access import authorize
from dueline.rules.runs import cascade_plans
from tests.rules.runs.helpers import work_off
from tests.support.world_clock import at

DIAMOND = {"up": [], "left": ["up"], "down": ["up"], "join": ["left", "down", "up"]}


def put_diamond(world, **definition):
    for name, after in DIAMOND.items():
        world.put(name, every=900, **({"after": after, **definition} if after else {}))
    world.advance_to(900, stride=300)


def cascade(world, schedule="up", time=900, **fields):
    return world.command("rerun", schedule, time=at(time), downstream=True, **fields)


def waves(world):
    """Completes all that is sent, and returns the schedules that were sent together."""
    sent = []
    world.advance(1, stride=0.1)
    while starts := world.take_starts():
        sent.append(sorted(start.schedule for start in starts))
        for start in starts:
            world.complete(start)
    return sent


IN_ORDER = [["up"], ["down", "left"], ["join"]]


def test_each_dependant_runs_once_and_in_order_as_the_dry_run_said(world):
    put_diamond(world)
    work_off(world)
    planned = cascade(world, dry_run=True)
    assert len(world.runs(None)) == 4
    assert cascade(world, request_id="fix") == cascade(world, request_id="fix") == planned
    assert waves(world) == IN_ORDER
    assert [start.run_id for start in world.starts()][4::3] == planned.run_ids[::3]
    assert {world.run(each, None).state for each in planned.run_ids} == {"succeeded"}
    assert len(world.runs(None)) == 8


@pytest.mark.parametrize("timeout", [10, 500], ids=["missed", "waiting"])
def test_dependants_that_a_failure_held_up_run_once(world, timeout):
    put_diamond(world, upstream_timeout=timeout)
    world.complete(*world.take_starts(), "failed")
    world.advance(30, stride=5)
    assert [run.is_waiting for run in cascade(world).runs[1:]] == [timeout == 500] * 3
    assert waves(world) == IN_ORDER


def test_a_waiting_join_does_not_go_with_the_side_that_had_succeeded(world):
    put_diamond(world)
    world.complete(*world.take_starts())
    for start in world.take_starts():
        world.complete(start, "failed" if start.schedule == "left" else "succeeded")
    cascade(world)
    world.advance(1, stride=0.1)
    world.complete(*world.take_starts())
    sides = {start.schedule: start for start in world.take_starts()}
    world.complete(sides["left"])
    assert not world.take_starts()
    world.complete(sides["down"])
    assert waves(world) == [["join"]]


def test_a_second_cascade_after_a_failed_rerun_doubles_nothing(world):
    put_diamond(world)
    work_off(world)
    cascade(world)
    world.advance(1, stride=0.1)
    world.complete(*world.take_starts(), "failed")
    assert waves(world) == []
    cascade(world)
    assert waves(world) == IN_ORDER


def send_follows(patch, copies):
    real = envelopes.to_owners

    def to_owners(items, shard_count):
        copied = [item for item in items for _ in range(copies if type(item) is FollowRerun else 1)]
        return real(copied, shard_count)

    patch.setattr(envelopes, "to_owners", to_owners)


@pytest.mark.parametrize("copies", [0, 2], ids=["lost", "repeated"])
def test_it_survives_lost_and_repeated_messages_and_a_restart(world, monkeypatch, copies):
    put_diamond(world)
    work_off(world)
    with monkeypatch.context() as patch:
        send_follows(patch, copies)
        cascade(world)
    world.restart(down_for=30)
    assert waves(world) == IN_ORDER


def test_a_dependant_that_is_deleted_meanwhile_does_not_hold_the_rerun(world, monkeypatch):
    put_diamond(world)
    work_off(world)
    with monkeypatch.context() as patch:
        send_follows(patch, copies=0)
        cascade(world)
    world.command("delete_schedule", "join")
    assert waves(world) == IN_ORDER[:2]


def test_it_follows_periods_and_leaves_skipped_times_and_other_namespaces(world, monkeypatch):
    world.put("up", every=300)
    world.put("down", every=100, after=["up"])
    world.put("far", "other", every=300, after=[{"schedule": "up", "namespace": "default"}])
    world.command("skip", "down", time=at(400))
    for time in range(100, 700, 100):
        world.advance_to(time, stride=100)
        work_off(world)
    result = cascade(world, time=300, namespaces=["default"])
    assert ([run_id[-12:] for run_id in result.run_ids[1:]], result.left_out) == (
        ["00:05:00Z~r1", "00:08:20Z~r1"],
        1,
    )
    assert waves(world) == [["up"], ["down"], ["down"]]
    monkeypatch.setattr(cascade_plans, "MAX_CASCADE_TIMES", 3)
    refused = world.request({"type": "rerun", "schedule": "up", "time": at(300), "downstream": True})
    assert (refused.error.code, waves(world)) == ("too_large", [])


@pytest.mark.parametrize("wanted", [None, ("default", "other")])
def test_a_cascade_is_narrowed_to_the_namespaces_that_its_sender_may_operate(wanted):
    sender = Principal("user:team", (Holding("operator", frozenset({"default"})), Holding("viewer")))
    command = authorize(sender, Rerun(schedule="up", downstream=True, namespaces=wanted))
    assert command.namespaces == ("default",)
