"""Deadlines behind steps and upstreams. The extract is due at 100 s of every 1,000, and the report at 500."""

from collections import Counter

import pytest

from dueline.rules.sla import forecasts
from dueline.rules.sla.latest_starts import latest_starts
from tests.rules.paging.helpers import Notify, published
from tests.rules.sla.helpers import END, START, sla, violations
from tests.support.world_clock import at

PERIOD = 1_200
SECONDS = {"extract": 60, "transform": 100, "report": 40}


def put_chain(world, **report):
    world.put("extract", every=PERIOD, offset=100)
    world.put("transform", every=PERIOD, offset=100, after=["extract"])
    world.put("report", every=PERIOD, offset=500, after=["transform"], **{"sla": sla(end="+200s")} | report)


def go_to(world, time):
    world.advance_to(time, stride=25)


def run(world, name, seconds=None, status="succeeded", step=None):
    start = [each for each in world.starts(name) if each.get("step") == step][-1]
    world.event("started", start, time=world.now)
    go_to(world, world.now + (SECONDS[step or name] if seconds is None else seconds))
    world.complete(start, status, error="disk full" if status == "failed" else None)
    return start


def run_chain(world, period):
    go_to(world, period * PERIOD + 100)
    run(world, "extract")
    run(world, "transform")
    go_to(world, period * PERIOD + 500)
    run(world, "report")


def with_history(world, **report):
    """Three healthy periods. Returns when the fourth begins."""
    put_chain(world, **report)
    for period in range(3):
        run_chain(world, period)
    return 3 * PERIOD


def warnings(world):
    return [(n.schedule, n.cause, n.blocked_by, n.root_cause) for n in world.notices("sla.at_risk")]


def roots(world, name="report"):
    return [(v.violation_type, v.cause, v.blocked_by, v.root_cause) for v in violations(world, name)]


def test_a_latest_start_is_the_tightest_over_all_paths_and_deadlines():
    after = {"join": ["slow", "quick"], "slow": ["first"], "quick": ["first"], "aside": ["first"]}
    seconds = {"first": 10, "slow": 50, "quick": 5}
    assert latest_starts({"join": 100}, after, seconds) == {"join": 100, "slow": 50, "quick": 95, "first": 40}
    assert latest_starts({"join": 100, "quick": 20}, after, seconds)["first"] == 10


def test_a_failed_extract_warns_before_the_report_is_due_and_is_the_root_of_its_alarm(world):
    put_chain(world)
    go_to(world, 100)
    extract = run(world, "extract", status="failed")
    world.advance(5)
    assert warnings(world) == [("report", "upstream", extract.run_id, "job_failed")]
    [warning] = world.notices("sla.at_risk")
    assert (warning.nominal_time, warning.run_id, warning.predicted_end_time) == (500, None, None)

    go_to(world, 710)
    assert roots(world) == [(END, "upstream", extract.run_id, "job_failed")]
    assert "held up by extract, due " in world.notices("sla.alarm")[0].message
    assert "which failed (disk full)" in world.notices("sla.alarm")[0].message
    assert len(warnings(world)) == 1


def test_a_rerun_of_the_root_resolves_the_one_incident_and_another_failure_warns_anew(world):
    begin = with_history(world)
    go_to(world, begin + 100)
    extract = run(world, "extract", status="failed")
    world.advance(5)
    [warning] = world.notices("sla.at_risk")
    assert warning.predicted_end_time == begin + 540

    world.command("rerun", None, run_id=extract.run_id)
    run(world, "extract")
    world.advance(5)
    assert [each.resolution for each in world.notices("sla.resolved")] == ["on_course"]
    notify = Notify()
    for notice in published(world):
        notify.take(notice)
        notify.advance(10)
    assert (notify.actions(), notify.open) == (["open", "remind", "close"], set())

    transform = run(world, "transform", status="failed")
    world.advance(5)
    assert [each[2] for each in warnings(world)] == [extract.run_id, transform.run_id]
    ids = [m.message_id for m in world.broker.queues["dueline.notices"].history]
    assert len(set(ids)) == len(ids)


def test_an_ancestor_that_passes_its_latest_start_warns_then_and_no_sooner(world):
    begin = with_history(world)
    world.advance_to(begin + 499, stride=50)
    assert warnings(world) == []
    world.advance(6)
    [extract] = world.starts("extract")[3:]
    assert warnings(world) == [("report", "upstream", extract.run_id, "no_worker")]
    assert world.notices("sla.at_risk")[0].predicted_end_time == pytest.approx(begin + 704, abs=1)


def test_a_slow_ancestor_stays_the_root_after_it_has_succeeded(world):
    begin = with_history(world)
    go_to(world, begin + 100)
    extract = run(world, "extract", 480)
    run(world, "transform")
    run(world, "report")
    assert warnings(world) == [("report", "upstream", extract.run_id, "job_slow")]
    assert roots(world) == [(END, "upstream", extract.run_id, "job_slow")]


def test_a_report_that_is_slow_itself_blames_nobody_else(world):
    begin = with_history(world)
    go_to(world, begin + 100)
    run(world, "extract", 310)
    run(world, "transform")
    run(world, "report", 900)
    assert roots(world) == [(END, "job_slow", None, None)]


