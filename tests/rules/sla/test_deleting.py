"""A run that no worker had begun when its schedule was deleted raises no alarm."""

import pytest

from tests.rules.sla.helpers import END, START, sla, standing_violations, work
from tests.support.world_clock import at


@pytest.mark.parametrize("overlap", ["skip", "allow_all"])
@pytest.mark.parametrize("keys", [{}, {"claims": True}, {"claims": True, "catchup_window": 30}])
def test_a_queued_run_ends_as_skipped_without_a_notice(world, overlap, keys):
    world.put(every=60, overlap=overlap, timeout=100, sla=sla("+10s", "+30s"), **keys)
    world.advance_to(62)
    world.command("delete_schedule")
    world.advance_to(300)

    assert (world.outcomes(), world.notices()) == ([(60, "skipped: deleted")], [])
    assert world.command("why", run_id=world.run(60).run_id).deadlines == []


def test_a_watched_job_that_has_not_reported_is_not_missed(world):
    world.put(every=60, protocol="watch", sla=sla("+10s", "+30s"))
    world.advance_to(62)
    world.command("delete_schedule")
    world.advance_to(300)

    assert (world.outcomes(), world.notices()) == ([(60, "skipped: deleted")], [])


def test_it_is_not_at_risk_either(world):
    world.put(every=60, sla=sla(end="+30s"))
    for time in (60, 120, 180):
        work(world, time, 10)
    world.advance_to(242)
    world.command("delete_schedule")
    world.advance_to(300)

    assert world.notices() == []


def test_a_deadline_that_had_passed_stands(world):
    world.put(every=60, sla=sla("+10s", "+30s"))
    world.advance_to(65)
    world.stop()
    world.advance_to(75)
    world.request({"type": "delete_schedule", "schedule": "job"})
    world.start()
    world.advance_to(200)

    assert standing_violations(world) == [(60, START, "no_worker")]


def test_a_run_that_had_begun_keeps_its_alarms(world):
    world.put(every=60, timeout=40, sla=sla("+10s", "+30s"))
    world.advance_to(61)
    world.claim(world.last_start())
    world.command("delete_schedule")
    world.advance_to(200)

    assert standing_violations(world) == [(60, END, "job_slow")]
    assert [notice.state for notice in world.notices("run.failed")] == ["timed_out"]


def test_a_silent_worker_s_completion_corrects_the_row(world):
    world.put(at=at(60), timeout=40)
    world.advance_to(61)
    world.command("delete_schedule")
    world.advance_to(200)
    world.complete(world.last_start(), time=70)

    assert world.outcomes() == [(60, "succeeded")]
