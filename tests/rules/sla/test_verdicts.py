"""What meets a deadline, what breaches it, and whose fault that is. Runs are due at 60, 120 and so on."""

import pytest

from tests.rules.sla.helpers import END, START, sla, standing_violations, totals, violations, work
from tests.support.world_clock import at


def test_a_punctual_run_raises_nothing(world):
    world.put(every=60, sla=sla("+10s", "+30s"))
    work(world, 69, 20)
    world.advance_to(119)

    assert (violations(world), world.notices("sla")) == ([], [])
    assert totals(world) == {"job": (2, 2, 0)}
    assert world.metric("schedule_sla_violations_total") == 0


def test_a_violation_its_alarm_and_its_metric(world):
    world.put(namespace="shop", every=60, queue="reports", backend="v1", sla=sla("+10s"))
    world.advance_to(69.9)
    assert world.notices("sla") == []
    world.advance_to(71)

    (violation,) = violations(world, namespace="shop")
    (alarm,) = world.notices("sla.alarm.shop")
    expected = {
        "namespace": "shop",
        "schedule": "job",
        "step": None,
        "run_id": world.last_start().run_id,
        "nominal_time": 60,
        "violation_type": START,
        "expected_time": 70,
        "actual_time": 70,
        "creation_time": 70,
        "cause": "no_worker",
        "retracted_time": None,
        "count": 1,
    }
    assert expected.items() <= violation.items() <= alarm.items()
    assert alarm.type == "SLA_ALARM"
    assert alarm.message == (
        "shop/job did not start by Mon 2030-01-07 00:01:10 UTC. It was due Mon 2030-01-07 00:01 UTC. "
        "Why: no worker reported taking it from the queue reports. "
        "Next: dueline why --namespace=shop job 2030-01-07T00:01:00Z"
    )
    labels = {"namespace": "shop", "scheduler_backend": "v1"}
    assert world.metric("schedule_sla_violations_total", violation_type=START, **labels) == 1
    assert world.metric("schedule_sla_violations_total") == 1


@pytest.mark.parametrize(("overlap", "state"), [("buffer_one", "deferred"), ("skip", "skipped")])
def test_a_run_behind_another_blames_it(world, overlap, state):
    world.put(every=60, overlap=overlap, sla=sla("+10s"))
    world.claim(world.trigger())
    world.advance_to(50)
    world.heartbeat(world.last_start())
    world.advance_to(71)

    assert world.run(60).state == state
    assert standing_violations(world) == [(60, START, "previous_run")]


def test_a_missed_run(world):
    world.put(every=60, claims=True, catchup_window=10, sla=sla("+20s"))
    world.advance_to(81)

    assert world.outcomes() == [(60, "missed: not_picked_up")]
    assert standing_violations(world) == [(60, START, "no_worker")]


def test_a_run_skipped_for_a_completion_that_came_late(world):
    world.put(every=60, sla=sla("+10s"))
    holder = world.trigger()
    world.advance_to(65)
    world.complete(holder, time=55)
    world.advance_to(71)

    assert standing_violations(world) == [(60, START, "late_callback")]


def test_a_start_that_the_broker_refuses(world):
    world.put(every=60, sla=sla("+10s"))
    world.work_queue().refuse()
    world.advance_to(71)

    assert standing_violations(world) == [(60, START, "broker")]


def test_a_run_that_is_still_going(world):
    world.put(every=60, sla=sla("+10s", "+30s"))
    work(world, 61, 35)

    assert standing_violations(world) == [(60, END, "job_slow")]
    assert violations(world)[0].happened_time == 96


@pytest.mark.parametrize("status", ["failed", "cancelled", "terminated"])
def test_only_success_meets_an_end(world, status):
    world.put(every=60, sla=sla("+10s", "+30s"))
    work(world, 61, 2, status)
    world.advance_to(91)

    assert standing_violations(world) == [(60, END, "job_failed")]


