"""Jobs that something else starts. They are due every 200 s unless a test says otherwise."""

import pytest

from tests.rules.sla.helpers import END, START, ping, sla, standing_violations, totals
from tests.support.world_clock import DAY, at


@pytest.fixture
def world(world):
    world.put(protocol="watch", every=200, sla=sla("+10s", "+50s"))
    return world


def test_a_watched_job_gets_a_ledger_and_deadlines_and_no_start(world):
    world.advance_to(202)
    started = ping(world, "started")
    world.advance_to(220)
    completed = ping(world, "completed", status="succeeded")
    world.advance_to(300)

    run = world.run(200)
    assert started.run_id == completed.run_id == run.run_id
    assert (run.state, run.start_time, run.close_time) == ("succeeded", 202, 220)
    assert (world.starts(), totals(world)) == ([], {"job": (2, 2, 0)})


@pytest.mark.parametrize(
    ("every", "time", "nominal_time"),
    [(200, 200, 200), (200, 369, 200), (200, 371, 400), (200, 400, 400), (40, 69, 40), (40, 71, 80)],
)
def test_a_start_belongs_to_the_latest_due_time_or_to_one_just_ahead(world, every, time, nominal_time):
    world.put(protocol="watch", every=every)
    world.advance_to(time)
    run_id = ping(world, "started").run_id
    world.advance_to(max(time, nominal_time) + 1)

    assert (world.run(run_id).nominal_time, world.run(run_id).state) == (nominal_time, "running")
    assert len({run.nominal_time for run in world.runs()}) == len(world.runs())


def test_a_job_whose_clock_is_ahead_may_finish_before_it_is_due(world):
    world.advance_to(190)
    ping(world, "started", time=200)
    ping(world, "completed", status="succeeded", time=201)
    world.advance_to(300)

    assert (world.outcomes(), totals(world)) == ([(200, "succeeded")], {"job": (2, 2, 0)})


@pytest.mark.parametrize("field", ["time", "start_time"])
def test_a_clock_that_is_far_ahead_takes_no_future_times(world, field):
    world.advance_to(205)
    ping(world, "completed", status="succeeded", **{field: 30 * DAY})

    assert world.outcomes() == [(200, "succeeded")]


@pytest.mark.parametrize(("close_time", "fields"), [(390, {}), (420, {"start_time": 201})])
def test_a_long_run_ends_its_own_due_time(world, close_time, fields):
    world.advance_to(201)
    ping(world, "started")
    world.advance_to(close_time)
    ping(world, "completed", status="succeeded", **fields)
    world.advance_to(430)

    assert world.outcomes() == [(200, "succeeded"), (400, "queued")]


def test_a_job_that_never_reports_is_missed_at_the_next_due_time(world):
    world.advance_to(401)

    assert world.outcomes() == [(200, "missed: not_picked_up"), (400, "queued")]
    assert standing_violations(world) == [(200, START, "no_worker"), (200, END, "no_worker")]
    assert "started elsewhere" in world.notices("sla.alarm")[0].message

    ping(world, "completed", status="succeeded", start_time=201, time=210)
    assert (world.run(200).state, standing_violations(world)) == ("succeeded", [])


def test_a_job_that_falls_silent_is_lost(world):
    world.advance_to(201)
    ping(world, "heartbeat")
    world.advance_to(270)

    assert (world.outcomes(), standing_violations(world)) == ([(200, "lost")], [(200, END, "job_slow")])


@pytest.mark.parametrize(("close_time", "breached"), [(240, []), (260, [(200, END, "job_failed")])])
def test_a_failed_job_that_is_run_again_succeeds_in_a_second_try(world, close_time, breached):
    world.advance_to(210)
    ping(world, "completed", status="failed", start_time=202)
    world.advance_to(close_time)
    for status in ("succeeded", "succeeded", "failed"):
        ping(world, "completed", status=status, start_time=230)
    world.advance_to(300)

    run = world.run(200)
    assert (run.state, run.try_number, run.start_time, run.close_time) == ("succeeded", 2, 230, close_time)
    assert [past.state for past in run.earlier_tries] == ["failed"]
    assert standing_violations(world) == breached
    assert world.metric("schedule_runs_total") == 1


def test_steps(world):
    world.put(protocol="watch", every=200, sla=sla(load=sla("+10s", "+20s")))
    world.advance_to(205)
    ping(world, "step", step="load", status="started")
    world.advance_to(230)

    assert standing_violations(world) == [(200, END, "job_slow")]


@pytest.mark.parametrize("count", [3, 120])
def test_events_sent_during_an_outage_count(world, count):
    world.stop()
    for due in range(200, count * 200 + 1, 200):
        world.advance_to(due + 20)
        if due != 400:
            event = {"type": "completed", "schedule": "job", "status": "succeeded"}
            world.report({**event, "start_time": at(due + 1), "time": at(due + 20)})
    world.advance(60)
    world.start()
    world.advance(5)

    assert standing_violations(world) == [(400, START, "no_worker"), (400, END, "no_worker")]
    assert totals(world) == {"job": (2 * count, 2 * count - 2, 2)}
    assert [state for _, state in world.outcomes()].count("succeeded") == count - 1


def test_an_event_that_fits_no_run_is_ignored(world):
    world.put("ordinary", every=200)
    world.advance_to(20)
    assert ping(world, "started").run_id is None  # the latest due time is from before the schedule
    world.advance_to(201)

    assert [ping(world, "started", name).run_id for name in ("ordinary", "absent")] == [None, None]
    assert world.metric("schedule_callback_ignored_total", reason="unknown") == 3


@pytest.mark.parametrize("command", [{"type": "trigger"}, {"type": "backfill", "from": at(0), "to": at(400)}])
def test_dueline_refuses_to_start_it(world, command):
    reply = world.request({"schedule": "job", **command})

    assert (reply.error.code, world.runs()) == ("invalid", [])
    assert "only watched" in reply.error.message
