"""Clocks that disagree, jump, and come back."""

import pytest

from dueline.actors.janitor import RetentionPolicy
from tests.rules.sla.helpers import sla, violations
from tests.support.world_clock import DAY, HOUR, at

EVERY_20 = {"every": 20, "protocol": "send", "catchup_window": 10}


def started(world):
    return [start.nominal_time for start in world.starts()]


def findings(world):
    return {finding["code"]: finding for finding in world.command("doctor", None, all_codes=True)["findings"]}


@pytest.mark.parametrize(("skew", "side"), [(30, "ahead of"), (-30, "behind")])
def test_a_node_whose_clock_is_out_leaves_all_shards_to_the_other_until_it_is_right(world, skew, side):
    other = world.join()
    world.live(2, 0.5)
    assert len(other.fences) == 1

    other.skew = skew
    world.live(20, 1)
    assert (len(world.node.fences), len(other.fences)) == (2, 0)
    assert sorted(world.store.leases.live_nodes()) == ["node0", "node1"]
    finding = findings(world)["wrong_clock"]
    assert finding["severity"] == "warning"
    assert finding["evidence"] == [f"On node1, the node's clock is 30 s {side} the store's."]

    other.skew = 0
    world.live(2, 0.5)
    assert (len(world.node.fences), len(other.fences), findings(world)) == (1, 1, {})


def test_a_node_that_does_not_know_of_standing_by_leaves_such_a_node_no_share(world, place):
    world.node.skew = 30
    world.tick()
    assert place.execute(f"SELECT name FROM nodes WHERE expires > {world.clock.now}") == []
    assert findings(world)["wrong_clock"]["severity"] == "critical"


@pytest.mark.parametrize("jump", [45, DAY, -DAY])
def test_a_jump_that_is_soon_undone_leaves_no_mark(world, jump):
    world.put(**EVERY_20)
    world.put("later", at=at(HOUR), sla=sla("+10s"))
    world.live(25)
    world.jump(jump)
    world.live(10)
    assert "the clock jumped" in findings(world)["wrong_clock"]["evidence"][0]
    world.jump(-jump)
    world.live(30)
    assert world.outcomes() == [(20, "sent"), (40, "sent"), (60, "sent")]
    assert world.notices("sla") == []


def test_a_jump_that_lasts_is_believed(world):
    world.put(**EVERY_20)
    world.live(25)
    world.jump(DAY)
    world.live(55)
    assert started(world) == [20]
    world.live(20)
    assert started(world) == [20, DAY + 80, DAY + 100]


@pytest.mark.parametrize("how", ["outage", "sleep"])
def test_time_that_has_really_passed_is_caught_up_at_once(world, how):
    world.put(**EVERY_20)
    world.live(25)
    if how == "outage":
        world.restart_with_jump(400 * DAY - 25)
    else:
        world.clock.now += 400 * DAY - 25
        world.node.notice_break()
        world.tick()
    assert started(world) == [20, 400 * DAY]


@pytest.mark.parametrize("there", ["jump", "restart_with_jump"])
@pytest.mark.parametrize("back", ["jump", "restart_with_jump"])
def test_cursors_and_deadlines_come_back_from_a_jump_that_was_believed(world, there, back):
    world.put(**EVERY_20)
    world.put("later", at=at(300), sla=sla("+10s"))
    world.live(25)
    getattr(world, there)(DAY)
    world.live(100)
    assert started(world)[-1] > DAY
    getattr(world, back)(-DAY)
    world.live(195)

    assert {200, 220, 240, 260, 280, 300, 320} <= set(started(world))
    assert world.run(300, "later").state == "queued"
    assert [(v.nominal_time, v.creation_time) for v in violations(world, "later")] == [(300, 310)]
    assert "cursor_in_future" not in findings(world)


def test_a_jump_of_an_hour_is_undone_by_a_node_that_saw_only_its_end(world):
    world.put(**EVERY_20)
    world.live(25)
    world.jump(HOUR)
    world.live(70)
    world.restart_with_jump(0)
    world.jump(-HOUR)
    world.live(110)
    assert started(world)[-2:] == [180, 200]


def test_a_catch_up_that_began_during_a_jump_does_not_outlast_it(world):
    world.put(every=20, paused=True)
    world.restart_with_jump(HOUR)
    world.command("resume", catch_up=True)
    world.restart_with_jump(-HOUR)
    world.live(45)
    assert world.outcomes() == [(20, "queued"), (40, "skipped: overlap")]


