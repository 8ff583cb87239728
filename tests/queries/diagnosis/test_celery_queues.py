"""Celery's queues go by their own names, and only Celery's workers declare them."""

from tests.queries.diagnosis.helpers import codes, only, why
from tests.support.world_clock import at

CELERY = {"protocol": "celery", "queue": "mail", "timeout": 300}


def test_a_missing_queue_is_the_workers_fault(world):
    world.broker.queues["mail"].delete()
    world.put(every=10, **CELERY)
    world.advance_to(12)
    assert codes(world) == []
    world.advance_to(75)
    assert "-Q mail" in only(world, "no_consumers", "critical", "workers").evidence[0]
    assert world.run(20).cause == "no_worker"
    for time in (10, 20):
        assert why(world, time).advice[0].startswith("Start a Celery worker")


def test_a_start_and_a_deadline_missed_for_want_of_the_queue(world):
    world.broker.queues["mail"].delete()
    world.put(at=at(10), catchup_window=20, sla={"expected_start_time": "+5s"}, **CELERY)
    world.advance_to(60)
    assert (world.run(10).reason, world.run(10).cause) == ("buffer_expired", "no_worker")
    assert [violation.cause for violation in why(world, 10).violations] == ["no_worker"]
    assert codes(world) == ["no_consumers", "deadlines_breached"]
    world.heal()
    assert codes(world) == ["missed_runs", "deadlines_breached", "slow_pickup"]


def test_a_queue_that_came_late_is_not_a_late_publish(world):
    world.broker.queues["mail"].delete()
    world.put(at=at(10), **CELERY)
    world.advance_to(20)
    world.heal()
    world.advance_to(28)
    assert world.run(10).state == "queued"
    only(world, "slow_pickup", "over", "workers")


def test_a_queue_without_consumers_and_one_with_busy_ones(world):
    world.put(at=at(10), **CELERY)
    world.advance_to(16)
    finding = only(world, "no_consumers", "critical", "workers")
    assert finding.evidence == ["mail has 1 message and 0 consumers."]
    world.node.consumers["mail"] = 1
    only(world, "slow_pickup", "info", "workers")


def test_a_task_that_a_worker_may_have_prefetched_is_no_alarm(world):
    world.put(at=at(10), **CELERY)
    world.advance_to(100)
    world.node.consumers["mail"] = 1
    world.broker.queues["mail"].purge()
    only(world, "start_vanished", "info", "workers")