def test_a_healthy_pipeline_never_warns_and_is_looked_at_a_few_times_a_run(world, monkeypatch):
    looks, make = Counter(), forecasts._Look.make
    monkeypatch.setattr(forecasts._Look, "make", lambda self: (looks.update("x"), make(self)))
    world.put("extract", every=60)
    world.put("report", every=PERIOD, after=["extract"], sla=sla("+12s", "+15s"))
    for minute in range(1, 101):
        go_to(world, 60 * minute)
        run(world, "extract", 10)
        if minute % 20 == 0:
            run(world, "report", 4)
    assert world.notices() == []
    assert looks["x"] <= 4 * 5


def test_the_first_of_many_hours_that_fails_is_the_root_though_later_ones_succeed(world):
    world.put("extract", every=60)
    world.put("report", every=PERIOD, after=["extract"], sla=sla("+30s"))
    for minute in range(1, 22):
        go_to(world, 60 * minute)
        run(world, "extract", 1, "failed" if minute == 3 else "succeeded")
        assert len(warnings(world)) == (minute > 3)
    assert roots(world) == [(START, "upstream", world.starts("extract")[2].run_id, "job_failed")]
    assert world.notices("sla.resolved") == []


def test_a_run_that_will_go_without_its_upstream_in_time_is_not_at_risk(world):
    put_chain(world, upstream_timeout=30, on_upstream_timeout="run")
    go_to(world, 100)
    run(world, "extract", status="failed")
    world.advance_to(535, stride=5)
    run(world, "report")
    go_to(world, 800)
    assert world.notices("sla") == []


def test_a_due_time_that_is_skipped_on_request_ends_the_risk(world):
    put_chain(world)
    go_to(world, 100)
    run(world, "extract", status="failed")
    world.advance(5)
    world.command("skip", "extract", time=at(100))
    world.advance(5)
    assert [each.type for each in world.notices("sla")] == ["SLA_AT_RISK", "SLA_RESOLVED"]


@pytest.mark.parametrize(
    ("order", "words"), [("pause", "which is paused"), ("delete_schedule", "does not exist")]
)
def test_an_upstream_that_will_not_run_warns_at_its_due_time(world, order, words):
    put_chain(world)
    world.command(order, "extract")
    go_to(world, 99)
    assert warnings(world) == []
    world.advance(2)
    assert words in world.notices("sla.at_risk")[0].message


def test_an_error_stays_in_its_namespace(world):
    world.put("extract", "finance", every=PERIOD, offset=100)
    after = [{"schedule": "extract", "namespace": "finance"}]
    world.put("report", every=PERIOD, offset=500, after=after, sla=sla(end="+200s"))
    go_to(world, 100)
    run(world, "extract", status="failed")
    world.advance(5)
    assert "finance/extract" in (message := world.notices("sla.at_risk")[0].message)
    assert "disk full" not in message


def test_a_failure_is_found_with_no_message_to_the_monitor_and_across_a_restart(world):
    put_chain(world)
    go_to(world, 100)
    world.node.freeze("monitor")
    extract = run(world, "extract", status="failed")
    world.stop()
    world.node.thaw()
    world.queue("monitor", "report").purge()
    world.start()
    assert warnings(world) == [("report", "upstream", extract.run_id, "job_failed")]


def test_an_ancestor_that_finished_during_an_outage_raises_no_warning(world):
    begin = with_history(world)
    world.put("report", every=PERIOD, offset=500, after=["extract"], sla=sla(end="+200s"))
    go_to(world, begin + 100)
    extract = world.starts("extract")[-1]
    world.stop()
    world.advance(510)
    world.send("dueline.events", {"type": "completed", "run_id": extract.run_id, "status": "succeeded"})
    assert world.shard_of("extract") != world.shard_of("report")
    world.queue("invoker", "extract").hold()
    world.start()
    world.advance(2)
    assert world.store.deadlines.records(["default/report"])[0].forecast.suspected_time
    world.heal()
    world.advance(1)
    run(world, "report")
    assert world.notices("sla") == []


def test_a_deleted_dependant_leaves_nothing_to_poll(world, tmp_path):
    put_chain(world)
    assert len(world.store.deadlines.ancestor_marks(world.shard_of("report"))) == 2
    world.command("delete_schedule", "report")
    assert world.store.deadlines.ancestor_marks(world.shard_of("report")) == []


STEPS = {
    "extract": {},
    "transform": {"after": ["extract"]},
    "report": {"after": ["transform"]},
    "apologise": {"after": ["report"], "when": "failed"},
}


def run_steps(world, period):
    go_to(world, period * PERIOD + 100)
    return [run(world, "job", step=name) for name in SECONDS]


