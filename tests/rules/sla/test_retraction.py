"""A late event that proves a deadline met retracts its violation."""

import pytest

from tests.rules.sla.helpers import END, START, report, sla, totals, violations


@pytest.fixture
def start(world):
    """Due at 60, and unheard of at 100: past its deadlines of 70 and 90."""
    world.put(cron="1 0 * * *", sla=sla("+10s", "+30s"))
    world.advance_to(100)
    return world.last_start()


def test_scenario_27_a_completion_that_was_delivered_late(world, start):
    world.complete(start, start_time=61, time=80)

    assert violations(world, state="standing") == []
    kept = violations(world)
    assert [(v.violation_type, v.retracted_time) for v in kept] == [(START, 100), (END, 100)]
    assert {(n.type, n.id) for n in world.notices("sla.retracted")} == {("SLA_RETRACTED", v.id) for v in kept}
    (group,) = report(world)
    assert (group.compliance, [deadline.causes for deadline in group.deadlines]) == (100, [{}, {}])
    assert [deadline.worst_margin.seconds for deadline in group.deadlines] == [9, 10]
    assert world.metric("schedule_sla_violations_total") == 2


@pytest.mark.parametrize(
    ("kind", "fields", "retracted"),
    [
        ("started", {"time": 70}, [START]),
        ("started", {"time": 71}, []),
        ("heartbeat", {"time": 65}, [START]),
        ("step", {"step": "load", "status": "started", "time": 65}, [START]),
        ("completed", {"status": "succeeded", "time": 80}, [END]),
        ("completed", {"status": "succeeded", "time": 91, "start_time": 61}, [START]),
        ("completed", {"status": "failed", "time": 65}, [START]),
        ("completed", {"status": "succeeded"}, []),
    ],
)
def test_only_what_is_proved_is_retracted_and_only_once(world, start, kind, fields, retracted):
    for _ in range(2):
        world.event(kind, start, **fields)
        world.restart()

    assert [violation.violation_type for violation in violations(world, state="retracted")] == retracted
    assert len(world.notices("sla.retracted")) == len(retracted)
    assert totals(world) == {"job": (2, len(retracted), 2 - len(retracted))}


@pytest.mark.parametrize("command", [{"type": "delete_schedule"}, {"type": "put_schedule", "definition": {}}])
def test_after_the_sla_is_gone(world, start, command):
    assert world.request({"schedule": "job", **command}).ok
    world.advance(10)
    world.complete(start, time=65)

    assert totals(world) == {"job": (2, 2, 0)}


def test_a_run_that_was_given_up_as_lost(world):
    world.put(cron="1 0 * * *", heartbeat_timeout=10, sla=sla(end="+30s"))
    world.advance_to(60)
    world.claim(world.last_start())
    world.advance_to(100)
    assert world.outcomes() == [(60, "lost")]

    world.complete(world.last_start(), time=85)

    assert [violation.retracted_time for violation in violations(world)] == [100]
