"""cancel_run."""

import pytest

from tests.rules.runs.helpers import controls_sent, first_start


def cancel(world, run, **fields):
    world.command("cancel_run", run_id=run.run_id, **fields)


def test_a_waiting_start_is_cancelled_at_once(world):
    holder = first_start(world, overlap="buffer_all")
    world.advance_to(120)
    cancel(world, world.run(120))
    world.complete(holder)
    assert world.outcomes() == [(60, "succeeded"), (120, "cancelled")]
    assert (world.controls(), len(world.starts())) == ([], 1)


def test_a_running_run_is_asked_until_it_closes_even_across_a_restart(world):
    start = first_start(world)
    world.claim(start)
    cancel(world, start)
    assert controls_sent(world) == [("cancel", start.run_id)]
    world.restart()
    world.advance(20)
    assert len(world.controls()) > 2
    assert (world.claim(start), world.heartbeat(start), world.run(60).state) == (False, False, "running")
    world.complete(start, "cancelled")
    assert world.run(60).state == "cancelled"


def test_a_cancel_can_become_a_terminate_but_not_the_reverse(world):
    start = first_start(world)
    world.claim(start)
    cancel(world, start)
    cancel(world, start, terminate=True)
    cancel(world, start)
    world.advance(10)
    assert {kind for kind, _ in controls_sent(world)[1:]} == {"terminate"}
    assert world.run(60).state == "terminated"


@pytest.mark.parametrize(("terminate", "state"), [(False, "cancelled"), (True, "terminated")])
def test_a_first_claim_after_a_stop_request_is_refused_and_closes_the_run(world, terminate, state):
    start = first_start(world)
    cancel(world, start, terminate=terminate)
    assert world.run(60).state == "queued"
    assert world.claim(start) is False
    assert world.run(60).state == state


def test_with_claims_an_unclaimed_run_closes_at_once(world):
    start = first_start(world, claims=True)
    cancel(world, start)
    assert world.run(60).state == "cancelled"
    assert world.claim(start) is False


@pytest.mark.parametrize(("fails_first", "state"), [(True, "cancelled"), (False, "failed")])
def test_a_run_that_is_told_to_stop_is_not_retried(world, fails_first, state):
    start = first_start(world, retry={"tries": 3})
    actions = [lambda: world.complete(start, "failed"), lambda: cancel(world, start)]
    for action in actions if fails_first else actions[::-1]:
        action()
    world.advance(30)
    assert (world.run(60).state, len(world.starts())) == (state, 1)


def test_a_start_that_the_broker_refused_is_not_sent_after_a_cancel(world):
    world.work_queue().refuse()
    world.put(every=60)
    world.advance_to(62)
    cancel(world, world.run(60))
    world.heal()
    world.advance(30)
    assert (world.run(60).state, world.starts()) == ("cancelled", [])


def test_cancelling_a_closed_run_changes_nothing(world):
    start = first_start(world)
    world.complete(start)
    cancel(world, start)
    assert (world.run(60).state, world.controls()) == ("succeeded", [])


@pytest.mark.parametrize("run_id", ["nonsense", "default/job@2031-01-01T00:00:00Z", "default/job~b9"])
def test_an_unknown_run_is_not_found(world, run_id):
    world.put()
    assert world.request({"type": "cancel_run", "run_id": run_id}).error.code == "not_found"