def test_a_step_that_fails_or_is_late_is_the_root_of_its_run_s_deadline(world):
    world.put(every=PERIOD, offset=100, steps=STEPS, sla=sla(end="+400s"))
    for period in range(3):
        run_steps(world, period)
    go_to(world, 3 * PERIOD + 100)
    run(world, "job", step="extract")
    go_to(world, 3 * PERIOD + 360)
    assert warnings(world) == []
    world.advance(2)
    transform = world.last_start()
    assert warnings(world) == [("job", "no_worker", transform.run_id, "no_worker")]

    run(world, "job", 10, "failed", "transform")
    go_to(world, 3 * PERIOD + 510)
    assert roots(world, "job") == [(END, "job_failed", transform.run_id, "job_failed")]
    assert 'the step "transform" failed (disk full)' in world.notices("sla.alarm")[0].message


def test_a_failure_endangers_only_the_steps_that_need_its_success(world):
    steps = {"extract": {}, "report": {}, "clean-up": {"after": ["extract"], "when": "finished"}}
    deadlines = {name: {"expected_end_time": "+300s"} for name in ("report", "clean-up")}
    world.put(every=PERIOD, offset=100, steps=steps, sla=sla(**deadlines))
    go_to(world, 100)
    run(world, "job", status="failed", step="extract")
    run(world, "job", 20, step="clean-up")
    run(world, "job", step="report")
    go_to(world, 500)
    assert world.notices("sla") == []


def test_a_slow_clean_up_does_not_blame_the_failure_before_it(world):
    clean_up = {"after": ["extract"], "when": "finished", "sla": {"expected_end_time": "+100s"}}
    world.put(every=PERIOD, offset=100, steps={"extract": {}, "clean-up": clean_up})
    go_to(world, 100)
    run(world, "job", 10, "failed", "extract")
    slow = run(world, "job", 150, step="clean-up")
    assert roots(world, "job") == [(END, "job_slow", slow.run_id, "job_slow")]


def test_a_step_of_an_upstream_is_the_root_while_its_run_goes_on(world):
    world.put(every=PERIOD, offset=100, steps={"extract": {}, "other": {}})
    world.put("report", every=PERIOD, offset=500, after=["job"], sla=sla(end="+200s"))
    go_to(world, 100)
    extract = run(world, "job", status="failed", step="extract")
    world.advance(5)
    assert warnings(world) == [("report", "upstream", extract.run_id, "job_failed")]
    assert 'the step "extract" of job' in world.notices("sla.at_risk")[0].message


def test_a_long_chain_of_steps_is_not_read_for_each_event(world, monkeypatch):
    names = [f"step-{number}" for number in range(60)]
    steps = {name: {"after": names[number - 1 : number]} for number, name in enumerate(names)}
    world.put(
        every=PERIOD,
        offset=100,
        steps=steps,
        sla=sla(**{name: {"expected_end_time": "+600s"} for name in names}),
    )
    reads, with_steps = [], world.store.ledger.with_steps
    monkeypatch.setattr(world.store.ledger, "with_steps", lambda run: reads.append(run) or with_steps(run))
    go_to(world, 100)
    for name in names:
        run(world, "job", 1, step=name)
    assert 0 < len(reads) <= 6
    go_to(world, 710)
    assert world.notices() == []


def test_a_window_is_the_cause_by_name(world):
    world.put(every=PERIOD, offset=100, sla=sla("+60s"))
    world.command("put_window", None, window="upgrade", definition={"start": at(50), "duration": 200})
    go_to(world, 170)
    assert roots(world, "job") == [(START, "window", None, None)]
    assert "held by the maintenance window upgrade" in world.notices("sla.alarm")[0].message


def test_a_window_that_waives_deadlines_and_holds_a_step_waives_its_run_s(world):
    world.put(every=PERIOD, offset=100, steps=STEPS, sla=sla(end="+100s"))
    window = {"start": at(120), "duration": 200, "waive_deadlines": True}
    world.command("put_window", None, window="upgrade", definition=window)
    go_to(world, 100)
    run(world, "job", step="extract")
    go_to(world, 300)
    assert world.notices("sla") == []


def test_one_failed_extract_is_one_incident_until_a_cascade_mends_it(world):
    world.put("extract", every=PERIOD, offset=100)
    reports = ["sales", "stock", "payroll"]
    for name in reports:
        world.put(
            name, every=PERIOD, offset=200, after=["extract"], upstream_timeout=60, sla=sla(end="+100s")
        )
    notify, taken = Notify(), []

    def follow(until):
        while world.now < until:
            world.advance(5)
            notify.take(*(new := published(world)[len(taken) :]))
            notify.advance(5)
            taken.extend(new)

    go_to(world, 100)
    extract = run(world, "extract", 10, "failed")
    follow(400)
    assert Counter(each["type"] for each in taken) == {
        "RUN_FAILED": 1,
        "SLA_AT_RISK": 3,
        "RUN_MISSED": 3,
        "SLA_ALARM": 3,
    }
    assert notify.open == {("default", "default/extract#runs")}
    assert set(notify.told[-1][1].notice["dependants"]) == set(reports)

    world.command("rerun", None, run_id=extract.run_id, downstream=True)
    for name in ("extract", *reports):
        world.advance(1)
        run(world, name, 1)
    follow(800)
    assert [action for action in notify.actions() if action != "remind"] == ["open", "close"]
    assert notify.open == set()