def test_scenario_23_a_run_that_was_never_created(world):
    world.put(every=60, sla=sla("+10s", "+30s"))
    world.node.freeze("generator")
    world.advance_to(91)

    assert world.runs() == []
    assert [(v.violation_type, v.actual_time, v.run_id, v.cause) for v in violations(world)] == [
        (START, 70, None, "scheduler_delay"),
        (END, 90, None, "scheduler_delay"),
    ]


def test_an_alarm_says_when_jitter_may_be_the_reason(world):
    world.put(every=60, jitter=59, sla=sla("+0.01s"))
    world.advance_to(61)

    assert "jitter" in world.notices("sla.alarm")[0].message


@pytest.mark.parametrize(("close_time", "expected"), [(69, []), (71, [(60, START, "no_worker")])])
def test_a_completion_proves_a_start_no_later_than_its_close(world, close_time, expected):
    world.put(every=60, sla=sla("+10s"))
    world.advance_to(close_time)
    world.complete(world.last_start(), "failed")
    world.advance_to(80)

    assert standing_violations(world) == expected


def test_a_refused_claim_is_no_start(world):
    world.put(every=60, catchup_window=10, sla=sla("+20s"))
    world.advance_to(75)
    assert world.claim(world.last_start()) is False
    world.advance_to(81)

    assert standing_violations(world) == [(60, START, "no_worker")]


def test_a_retry_counts(world):
    world.put(every=60, retry={"tries": 2, "backoff": 15}, sla=sla("+10s", "+30s"))
    work(world, 61, 1, "failed")
    assert work(world, 80, 5).try_number == 2
    world.advance_to(100)

    assert world.notices("sla") == []
    assert totals(world) == {"job": (2, 2, 0)}


def test_a_backfill_counts_for_its_nominal_time_only(world):
    world.put(every=60, sla=sla(end="+30s"))
    work(world, 61, 1, "failed")
    world.backfill(60, 60)
    work(world, 70, 1)
    work(world, 121, 1, "failed")
    world.backfill(60, 60)
    work(world, 130, 1)
    world.advance_to(151)

    assert standing_violations(world) == [(120, END, "job_failed")]


def test_a_trigger_meets_no_deadline(world):
    world.put(every=60, overlap="allow_all", sla=sla("+10s", "+30s"))
    world.advance_to(60)
    world.complete(world.trigger())
    world.advance_to(91)

    assert standing_violations(world) == [(60, START, "no_worker"), (60, END, "no_worker")]


class TestSteps:
    @pytest.fixture
    def start(self, world):
        world.put(at=at(60), sla=sla(load=sla("+10s", "+20s"), mail=sla(end="+30s")))
        world.advance_to(61)
        return world.last_start()

    @staticmethod
    def standing(world):
        world.advance_to(100)
        return [(v.step, v.violation_type, v.cause) for v in violations(world, state="standing")]

    def test_each_is_judged_by_its_own_events(self, world, start):
        world.event("step", start, step="load", status="started")
        world.advance_to(85)
        for step in ("load", "mail", "without-deadline"):
            world.event("step", start, step=step, status="succeeded")

        assert self.standing(world) == [("load", END, "job_slow")]
        assert world.notices("sla.alarm")[0].message.startswith('Step "load" of job did not finish by')
        load = world.run(60).steps.load
        assert (load.start_time, load.success_time, load.failure_time) == (61, 85, None)

    def test_an_end_proves_a_start_and_a_failure_is_the_cause(self, world, start):
        world.event("step", start, step="load", status="failed")
        world.event("step", start, step="mail", status="succeeded")

        assert self.standing(world) == [("load", END, "job_failed")]

    def test_the_runs_success_does_not_stand_in_for_a_step(self, world, start):
        world.complete(start)

        assert [violation[:2] for violation in self.standing(world)] == [
            ("load", START),
            ("load", END),
            ("mail", END),
        ]
        assert len({alarm.id for alarm in world.notices("sla.alarm")}) == 3
        assert "succeeded without reporting" in world.notices("sla.alarm")[0].message

    def test_a_late_event_retracts_even_after_the_run_closed(self, world, start):
        world.complete(start)
        world.advance_to(95)
        world.event("step", start, step="load", status="succeeded", time=60.5)

        assert [violation[:2] for violation in self.standing(world)] == [("mail", END)]
