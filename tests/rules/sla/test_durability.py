"""One violation for each breached deadline, and its alarm at least once, whatever fails."""

import time

import pytest

from dueline.broker import topology
from tests.rules.sla.helpers import (
    END,
    START,
    report,
    sla,
    sql,
    standing_violations,
    totals,
    violations,
    work,
)
from tests.support.world import World
from tests.support.world_clock import DAY, HOUR


def notices_queue(world):
    return world.broker.queues[topology.NOTICES]


def assert_one_violation(world):
    assert [(v.nominal_time, v.violation_type) for v in violations(world)] == [(60, START)]
    assert totals(world) == {"job": (1, 0, 1)}
    assert len({message.message_id for message in notices_queue(world).history}) == 1


@pytest.mark.parametrize("role", ["monitor", "invoker"])
def test_a_crash_after_any_turn(tmp_path, role):
    def crashes_at(turn_number):
        """False once there are no more turns to crash in."""
        folder = tmp_path / str(turn_number)
        folder.mkdir()
        with World(folder, shard_count=1, start=58) as world:
            world.put(every=60, sla=sla("+2s", "+4s"))
            world.advance_to(60)
            run_id, turns = world.last_start().run_id, iter(range(1_000))
            world.node.crash_after_commit(role, lambda _: next(turns) == turn_number)
            world.advance_to(65)
            world.send(
                topology.EVENTS,
                {"type": "started", "run_id": run_id, "time": world.clock.now - 4},
                reply=False,
            )
            if world.node.is_up:
                return False
            world.start()
            world.advance_to(80)

            standing, due = violations(world, state="standing"), totals(world)
            assert ([v.violation_type for v in standing], due) == ([END], {"job": (2, 1, 1)}), turn_number
            assert {n.id for n in world.notices("sla.alarm")} == {v.id for v in violations(world)}
            assert {n.id for n in world.notices("sla.retracted")} == {
                v.id for v in violations(world, state="retracted")
            }
            assert sql(folder, "SELECT * FROM outbox") == []
            return True

    assert next(number for number in range(100) if not crashes_at(number)) >= 3


def test_a_crash_before_the_alarms_confirm_sends_it_again(world):
    world.put(every=60, sla=sla("+10s"))
    notices_queue(world).confirm_after(5)
    world.advance_to(71)
    world.restart()
    world.advance_to(90)
    world.restart()

    first, second = world.notices("sla.alarm")
    assert first == second
    assert_one_violation(world)
    assert world.metric("schedule_sla_violations_total") == 1


def test_an_alarm_that_the_broker_refuses_waits_in_the_outbox(world):
    world.put(every=60, sla=sla("+10s"))
    notices_queue(world).refuse()
    world.advance_to(80)
    world.restart()
    assert (len(violations(world)), world.notices()) == (1, [])

    world.heal()
    world.advance_to(100)

    assert len(world.notices("sla.alarm")) == 1


@pytest.mark.parametrize("takeover_time", [65, 75])
def test_an_owner_that_wakes_after_a_takeover_adds_nothing(world, takeover_time):
    world.put(every=60, sla=sla("+10s"))
    world.advance_to(64)
    world.node.freeze()
    world.advance_to(takeover_time)
    world.add_node().start()
    world.advance_to(80)
    world.node.thaw()
    world.advance_to(110)

    assert_one_violation(world)
    assert len(world.notices("sla.alarm")) == world.metric("schedule_sla_violations_total") == 1


def test_a_stale_fence_keeps_out_a_violation_its_alarm_and_its_metric(world):
    world.put(every=60, sla=sla("+10s"))
    world.advance_to(69)
    world.node.freeze("invoker")  # so that the monitor is the one to find out
    world.store.take_shard(world.shard_of(), "another")
    world.advance_to(80)

    assert world.metric("dueline_fence_rejections_total") == 1
    assert (violations(world), world.notices(), world.metric("schedule_sla_violations_total")) == ([], [], 0)
    world.restart()
    assert_one_violation(world)


@pytest.mark.parametrize("role", ["invoker", "callback", "executor"])
def test_a_stuck_actor_delays_an_alarm_by_at_most_10_s(world, role):
    world.put(every=60, sla=sla("+10s"))
    world.node.freeze(role)
    world.advance_to(80)

    assert [alarm.nominal_time for alarm in world.notices("sla.alarm")] == [60]


def test_events_that_stay_backed_up_delay_each_alarm_by_at_most_10_s(world):
    world.put(every=3, sla=sla("+1s"))
    world.queue("callback").hold()
    world.advance_to(44)

    alarms = world.notices("sla.alarm")
    assert [alarm.nominal_time for alarm in alarms][:11] == list(range(3, 34, 3))
    assert max(alarm.actual_time - alarm.expected_time for alarm in alarms) <= 10


