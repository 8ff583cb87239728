"""Deadlines order a pool's waiters, count reruns, and let go of a time that is skipped."""

from tests.rules.paging.helpers import story
from tests.rules.pools.helpers import one_by_one, pool, put_pool
from tests.rules.sla.helpers import END, START, sla, totals, violations, work
from tests.support.world_clock import at


def test_a_pool_serves_the_earliest_latest_start_first(world):
    put_pool(world, slots=0)
    for name, offset in (("idle", 10), ("relaxed", 20), ("urgent", 30), ("extract", 40)):
        deadlines = {"relaxed": sla(end="+500s"), "urgent": sla("+300s")}.get(name)
        world.put(name, every=1_200, offset=offset, pool="db", sla=deadlines)
    world.put("report", every=1_200, offset=100, after=["extract"], sla=sla("+100s"))
    world.advance_to(50)
    assert [each.latest_start_time for each in pool(world).waiters] == [200, 330, 520, None]
    put_pool(world, slots=1)
    assert [start.schedule for start in one_by_one(world)] == ["extract", "urgent", "relaxed", "idle"]


def test_of_a_run_s_steps_the_one_before_a_deadline_gets_the_pool_first(world):
    put_pool(world, slots=1)
    steps = {"aside": {"pool": "db"}, "extract": {"pool": "db"}}
    steps["report"] = {"after": ["extract"], "sla": {"expected_end_time": "+60s"}}
    world.put(every=1_200, offset=10, steps=steps)
    world.advance_to(11)
    assert [start.step for start in world.starts()] == ["extract"]


def test_a_pool_is_the_cause_by_name(world):
    put_pool(world, slots=0)
    world.put(every=1_200, offset=10, pool="db", sla=sla("+60s"))
    world.put("steps", every=1_200, offset=10, steps={"load": {"pool": "db"}}, sla=sla(end="+60s"))
    world.put("report", every=1_200, offset=10, after=["job"], sla=sla("+60s"))
    world.advance_to(75)
    found = [(v.cause, v.root_cause) for name in ("job", "steps", "report") for v in violations(world, name)]
    assert found == [("pool", None), ("pool", "pool"), ("upstream", "pool")]
    assert all("waited for the pool db" in each.message for each in world.notices("sla.alarm"))
    assert world.metric("dueline_sla_blocked_violations_total", root_cause="pool") == 2


def test_a_rerun_in_time_meets_the_deadline(world):
    world.put(every=1_200, offset=10, sla=sla(end="+100s"))
    failed = work(world, 10, 5, "failed")
    world.command("rerun", None, run_id=failed.run_id)
    work(world, 20, 5)
    assert ("SLA_RESOLVED met", False) in story(world)
    world.advance_to(120)
    assert (violations(world), totals(world)) == ([], {"job": (1, 1, 0)})
    assert world.metric("dueline_sla_warnings_total", cause="job_failed") == 1


def test_a_late_rerun_makes_a_violation_good(world):
    world.put(every=1_200, offset=10, sla=sla(end="+100s"))
    failed = work(world, 10, 5, "failed")
    world.advance_to(150)
    world.command("rerun", None, run_id=failed.run_id)
    work(world, 150, 5)
    assert [(v.violation_type, v.happened_time) for v in violations(world)] == [(END, 155)]
    assert ("SLA_RESOLVED late", False) in story(world)


def test_a_time_skipped_ahead_pages_nobody_and_is_not_in_reports(world):
    world.put(every=100, sla=sla("+10s", "+20s"))
    world.command("skip", "job")
    work(world, 200, 1)
    world.advance_to(230)
    assert (world.notices(), totals(world)) == ([], {"job": (2, 2, 0)})


def test_a_skip_after_the_deadline_closes_the_incident_and_leaves_the_violation(world):
    world.put(every=1_200, offset=10, claims=True, sla=sla("+10s", "+100s"))
    world.advance_to(30)
    world.command("skip", "job", time=at(10))
    world.advance_to(200)
    assert story(world) == [("SLA_ALARM", True), ("SLA_RESOLVED withdrawn", False)]
    assert [v.violation_type for v in violations(world)] == [START]
    assert totals(world) == {"job": (1, 0, 1)}


def test_a_step_that_is_not_needed_has_no_deadline(world):
    apologise = {"after": ["load"], "when": "failed", "sla": {"expected_end_time": "+60s"}}
    world.put(every=1_200, offset=10, steps={"load": {}, "apologise": apologise})
    work(world, 10, 5)
    world.advance_to(100)
    assert (world.notices(), totals(world)) == ([], {})


def test_a_step_s_success_that_is_heard_of_late_retracts_its_alarm_while_the_run_goes_on(world):
    world.put(every=1_200, offset=10, steps={"load": {"sla": {"expected_end_time": "+40s"}}, "other": {}})
    world.advance_to(60)
    world.complete(next(start for start in world.starts() if start.step == "load"), time=20)
    assert story(world) == [("SLA_ALARM", True), ("SLA_RETRACTED", False)]
