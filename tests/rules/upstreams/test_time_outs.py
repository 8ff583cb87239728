"""How a wait for an upstream ends when the success does not come."""

from itertools import pairwise

import pytest
from msgspec.structs import replace

from dueline.rules.upstreams.readiness import outcome_of
from tests.rules.paging.helpers import Notify, published
from tests.rules.upstreams.helpers import started, succeed
from tests.support.world_clock import at


@pytest.mark.parametrize(
    ("keys", "end"), [({}, 120), ({"upstream_timeout": 25}, 85), ({"catchup_window": 15}, 75)]
)
def test_the_run_is_missed_at_the_time_out_and_names_what_it_waited_for(world, keys, end):
    world.put("up", every=60)
    world.put("down", every=60, after="up", **keys)
    world.advance_to(end - 0.1)
    assert world.run(60, "down").state == "deferred"
    world.advance_to(end)
    run, blocker = world.run(60, "down"), world.run(60, "up").run_id
    assert (run.state, run.reason, run.cause, run.blocked_by) == (
        "missed",
        "upstream_timeout",
        "upstream",
        blocker,
    )
    (notice,) = world.notices("run.missed")
    assert blocker in notice.message
    assert world.metric("schedule_upstream_timeouts_total", action="miss") == 1
    assert world.metric("schedule_missed_catchup_window_total") == 0


@pytest.mark.parametrize("keys", [{"upstream_timeout": 15}, {"catchup_window": 15}])
def test_it_may_run_instead_and_is_told_what_is_missing(world, keys):
    world.put("up", every=20, overlap="allow_all")
    world.put("down", every=60, after=["up", "absent"], on_upstream_timeout="run", **keys)
    world.advance_to(60)
    succeed(world, 40)
    world.advance_to(76)
    (start,) = world.starts("down")
    missing = [(each.namespace, each.schedule, each.nominal_time) for each in start.missing_upstream]
    assert missing == [("default", "up", 20), ("default", "up", 60), ("default", "absent", None)]
    assert (start.desired_time, world.run(60, "down").state) == (75, "queued")


def test_no_run_is_missed_while_the_upstream_s_completion_is_on_its_way(world):
    world.put("up", every=60)
    world.put("down", every=60, after="up", upstream_timeout=20)
    world.advance_to(70)
    run_id = world.run(60, "up").run_id
    world.queue("invoker", "up").hold()
    world.complete(run_id)
    world.advance_to(110)
    assert world.run(60, "down").state == "deferred"
    world.heal()
    assert started(world) == [60]


@pytest.mark.parametrize("keys", [{"catchup": "each"}, {"overlap": "buffer_all"}])
def test_after_an_outage_a_chain_catches_up_without_a_miss(world, keys):
    world.put("up", every=60, **keys)
    world.put("middle", every=60, after="up")
    world.put("down", every=60, after="middle")
    world.restart(down_for=12 * 60 + 30)
    # The upstream needs several of its dependants' time-outs to catch up.
    while world.now < 24 * 60:
        world.advance(25, stride=5)
        for start in world.take_starts():
            world.complete(start)
            while later := [run for run in world.runs(None, state="queued") if run.schedule != "up"]:
                world.complete(later[0].run_id)
    assert world.outcomes("down")[:22] == [(60 * number, "succeeded") for number in range(1, 23)]


def test_after_an_outage_a_failed_upstream_still_ends_the_wait(world):
    world.put("up", every=60, end=at(120), catchup="each")
    world.put("down", every=60, end=at(120), after="up", upstream_timeout=30)
    world.restart(down_for=600)
    world.complete(world.last_start(), "failed")
    world.advance_to(629)
    assert world.outcomes("down") == [(60, "deferred"), (120, "deferred")]
    world.advance_to(631)
    assert world.outcomes("down") == [(60, "missed: upstream_timeout"), (120, "missed: upstream_timeout")]


def test_a_restart_does_not_prolong_a_wait(world):
    world.put("up", every=60)
    world.put("down", every=60, after="up")
    world.advance_to(90)
    world.restart(down_for=5)
    world.advance_to(120)
    assert world.run(60, "down").reason == "upstream_timeout"


def test_a_start_does_not_run_for_a_time_out_if_an_outage_outlasted_its_catchup_window(world):
    world.put("up", every=600)
    world.put("down", every=600, after="up", catchup_window=30, on_upstream_timeout="run")
    world.advance_to(610)
    world.restart(down_for=300)
    world.advance(1)
    assert world.outcomes("down") == [(600, "missed: upstream_timeout")]


@pytest.mark.parametrize(("blocker", "is_followed"), [("up", True), ("mid", False)])
def test_a_waiting_run_that_expired_behind_one_of_its_own_schedule_is_a_root(world, blocker, is_followed):
    world.put("up", every=60)
    world.put("mid", every=60, after="up")
    world.advance_to(60)
    [waiting] = world.store.ledger.load([world.run(60, "mid").run_id]).values()
    blocked_by = world.trigger(blocker, overlap="allow_all")
    expired = replace(waiting, state="missed", reason="buffer_expired", close_time=1.0, blocked_by=blocked_by)
    assert outcome_of([expired]).blocked_by == (blocked_by if is_followed else None)


@pytest.mark.parametrize("time_outs", [(10, 20, 30), (30, 20, 10), (10, 10, 10)])
def test_each_miss_down_a_chain_names_the_root_so_that_all_are_one_incident(world, time_outs):
    world.put("up", every=60)
    for (before, name), seconds in zip(pairwise(["up", "b", "c", "d"]), time_outs, strict=True):
        world.put(name, every=60, after=before, upstream_timeout=seconds)
    world.advance_to(60)
    root = world.run(60, "up").run_id
    world.complete(root, "failed")
    assert world.run(60, "d").blocked_by == world.run(60, "c").run_id
    world.advance_to(100)
    assert [notice.blocked_by for notice in world.notices("run.missed")] == [root] * 3
    notify = Notify()
    for notice in published(world):
        notify.take(notice)
        notify.advance(10)
    assert notify.open == {("default", "default/up#runs")}
