"""A cause names the root of a chain, not its last link."""

import pytest

from tests.queries.diagnosis.helpers import work
from tests.support.world_clock import HOUR, at


def causes(world):
    return {violation.cause for violation in world.listing("list_violations", "job")}


@pytest.mark.parametrize("overlap", ["skip", "buffer_one", "buffer_all", "cancel_other"])
def test_all_that_waits_behind_a_start_that_nobody_takes_is_the_workers_fault(world, overlap):
    world.put(every=2, overlap=overlap, sla={"expected_start_time": "+3s", "expected_end_time": "+5s"})
    world.advance_to(21)
    assert causes(world) == {"no_worker"}
    assert {run.cause for run in world.runs()} <= {None, "no_worker"}


def test_so_is_the_backlog_that_the_worker_finds_when_it_is_back(world):
    world.put(every=2, overlap="buffer_all", sla={"expected_start_time": "+3s"})
    world.advance_to(21)
    work(world, 70, takes=1)
    assert max(violation.nominal_time for violation in world.listing("list_violations", "job")) > 24
    assert causes(world) == {"no_worker"}


@pytest.mark.parametrize("overlap", ["skip", "buffer_all"])
def test_the_backlog_after_an_outage_is_the_scheduler_s(world, overlap):
    world.put(every=2, overlap=overlap, sla={"expected_start_time": "+3s", "expected_end_time": "+5s"})
    work(world, 9, takes=1)
    world.restart(down_for=22)
    work(world, 90, takes=1)
    assert causes(world) == {"scheduler_delay"}


def test_a_slow_job_s_backlog_is_its_own(world):
    world.put(every=2, overlap="buffer_all", sla={"expected_start_time": "+3s"})
    work(world, 40, takes=4)
    assert causes(world) == {"previous_run"}


@pytest.mark.parametrize(("takes", "cause"), [(20, "scheduler_delay"), (35, "job_slow")])
def test_a_run_that_an_outage_made_begin_late_is_slow_only_if_it_always_is(world, takes, cause):
    world.put(every=60, sla={"expected_end_time": "+30s"})
    work(world, 239, takes=takes)
    world.restart(down_for=13)
    work(world, 290, takes=takes)
    assert causes(world) == {cause}


def test_a_claim_that_waited_out_an_outage_is_not_the_job_s_or_the_worker_s_fault(world):
    world.put(every=10, sla={"expected_end_time": "+5s"})
    world.advance_to(10)
    (start,) = world.take_starts()
    world.stop()
    world.claim(start, time=10)
    world.advance_to(31)
    world.start()
    world.advance(1)
    world.complete(start, start_time=31)
    work(world, 50)
    assert causes(world) == {run.cause for run in world.runs()} - {None} == {"scheduler_delay"}


def test_a_worker_that_reports_only_completions_is_not_taken_for_a_missing_one(world):
    world.put(every=4)
    work(world, 9, takes=6, claims=False)
    assert world.run(8).cause == "no_worker"
    world.advance_to(10)
    world.complete(world.last_start())
    world.advance_to(17)
    assert [run.cause for run in world.runs()] == [None, "previous_run", None, "previous_run"]


def test_an_at_that_was_put_late_is_no_delay_of_the_scheduler(world):
    world.put(at=[at(-60), at(-2 * HOUR)], sla={"expected_start_time": "+5s"})
    work(world, 2)
    assert [(run.reason, run.cause) for run in world.runs()] == [("not_buffered", None), (None, None)]
    (violation,) = world.listing("list_violations", "job")
    assert (violation.cause, violation.put_late) == ("job_slow", True)
    assert "put too late" in world.notices("sla.alarm")[0].message


def test_a_deadline_that_passes_while_workers_events_are_held_up_is_not_the_workers_fault(world):
    world.put(every=60, sla={"expected_end_time": "+5s"})
    world.advance_to(59)
    world.queue("callback").hold()
    work(world, 80, claims=False)
    assert causes(world) == {"late_callback"}


def test_a_monitor_that_is_late_does_not_blame_the_workers_events(world):
    world.put(every=60, claims=True, sla={"expected_start_time": "+5s"})
    world.advance_to(61)
    world.node.freeze("monitor")
    world.advance_to(90)
    world.node.thaw()
    world.advance(1)
    assert [alarm.cause for alarm in world.notices("sla.alarm")] == ["no_worker"]