def test_events_that_are_briefly_backed_up_are_waited_for(world):
    world.put(every=60, sla=sla(end="+10s"))
    world.advance_to(69)
    world.queue("callback").delay(5)
    world.complete(world.last_start(), time=69)
    world.advance_to(90)

    assert (world.notices("sla"), totals(world)) == ([], {"job": (1, 1, 0)})


def test_a_monitor_whose_messages_are_all_lost_still_alarms_and_retracts(world):
    world.queue("monitor").drop()
    world.put(every=60, sla=sla("+10s"))
    world.advance_to(80)
    assert_one_violation(world)

    world.complete(world.last_start(), time=65)
    world.advance_to(90)
    assert [notice.type for notice in world.notices("sla")] == ["SLA_ALARM", "SLA_RETRACTED"]


def test_a_purged_monitor_queue(world):
    world.queue("monitor").hold()
    world.put(every=60, sla=sla("+10s"))
    world.advance_to(71)
    world.queue("monitor").purge()
    world.heal()
    world.advance_to(80)

    assert_one_violation(world)


def test_duplicated_messages(world):
    for role in ("monitor", "invoker", "callback"):
        world.queue(role).duplicate(3)
    world.put(every=60, sla=sla("+10s"))
    world.advance_to(100)

    assert_one_violation(world)
    assert len(world.notices("sla.alarm")) == 1


@pytest.mark.parametrize("is_edited", [False, True])
def test_a_clock_that_jumps_back_repeats_nothing(world, is_edited):
    world.put(every=60, pause_on_failure=True, sla=sla("+10s"))
    world.complete(world.trigger(), "failed")
    world.advance_to(75)
    world.step_clock(-40)
    if is_edited:
        world.put(every=60, pause_on_failure=True, sla=sla("+10s"), description="edited")
    world.advance_to(100)

    assert totals(world) == {"job": (1, 0, 1)}
    assert len(world.notices("sla.alarm")) == 1


class TestOutages:
    @pytest.mark.parametrize("is_monitor_slow", [False, True])
    def test_violations_that_were_slept_through_are_found(self, world, is_monitor_slow):
        world.put(every=60, sla=sla("+10s"))
        world.stop()
        world.advance_to(200)
        world.node.start()
        if is_monitor_slow:
            world.node.freeze("monitor")
        world.advance(1)
        world.node.thaw()
        world.advance(1)

        assert [(v.nominal_time, v.run_id, v.cause) for v in violations(world)] == [
            (time, None, "scheduler_delay") for time in (60, 120, 180)
        ]

    def test_events_that_waited_are_heard_first(self, world):
        world.put(every=60, sla=sla("+10s", "+30s"))
        world.advance_to(61)
        world.stop()
        world.complete(world.last_start(), start_time=62, time=80)
        world.advance_to(110)
        world.start()

        assert (world.notices("sla"), totals(world)) == ([], {"job": (2, 2, 0)})

    @pytest.mark.parametrize(("due", "counts"), [(100, [1] * 100), (101, [101])])
    def test_over_100_at_once_are_one_violation(self, world, due, counts):
        world.put(every=60, catchup="latest", sla=sla("+10s"))
        world.restart(down_for=due * 60 + 30)

        assert [violation["count"] for violation in violations(world)] == counts
        assert len(world.notices("sla.alarm")) == len(counts)
        assert world.metric("schedule_sla_violations_total") == due

    def test_a_run_that_made_it_stays_out_of_the_count_and_the_days_add_up(self, world):
        world.put(every="10m", catchup="latest", sla=sla(end="+1m"))
        work(world, 601, 1)
        world.restart(down_for=2 * DAY)

        (violation,) = violations(world)
        assert (violation.nominal_time, violation.last_nominal_time) == (1_200, 2 * DAY)
        assert violation["count"] == 287
        assert totals(world, by="day") == {
            "2030-01-07": (143, 1, 142),
            "2030-01-08": (144, 0, 144),
            "2030-01-09": (1, 0, 1),
        }

    def test_more_runs_than_one_read_holds_are_each_judged_once(self, world):
        world.put(every=1, overlap="allow_all", sla=sla(end="01:00"))
        for _ in range(3):
            world.restart(down_for=800)
            world.report(
                [
                    {"type": "completed", "run_id": s.run_id, "status": "succeeded"}
                    for s in world.take_starts()
                ]
            )
        world.command("pause")
        world.restart(down_for=HOUR)

        assert (standing_violations(world), totals(world)) == ([], {"job": (2_400, 2_400, 0)})

    def test_a_jump_of_ten_years_costs_bounded_time_and_its_counts_add_up(self, world):
        world.put(every=1, catchup_window=10, timezone="Europe/Berlin", sla=sla("+5s"))
        jump, began = 3_652 * DAY, time.process_time()
        world.step_clock(jump)

        assert time.process_time() - began < 10
        found = violations(world)
        assert len(found) <= 20
        assert sum(violation["count"] for violation in found) == jump - 5
        assert report(world)[0].breached == world.metric("schedule_sla_violations_total") == jump - 5
