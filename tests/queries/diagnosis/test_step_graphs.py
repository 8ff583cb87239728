"""`why`, `doctor` and `describe` on runs that have steps."""

from tests.queries.diagnosis.helpers import codes, only, why
from tests.rules.steps.helpers import NIGHTLY, begin, finish, start_of

TWO_QUEUES = {"a": {"queue": "first"}, "b": {"after": "a", "queue": "crm"}}


def test_why_names_the_step_that_failed_and_what_it_kept_from_running(world):
    begin(world, NIGHTLY)
    world.advance(4)
    finish(world, "orders", status="failed", error="no such table")
    finish(world, "customers", "clean-up")
    found = why(world)
    assert "with 5 steps: 1 failed, 2 succeeded, 2 skipped." in found.explanation
    assert 'Its step "orders" failed at 01:00:04' in found.explanation
    assert (
        'The error: "no such table". "transform" and "report" could therefore not run.' in found.explanation
    )
    report = why(world, schedule=None, run_id=found.steps["report"].run_id)
    assert '"report" is a step of' in report.explanation
    assert 'It was skipped, because the step "orders" failed.' in report.explanation


def test_why_tells_what_an_open_run_and_a_waiting_step_wait_for(world):
    begin(world, TWO_QUEUES)
    waiting = why(world, schedule=None, run_id=world.describe().running[0].steps["b"].run_id)
    assert 'It waits for "a".' in waiting.explanation and waiting.timeline == []
    world.advance(20)
    finish(world, "a")
    world.advance(30)
    found = why(world)
    assert 'Its step "b" was sent to the queue "crm" 30' in found.explanation
    assert "That queue has 1 start waiting and 0 consumers." in found.explanation
    step = why(world, schedule=None, run_id=found.steps["b"].run_id)
    assert [(span.phase, span.seconds) for span in step.timeline] == [("publish", 0), ("pickup", 30)]


def test_why_blames_a_skip_on_the_step_that_no_worker_takes(world):
    begin(world, TWO_QUEUES)
    finish(world, "a")
    run_id = world.trigger(overlap="skip")
    world.advance(1)
    found = why(world, schedule=None, run_id=run_id)
    assert 'whose step "b" waits for a worker.' in found.explanation and '"crm"' in found.advice[0]


def test_why_judges_a_steps_deadline_by_the_step(world):
    begin(world, {"a": {"sla": {"expected_end_time": "+1m"}}, "b": {"after": "a"}})
    finish(world, "a")
    world.advance(120, stride=60)
    assert [(each.step, each.status) for each in why(world).deadlines] == [("a", "met")]


def test_doctor_looks_at_the_queue_of_the_step_that_waits(world):
    begin(world, TWO_QUEUES)
    for step, queue in (("a", "first"), ("b", "crm")):
        world.advance(30)
        finding = only(world, "no_consumers", "critical", "workers")
        assert f"{queue} has 1 message" in finding.evidence[0]
        assert finding.schedules[0].detail.startswith(f'step "{step}": a start has been queued for 30')
        world.take_starts(queue)
        finish(world, step)
    assert codes(world) == []


def test_doctor_does_not_take_a_worker_that_is_busy_with_a_step_for_a_missing_one(world):
    begin(world, {"a": {"queue": "crm"}, "b": {"queue": "crm"}})
    world.claim(start_of(world, "a"))
    world.advance(30)
    only(world, "slow_pickup", "info", "workers")
