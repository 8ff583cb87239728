"""Faults of a schedule, its job or its workers."""

import pytest

from tests.queries.diagnosis.helpers import codes, doctor, only, work
from tests.support.world_clock import HOUR


@pytest.mark.parametrize("claims", [True, False])
def test_a_healthy_system_has_no_finding(world, claims):
    for overlap in ("skip", "buffer_one", "buffer_all", "cancel_other", "allow_all"):
        world.put(overlap, every=10, overlap=overlap, sla={"expected_end_time": "+9s"})
    world.put("jittered", every=60, jitter=30)
    world.put("paused", every=1, paused=True)
    world.put("sent", every=10, protocol="send")
    world.put("manual")
    world.backfill(-40, -10, "allow_all")
    world.trigger("manual")
    work(world, 126, takes=7, claims=claims)
    diagnosis = doctor(world)
    assert (diagnosis.healthy, diagnosis.findings, diagnosis.sampled) == (True, [], [])
    assert diagnosis.schedules_examined == 9
    assert diagnosis.runs_examined == len(world.runs(None))


def test_five_skips_in_a_row_are_a_finding_and_four_are_not(world):
    world.put(every=1)
    work(world, 5, takes=100)
    assert codes(world) == []
    world.advance(1)
    (affected,) = only(world, "job_outlasts_interval", "warning", "schedule").schedules
    assert affected.detail.endswith("up to 5 in a row; a run has taken 5 s, and the interval is 1 s")
    assert world.run(affected.run_id).reason == "overlap"


def test_five_skips_of_an_hourly_schedule(world):
    world.put(every="1h", timeout="1d", heartbeat_timeout="1d")
    world.advance_to(HOUR, stride=600)
    work(world, HOUR, takes=1)
    world.advance_to(6 * HOUR + 600, stride=600)
    only(world, "job_outlasts_interval", "warning", "schedule")


@pytest.mark.parametrize("claims", [True, False])
def test_a_job_that_loses_every_other_start(world, claims):
    world.put(every=4)
    work(world, 59, takes=6, claims=claims)
    assert "callback latency 0 s" in only(world, "job_outlasts_interval", "warning", "schedule").evidence[0]


@pytest.mark.parametrize(
    "definition", [{"overlap": "buffer_all"}, {"overlap": "allow_all", "max_running": 1}]
)
def test_a_growing_wait_with_no_action_delay(world, definition):
    world.put(every=4, **definition)
    work(world, 52, takes=8)
    evidence = only(world, "job_outlasts_interval", "warning", "schedule").evidence[0]
    assert "action delay 0 s, end-to-end delay 24 s" in evidence


def test_a_job_that_is_always_stopped_by_the_next(world):
    world.put(every=4, overlap="cancel_other")
    for time in range(4, 24, 4):
        world.advance_to(time)
        if time > 4:
            world.complete(world.last_start(), "cancelled")
        work(world, time, takes=100)
    assert "had to stop" in only(world, "job_outlasts_interval", "warning", "schedule").schedules[0].detail


def test_a_backfill_that_holds_the_slot(world):
    world.put(every=2)
    world.backfill(-20, -2)
    work(world, 15, takes=20)
    detail = only(world, "backfill_holds_slot", "warning", "schedule").schedules[0].detail
    assert detail == "7 regular starts dropped behind a backfill's run"


def test_a_run_that_hangs_is_not_a_slow_job(world):
    world.put(every=5)
    work(world, 19, takes=1)
    work(world, 140, takes=1_000)
    detail = only(world, "run_open_too_long", "warning", "schedule").schedules[0].detail
    assert detail == "a run has been going for 2 min; recent ones took 1 s at most"


def test_a_first_run_with_no_time_limit(world):
    world.put(heartbeat_timeout="1d")
    world.trigger()
    work(world, 0, takes=1)
    world.advance_to(HOUR - 60, stride=600)
    assert codes(world) == []
    world.advance(60, stride=60)
    only(world, "run_open_too_long", "warning", "schedule")


def test_overruns_after_an_outage_are_the_system_s(world):
    world.put(every=1, overlap="buffer_all")
    world.restart(down_for=1_100)
    overruns, late = doctor(world).findings
    assert (late.code, overruns.code, overruns.fault) == ("generator_late", "buffer_overruns", "system")
    assert overruns.schedules[0].detail.startswith("100 due times dropped")


def test_overruns_behind_a_long_run_are_the_schedule_s(world):
    world.put(every=1, overlap="buffer_all", heartbeat_timeout="1h")
    work(world, 1, takes=9)
    world.advance_to(1_013, stride=4)
    found = [(finding.code, finding.fault) for finding in doctor(world).findings]
    assert found == [("job_outlasts_interval", "schedule"), ("buffer_overruns", "schedule")]


@pytest.mark.parametrize("definition", [{}, {"claims": True}, {"protocol": "send"}])
def test_a_start_queued_for_five_seconds_with_no_consumer(world, definition):
    world.put(every=1, queue="nobody", **definition)
    world.advance_to(5)
    assert codes(world) == []
    world.advance_to(6)
    assert "dueline.work.nobody has" in only(world, "no_consumers", "critical", "workers").evidence[0]
    world.advance_to(15)
    only(world, "no_consumers", "critical", "workers")


def test_a_full_worker_has_not_deserted_its_queue(world):
    world.put("long", "elsewhere")
    world.trigger("long", namespace="elsewhere")
    work(world, 0, takes=100)
    world.node.consumers.clear()
    world.put(every=10)
    world.advance_to(16)
    assert "busy with other runs" in only(world, "slow_pickup", "info", "workers").evidence[0]
    world.advance_to(21)
    only(world, "slow_pickup", "warning", "workers")


def test_skips_while_no_worker_came_are_not_blamed_on_the_job_later(world):
    world.put(every=1)
    world.advance_to(9)
    work(world, 11)
    only(world, "slow_pickup", "over", "workers")


@pytest.mark.parametrize("fault", ["purge", "delete"])
def test_a_queued_start_whose_queue_is_empty(world, fault):
    world.put(every=1)
    work(world, 3)
    world.advance(1)
    getattr(world.work_queue(), fault)()
    world.advance(8)
    assert only(world, "start_vanished", "warning", "workers").schedules[0].run_id == world.run(4).run_id


def test_a_start_that_a_silent_worker_may_have_is_only_mentioned(world):
    world.put()
    world.trigger()
    work(world, 8, takes=100, claims=False)
    only(world, "start_vanished", "info", "workers")


def test_a_missed_deadline(world):
    world.put(every=60, sla={"expected_end_time": "+5s"})
    work(world, 70, takes=8)
    only(world, "deadlines_breached", "warning", "schedule")


def test_only_what_is_selected_is_examined(world):
    world.put("a", every=1, queue="nobody", labels={"team": "red"})
    world.put("b", every=1, queue="nobody")
    world.put("c", "other", every=1, queue="nobody")
    world.advance_to(7)

    def affected(**selection):
        return [each.schedule for f in doctor(world, **selection).findings for each in f.schedules]

    assert affected() == ["a", "b"]
    assert affected(namespace="*") == ["a", "b", "c"]
    assert affected(labels={"team": "red"}) == ["a"]
    assert affected(schedule="b") == ["b"]
    assert world.request({"type": "doctor", "schedule": "nameless"}).error.code == "not_found"