def test_a_last_deadline_comes_back_though_only_the_monitor_had_reached_it(world):
    world.put(at=at(300), sla=sla("+10s"))
    world.live(25)
    world.queue("invoker").drop()
    world.jump(HOUR)
    world.live(100)
    assert (world.outcomes(), len(violations(world))) == ([], 1)
    world.restart_with_jump(-HOUR)
    world.queue("invoker").heal()
    world.live(195)
    assert [(v.nominal_time, v.creation_time) for v in violations(world)] == [(300, 310)]


def test_a_jump_is_undone_even_after_it_has_lasted_longer_than_its_length(world):
    world.put(**EVERY_20)
    world.jump(200)
    world.live(400, 10)
    world.jump(-200)
    world.live(40)
    assert started(world)[-3:] == [600, 420, 440]


def test_the_deadlines_of_a_schedule_that_a_failure_paused_come_back_too(world):
    world.put(every=100, pause_on_failure=True, sla=sla("+10s"))
    world.live(100)
    world.complete(world.last_start(), "failed")
    world.restart_with_jump(DAY)
    world.live(10)
    world.restart_with_jump(-DAY)
    world.live(105)
    assert [(v.nominal_time, v.creation_time) for v in violations(world)][-1] == (200, 210)


def test_a_jump_back_that_proves_nothing_repeats_nothing_and_removes_nothing(world):
    world.put(**EVERY_20)
    world.live(205)
    world.jump(-200)
    world.live(220)
    assert started(world) == list(range(20, 221, 20))


def test_a_clock_that_keeps_starting_in_the_past_proves_nothing(world):
    world.put(**EVERY_20)
    world.live(45)
    for jump in (-3_000 * DAY, 3_000 * DAY, -2_999 * DAY, 2_999 * DAY):
        world.restart_with_jump(jump)
    world.live(20)
    assert world.outcomes() == [(20, "sent"), (40, "sent"), (60, "sent")]


def test_a_run_that_was_open_when_the_clock_jumped_back_still_times_out(world):
    world.put(timeout=100)
    run_id = world.trigger()
    world.live(20)
    world.restart_with_jump(-HOUR)
    world.live(120)
    assert [(run.run_id, run.state) for run in world.runs()] == [(run_id, "timed_out")]


def test_a_node_that_died_before_a_jump_back_does_not_keep_its_shards(world):
    other = world.join()
    world.live(20, 1)
    other.crash()
    world.jump(-HOUR)
    world.live(65)
    assert (world.store.leases.live_nodes(), len(world.node.fences)) == (["node0"], 2)


@pytest.mark.parametrize("how", ["jump", "restart_with_jump"])
def test_a_jump_of_years_prunes_nothing(world, how):
    world.put(at=at(10), sla=sla("+5s"))
    world.live(20)
    world.complete(world.last_start())
    getattr(world, how)(1_000 * DAY)
    world.live(200, 10)
    world.restart_with_jump(0)
    world.live(200, 10)
    assert (len(world.runs()), len(violations(world))) == (1, 1)
    assert world.metric("dueline_pruned_rows_total") == 0


def test_an_outage_counts_towards_age_once_nodes_have_run_for_as_long_again(make_world):
    world = make_world(retention=RetentionPolicy(ledger_seconds=500), lease_seconds=60)
    world.put(protocol="send")
    world.trigger()
    world.restart_with_jump(300)
    world.live(250, 10)
    assert len(world.runs()) == 1
    world.live(150, 10)
    assert world.runs() == []


@pytest.mark.parametrize("jump", [HOUR, 5 * HOUR, 9 * HOUR])
@pytest.mark.parametrize("back", ["jump", "restart_with_jump"])
def test_a_wrong_jump_back_into_a_real_outage_repeats_nothing_and_removes_nothing(world, back, jump):
    world.put(every=1_800, protocol="send", overlap="allow_all")
    world.restart_with_jump(10 * HOUR)
    world.live(30)
    outcomes, starts = world.outcomes(), started(world)
    assert len(starts) == 20
    getattr(world, back)(-jump)
    world.live(70)
    assert (world.outcomes(), "cursor_in_future" in findings(world)) == (outcomes, True)
    getattr(world, back)(jump)
    world.live(70)
    assert (world.outcomes(), started(world)) == (outcomes, starts)
