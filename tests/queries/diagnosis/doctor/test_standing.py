"""Trouble that stands however old it is, says since when, and is over once it has been mended."""

import math

import pytest

from dueline.actors.janitor import RetentionPolicy
from dueline.queries.diagnosis.doctor import reading
from tests.actors.janitor.helpers import prune_at
from tests.queries.diagnosis.helpers import codes, doctor, listed, moment, only, work
from tests.support.world import World
from tests.support.world_clock import DAY, HOUR, at


def leap(world, time):
    world.advance_to(time, stride=math.inf)


def night(world, number, status="succeeded", takes=0):
    leap(world, number * DAY)
    work(world, number * DAY + takes + 1, status=status, takes=takes)


def test_a_nightly_job_that_fails_is_a_finding_until_it_succeeds(world):
    world.put(every="1d")
    night(world, 1)
    night(world, 2, "failed")
    assert only(world, "failing_runs", "warning", "schedule").since == moment(2 * DAY)
    night(world, 3, "failed")
    leap(world, 3 * DAY + 20 * HOUR)
    finding = only(world, "failing_runs", "warning", "schedule")
    assert (finding.since, finding.schedules[0].detail) == (
        moment(2 * DAY),
        '2 runs failed; the last failed: "disk full"',
    )
    assert codes(world, since=at(world.now)) == ["failing_runs"]

    night(world, 4)
    finding = only(world, "failing_runs", "over", "schedule")
    assert (finding.since, finding.until) == (moment(2 * DAY), moment(4 * DAY))
    leap(world, 4 * DAY + 2 * HOUR)
    assert codes(world) == []
    assert listed(doctor(world, since=at(0))) == [("failing_runs", "over", "schedule")]


def test_a_manual_run_that_succeeds_mends_it(world):
    world.put(every=60)
    work(world, 70, status="failed")
    world.trigger()
    work(world, 71)
    only(world, "failing_runs", "over", "schedule")


def test_a_name_that_is_put_again_starts_afresh(world):
    world.put(every=60, sla={"expected_end_time": "+5s"})
    work(world, 70, status="failed")
    world.command("delete_schedule")
    world.put(every=60, sla={"expected_end_time": "+5s"})
    assert doctor(world).healthy


def test_a_loss_that_a_late_completion_corrects_is_no_failure(world):
    world.put(heartbeat_timeout=10)
    world.claim(run := world.trigger())
    world.advance(11)
    only(world, "failing_runs", "warning", "workers")
    world.complete(run, time=5)
    assert codes(world) == []


@pytest.mark.parametrize("protocol", ["dueline", "send"])
def test_a_miss_stands_until_the_next_success(world, protocol):
    world.put(every="1d", catchup_window="1h", protocol=protocol)
    world.restart(down_for=DAY + 2 * HOUR)
    leap(world, DAY + 20 * HOUR)
    assert only(world, "missed_runs", "warning", "system").schedules[0].cause == "scheduler_delay"
    night(world, 2)
    only(world, "missed_runs", "over", "system")


def test_a_job_that_finishes_late_stands_until_it_is_in_time(world):
    world.put(every="1d", sla={"expected_end_time": "+5s"})
    for number in (1, 2):
        night(world, number, takes=8)
    leap(world, 2 * DAY + 20 * HOUR)
    assert only(world, "deadlines_breached", "warning", "schedule").since == moment(DAY + 5)
    night(world, 3)
    assert only(world, "deadlines_breached", "over", "schedule").until == moment(3 * DAY)


def test_a_restart_leaves_healthy_schedules_healthy(world):
    world.put("often", every=1, sla={"expected_start_time": "+2s", "expected_end_time": "+3s"})
    world.put("rare", at=at(10), sla={"expected_end_time": "+5s"})
    work(world, 5)
    world.restart(down_for=30)
    work(world, 45)
    assert listed(doctor(world)) == [
        ("generator_late", "over", "system"),
        ("deadlines_breached", "over", "system"),
    ]


@pytest.mark.parametrize(
    "definition", [{"timeout": 2}, {"timeout": 2, "retry": {"tries": 2}}, {"claims": True}]
)
def test_a_deserted_queue_whose_runs_have_given_up(world, definition):
    world.node.consumers.clear()
    world.put(every="1d", catchup_window=10, **definition)
    leap(world, DAY)
    world.advance(60)
    leap(world, DAY + 20 * HOUR)
    assert world.outcomes()[0][1] in ("timed_out", "missed: not_picked_up")
    assert only(world, "no_consumers", "critical", "workers").since == moment(DAY)

    world.node.consumers["dueline.work.default"] = 1
    world.take_starts()
    only(world, "missed_runs" if "claims" in definition else "failing_runs", "warning", "workers")
    night(world, 2)
    only(world, "missed_runs" if "claims" in definition else "failing_runs", "over", "workers")


def test_a_worker_that_is_back(world):
    world.node.consumers.clear()
    world.put(every=1, sla={"expected_start_time": "+2s"})
    world.advance_to(20)
    expected = [("no_consumers", "critical", "workers"), ("deadlines_breached", "warning", "workers")]
    assert listed(doctor(world)) == expected
    world.node.consumers["dueline.work.default"] = 1
    work(world, 25)
    diagnosis = doctor(world)
    assert listed(diagnosis) == [
        ("slow_pickup", "over", "workers"),
        ("deadlines_breached", "over", "workers"),
    ]
    assert (diagnosis.healthy, "Add workers" in diagnosis.findings[0].remedy) == (True, False)


