"""Warnings ahead of a deadline. Runs are due every 100 s."""

import pytest

from tests.rules.sla.helpers import END, START, sla, standing_violations, work


def warnings(world):
    return [(n.nominal_time, n.violation_type, n.cause) for n in world.notices("sla.at_risk")]


def build_history(world, durations, **definition):
    """Successes of these lengths, under an end deadline of 50 s. Returns the next due time."""
    world.put(every=100, sla=sla(end="+50s"), **definition)
    for number, seconds in enumerate(durations, 1):
        work(world, number * 100, seconds)
    return (len(durations) + 1) * 100


def test_scenario_25_a_run_that_fails_early_warns_at_once_and_breaches_at_the_deadline(world):
    world.put(every=100, sla=sla("+10s", "+50s"))
    start = work(world, 101, 2, "failed")

    (warning,) = world.notices("sla")
    assert (warning.type, warning.run_id, warning.expected_time) == ("SLA_AT_RISK", start.run_id, 150)
    assert warnings(world) == [(100, END, "job_failed")]

    world.restart()
    world.event("step", start, step="load", status="failed", time=102)
    world.advance_to(149)
    assert standing_violations(world) == []
    world.advance_to(151)
    assert standing_violations(world) == warnings(world) == [(100, END, "job_failed")]


def test_a_dropped_run_warns_of_its_nearest_deadline(world):
    world.put(every=100, sla=sla("+10s", "+50s"))
    world.event("started", world.trigger())
    world.advance_to(100)
    assert warnings(world) == [(100, START, "previous_run")]

    world.advance_to(160)
    assert len(warnings(world)) == 1
    assert world.metric("schedule_sla_violations_total") == 2


@pytest.mark.parametrize(("deadlines", "close_time"), [(sla("+10s"), 102), (sla(end="+10s"), 115)])
def test_a_failure_with_no_deadline_left_ahead_does_not_warn(world, deadlines, close_time):
    world.put(every=100, sla=deadlines)
    work(world, 100, close_time - 100, "failed")

    assert warnings(world) == []


def test_too_little_time_left_for_the_median_warns_once(world):
    due = build_history(world, [5, 20, 45])
    world.advance_to(due + 29)
    assert warnings(world) == []
    world.advance_to(due + 31)
    assert warnings(world) == [(due, END, "no_worker")]
    assert "about 20 s" in world.notices("sla.at_risk")[0].message

    world.restart()
    world.complete(world.last_start(), "failed")
    world.advance_to(due + 60)
    assert len(warnings(world)) == 1


def test_two_successes_are_too_few_to_go_by(world):
    world.advance_to(build_history(world, [20, 20]) + 49)

    assert warnings(world) == []


def test_only_the_last_ten_count(world):
    due = build_history(world, [40] * 7 + [2] * 6)
    world.advance_to(due + 47)
    assert warnings(world) == []
    world.advance_to(due + 49)
    assert len(warnings(world)) == 1


def test_a_run_that_began_in_time_does_not_warn(world):
    work(world, build_history(world, [40, 40, 40]) + 5, 40)

    assert world.notices("sla") == []


def test_workers_that_report_only_completions_do_not_look_late(world):
    world.put(every=100, sla=sla(end="+50s"))
    for due in range(100, 600, 100):
        world.advance_to(due + 40)
        world.complete(world.last_start())

    assert world.notices("sla") == []


@pytest.mark.parametrize(("fails_after", "backoff"), [(5, 40), (35, 1)])
def test_a_retry_that_comes_too_late_for_the_median_warns(world, fails_after, backoff):
    due = build_history(world, [20, 20, 20], retry={"tries": 2, "backoff": backoff})
    work(world, due, fails_after, "failed")
    world.advance_to(due + 36)

    assert warnings(world) == [(due, END, "job_failed")]


def test_many_warnings_ahead_of_one_deadline_do_not_grow_the_record(world):
    world.put(every=1, remaining_actions=9, sla=sla(end="08:00"))
    world.restart(down_for=300)
    world.advance(5)

    assert len(warnings(world)) == len(set(warnings(world))) == 304
    assert len(world.store.deadlines.records(["default/job"])[0].warned) <= 100
