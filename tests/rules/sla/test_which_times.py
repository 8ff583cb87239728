"""Which due times have deadlines, as a schedule is paused, edited, deleted and used up."""

import pytest

from tests.rules.sla.helpers import END, START, leap_to, sla, standing_violations, totals, violations, work
from tests.support.world_clock import HOUR, at


def breached_times(world):
    return [violation.nominal_time for violation in violations(world)]


def test_excluded_times_have_none(world):
    world.put(every=60, skip=[{"minute": 3}], start=at(120), end=at(240), sla=sla("+10s"))
    world.advance_to(400)

    assert breached_times(world) == [120, 240]


def test_manual_runs_have_none(world):
    world.put(every="1h", overlap="allow_all", sla=sla("+10s"))
    world.trigger()
    world.backfill(-2 * HOUR, -HOUR)
    world.advance_to(60)

    assert len(world.starts()) == 3
    assert (world.notices("sla"), totals(world)) == ([], {})


@pytest.mark.parametrize("catch_up", [False, True])
def test_times_that_a_person_paused_have_none(world, catch_up):
    world.put(every=60, sla=sla("+10s"))
    world.advance_to(65)
    world.command("pause")
    world.advance_to(200)
    world.command("resume", catch_up=catch_up)
    world.advance_to(260)

    assert breached_times(world) == [60, 240]


@pytest.mark.parametrize("command", ["pause", "delete_schedule"])
def test_a_waiting_run_that_a_person_withdraws_is_excused(world, command):
    world.put(every=60, overlap="buffer_all", sla=sla("+10s", "+30s"))
    world.trigger()
    world.advance_to(75)
    world.command(command)
    world.advance_to(200)

    assert [(v.nominal_time, v.violation_type) for v in violations(world)] == [(60, START)]
    assert (world.notices("sla.at_risk"), totals(world)) == ([], {"job": (1, 0, 1)})


@pytest.mark.parametrize("command", ["pause", "delete_schedule"])
def test_withdrawing_a_run_does_not_excuse_a_deadline_that_passed_in_an_outage(world, command):
    world.put(every=60, sla=sla("+10s"))
    world.stop()
    world.advance_to(125)
    world.request({"type": command, "schedule": "job"})
    world.start()
    world.advance_to(200)

    assert standing_violations(world) == [(60, START, "scheduler_delay")]


def test_a_pause_on_failure_keeps_them_until_a_person_pauses(world):
    world.put(every=60, pause_on_failure=True, sla=sla("+10s"))
    work(world, 61, 1, "failed")
    world.advance_to(200)
    world.command("pause")
    world.advance_to(300)

    assert standing_violations(world) == [(120, START, "job_failed"), (180, START, "job_failed")]
    assert "paused because an earlier run failed" in world.notices("sla.alarm")[0].message


def test_a_run_skipped_by_a_pause_on_failure_is_not_excused(world):
    world.put(every=60, overlap="buffer_all", pause_on_failure=True, sla=sla("+10s"))
    holder = world.trigger()
    world.advance_to(62)
    world.complete(holder, "failed")
    world.advance_to(71)

    assert world.run(60).reason == "paused"
    assert standing_violations(world) == [(60, START, "job_failed")]


def test_exhaustion_excuses_a_waiting_run_and_ends_the_deadlines(world):
    world.put(every=60, overlap="buffer_all", remaining_actions=1, sla=sla("+100s"))
    holder = world.trigger()
    world.advance_to(125)
    world.complete(holder)
    world.advance_to(400)

    assert world.run(120).reason == "exhausted"
    assert breached_times(world) == [60]


def test_a_failure_of_the_last_allowed_run_does_not_bring_deadlines_back(world):
    world.put(every=60, remaining_actions=1, pause_on_failure=True, sla=sla(end="+10s"))
    work(world, 61, 1, "failed")
    world.advance_to(200)

    assert breached_times(world) == [60]


def test_scenario_24_an_edit_of_the_description_keeps_the_deadline(world):
    world.put(every=60, sla=sla(end="+30s"))
    world.advance_to(61)
    world.claim(world.last_start())
    world.put(every=60, sla=sla(end="+30s"), description="edited")
    world.advance_to(91)

    assert standing_violations(world) == [(60, END, "job_slow")]


@pytest.mark.parametrize(
    ("edit", "expected_times"),
    [
        ({"every": 60, "sla": sla("+5s")}, [90, 125, 185]),
        ({"every": 100, "sla": sla("+30s")}, [90, 130]),
        ({"every": 60}, [90]),
    ],
)
def test_an_edit_keeps_the_deadlines_of_runs_already_due(world, edit, expected_times):
    world.put(every=60, sla=sla("+30s"))
    world.advance_to(62)
    world.put(**edit)
    world.advance_to(200)

    assert [violation.expected_time for violation in violations(world)] == expected_times


def test_a_new_sla_does_not_reach_back(world):
    world.put(every=60)
    world.advance_to(62)
    world.put(every=60, sla=sla("+10s"))
    world.advance_to(135)

    assert breached_times(world) == [120]


def test_a_deleted_schedule_keeps_those_of_a_run_already_sent_and_may_come_back(world):
    world.put(every=60, sla=sla(end="+30s"))
    world.advance_to(61)
    world.claim(world.last_start())
    world.command("delete_schedule")
    world.advance_to(190)
    world.put(every=60, sla=sla(end="+30s"))
    world.advance_to(271)

    assert breached_times(world) == [60, 240]


def test_an_at_that_is_put_late_has_its_deadlines_once(world):
    leap_to(world, 2 * HOUR)
    definition = {"at": [at(60), at(2 * HOUR - 20)], "sla": sla("+10s", "+30s")}
    world.put(**definition)
    world.put(**definition, description="edited")
    world.advance(60)

    assert [(v.nominal_time, v.violation_type, v.run_id) for v in violations(world)] == [
        (2 * HOUR - 20, kind, world.last_start().run_id) for kind in (START, END)
    ]
    assert len(world.notices("sla.alarm")) == 2