def test_a_job_that_has_become_quick_enough(world):
    world.put(every=4)
    work(world, 59, takes=6)
    only(world, "job_outlasts_interval", "warning", "schedule")
    work(world, 66, takes=1)
    only(world, "job_outlasts_interval", "over", "schedule")


def test_a_pause_is_a_finding_after_a_day_whatever_is_edited_meanwhile(world):
    world.put(every=60)
    world.advance(5)
    world.command("pause", note="migration")
    leap(world, DAY)
    world.put(every=120)
    assert codes(world) == []
    leap(world, DAY + 5)
    finding = only(world, "long_pause", "warning", "schedule")
    assert (finding.since, '"migration"' in finding.schedules[0].detail) == (moment(5), True)
    world.put(every=120, paused=True)
    only(world, "long_pause", "info", "schedule")
    world.command("resume")
    assert codes(world) == []


def test_an_at_that_was_put_too_late_is_not_the_scheduler_s_fault(world):
    world.put(at=at(-2 * HOUR))
    assert "was put after its time" in only(world, "missed_runs", "warning", "schedule").schedules[0].detail


def test_labels_that_match_nothing_are_not_healthy(world):
    world.put(labels={"team": "red"})
    diagnosis = doctor(world, labels={"team": "rde"})
    assert (diagnosis.healthy, listed(diagnosis)) == (False, [("nothing_selected", "warning", "sender")])
    assert doctor(world, labels={"team": "red"}).healthy


def test_a_short_span_hides_nothing_that_goes_on(world):
    world.put(every=1)
    work(world, 30, takes=100)
    assert codes(world, since=at(HOUR)) == ["job_outlasts_interval"]


@pytest.fixture(params=["sqlite", "postgres"])
def crowd(request, tmp_path, monkeypatch):
    """More schedules than `doctor` examines. Four are in trouble, and their runs are kept for an hour."""
    monkeypatch.setattr(reading, "MAX_SCHEDULES", 8)
    monkeypatch.setattr("dueline.actors.trouble_notes._ROWS_A_BATCH", 7)
    url = request.getfixturevalue("postgres_url") if request.param == "postgres" else None
    with World(tmp_path, store_url=url, retention=RetentionPolicy(HOUR, HOUR)) as world:
        world.store.leases.renew(world.node.name, 100 * DAY)
        world.node.consumers["dueline.work.default"] = 1
        world.request(
            [{"type": "put_schedule", "schedule": f"fine-{n}", "definition": {}} for n in range(12)]
        )
        world.put("z-missed", at=at(5), catchup_window=10)
        world.restart(down_for=20)
        world.put("z-late", at=at(22), sla={"expected_end_time": "+2s"})
        work(world, 27, takes=4)
        world.put("z-failed")
        world.trigger("z-failed")
        work(world, 28, status="failed")
        world.put("z-paused")
        world.command("pause", "z-paused")
        yield world


STANDING = {
    "failing_runs": [("z-failed", moment(27))],
    "missed_runs": [("z-missed", moment(20))],
    "deadlines_breached": [("z-late", moment(24))],
    "long_pause": [("z-paused", moment(28))],
}


def standing(world):
    findings = doctor(world).findings
    return {f.code: [(each.schedule, each.since) for each in f.schedules] for f in findings if f.ongoing}


def prune_everything(world):
    # A leap counts towards age only once the node has run for as long again.
    world.advance_to(3 * HOUR, stride=55)
    prune_at(world, 2 * DAY)
    assert world.runs(None) == world.listing("list_violations") == []


def test_among_many_schedules_old_trouble_is_found_after_its_rows_are_pruned(crowd):
    prune_everything(crowd)
    assert standing(crowd) == STANDING

    for name in ("z-failed", "z-missed", "z-late"):
        crowd.trigger(name)
    crowd.command("resume", "z-paused")
    work(crowd, crowd.now + 1)
    assert standing(crowd) == {}
    prune_at(crowd, crowd.now + 70)
    assert crowd.store.troubles.notes_after(None, 10) == []


def test_what_an_older_release_left_is_noted_when_its_shards_are_taken(crowd):
    crowd.stop()
    with crowd.store._database.writing():
        crowd.store._database.run_script("DELETE FROM troubles;\nUPDATE shards SET range_id = range_id + 1")
    crowd.start()
    assert any(note.startswith("standing trouble") for note in doctor(crowd).sampled)
    prune_everything(crowd)
    assert standing(crowd) == STANDING
    crowd.restart()
    assert crowd.store.troubles.unnoted_shards() == set()


def test_a_failure_that_an_older_release_has_pruned_is_found_by_the_record(world):
    world.put()
    run_id = world.trigger()
    world.advance(1)
    work(world, 2, status="failed")
    with world.store._database.writing():
        world.store._database.run_script("DELETE FROM troubles;\nDELETE FROM runs")
    (affected,) = only(world, "failing_runs", "warning", "schedule").schedules
    assert (affected.run_id, '"disk full"' in affected.detail) == (run_id, True)


def test_one_namespace_s_many_failures_do_not_hide_another_s(world, monkeypatch):
    monkeypatch.setattr(reading, "MAX_SCHEDULES", 4)
    for namespace, name in [("a", f"job-{n}") for n in range(8)] + [("b", "job")]:
        world.put(name, namespace)
        world.trigger(name, namespace=namespace)
    work(world, 1, status="failed")
    leap(world, DAY)
    assert set(doctor(world, namespace="*").findings[0].namespaces) == {"a", "b"}
