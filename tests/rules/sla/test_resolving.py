"""A schedule's alarms and warnings are one incident, which ends when no deadline is unmet."""

import pytest
from jsonschema import Draft202012Validator

from dueline.messages.schemas import generate_schemas
from tests.rules.paging.helpers import published, story
from tests.rules.sla.helpers import sla, work

ALARM, AT_RISK = ("SLA_ALARM", True), ("SLA_AT_RISK", True)


def deadline_story(world):
    validator = Draft202012Validator(generate_schemas()["notice.json"])
    for notice in published(world):
        validator.validate(notice)
    return [each for each in story(world) if each[0].startswith("SLA")]


def test_each_violation_that_is_made_good_is_resolved_and_the_last_closes_the_incident(world):
    world.put(every=600, sla=sla("+10s", "+30s"), labels={"team": "data"})
    work(world, 700, seconds=20)
    world.restart()
    assert deadline_story(world) == [ALARM, ALARM, ("SLA_RESOLVED late", True), ("SLA_RESOLVED late", False)]
    notices = published(world)
    assert [notice["id"] for notice in notices[:2]] == [notice["id"] for notice in notices[2:]]
    assert notices[3]["message"].endswith("1 min 30 s late.")
    assert [notice["labels"] for notice in notices] == [{"team": "data"}] * 4
    changes = [world.metric("dueline_incidents_total", change=change) for change in ("opened", "closed")]
    assert changes == [1, 1]


def test_a_later_run_that_is_in_time_closes_it_without_waiting_for_its_deadline(world):
    world.put(every=600, sla=sla(end="+300s"))
    work(world, 601, status="failed")
    work(world, 1_201)
    assert deadline_story(world) == [AT_RISK, ALARM, ("SLA_RESOLVED met", False)]


def test_a_warning_that_comes_to_nothing_is_resolved(world):
    world.put(every=600, sla=sla(end="+300s"))
    work(world, 601, status="failed")
    world.backfill(600, 600)
    work(world, 610)
    world.advance_to(1_000)
    assert deadline_story(world) == [AT_RISK, ("SLA_RESOLVED met", False)]


def test_a_retraction_closes_it(world):
    world.put(every=600, sla=sla(end="+30s"))
    world.advance_to(650)
    world.complete(world.last_start(), time=610)
    assert deadline_story(world) == [ALARM, ("SLA_RETRACTED", False)]


def test_a_pause_leaves_it_open_for_a_backfill_to_make_good(world):
    world.put(every=600, sla=sla(end="+30s"), labels={"team": "data"})
    work(world, 640, status="failed")
    world.command("pause")
    world.advance(60)
    assert deadline_story(world) == [ALARM]
    world.backfill(600, 600)
    work(world, 710)
    assert deadline_story(world) == [ALARM, ("SLA_RESOLVED late", False)]
    assert world.notices("sla.resolved")[0].labels == {"team": "data"}


@pytest.mark.parametrize("is_paused", [False, True])
@pytest.mark.parametrize("resolution", ["deleted", "withdrawn"])
def test_it_ends_with_its_schedule_or_its_deadline(world, resolution, is_paused):
    world.put(every=600, sla=sla(end="+30s"))
    work(world, 640, status="failed")
    if is_paused:
        world.command("pause")
    world.command("delete_schedule") if resolution == "deleted" else world.put(every=600)
    assert deadline_story(world) == [ALARM, (f"SLA_RESOLVED {resolution}", False)]


def test_an_alarm_after_the_deletion_leaves_nothing_open(world):
    world.put(every=600, sla=sla(end="+30s"))
    world.advance_to(601)
    world.claim(world.last_start())
    world.command("delete_schedule")
    world.advance_to(640)
    assert deadline_story(world) == [ALARM, ("SLA_RESOLVED deleted", False)]


def test_the_alarms_of_an_outage_end_with_the_first_deadline_that_is_met(world):
    world.put(every=10, catchup_window=10, overlap="allow_all", sla=sla(end="+5s"))
    world.restart(down_for=2_007)
    assert deadline_story(world)[-1] == ALARM
    work(world, 2_011)
    assert deadline_story(world)[-1] == ("SLA_RESOLVED met", False)
