"""A try that its own worker's shutdown stopped."""

import pytest

from tests.rules.runs.helpers import first_start
from tests.support.world_clock import at

STOPPED = "the worker was stopped"
# The first release's workers say `cancelled`.
either_status = pytest.mark.parametrize("status", ["failed", "cancelled"])


@either_status
def test_it_is_retried_and_the_last_one_is_announced(world, status):
    world.complete(first_start(world, retry={"tries": 2}), status, error=STOPPED)
    world.advance(2)
    assert (world.last_start().try_number, world.notices("run")) == (2, [])

    world.complete(world.last_start(), status, error=f"{STOPPED}: the task did not end")
    (notice,) = world.notices("run.failed")
    assert (notice.state, notice.try_number) == ("failed", 2)
    assert STOPPED in notice.message


@either_status
@pytest.mark.parametrize(("terminate", "state"), [(False, "cancelled"), (True, "terminated")])
def test_it_is_no_failure_if_the_run_had_been_told_to_stop(world, status, terminate, state):
    start = first_start(world, retry={"tries": 2}, pause_on_failure=True)
    world.claim(start)
    world.command("cancel_run", run_id=start.run_id, terminate=terminate)
    world.complete(start, status, error=STOPPED)
    world.advance(10)
    assert (world.outcomes(), world.notices()) == ([(60, state)], [])


def test_a_worker_that_is_killed_before_it_reports_loses_nothing(world):
    world.claim(first_start(world, every=3_600, at=at(60), retry={"tries": 2}, heartbeat_timeout=30))
    world.advance(60)
    assert (world.last_start().try_number, world.notices("run")) == (2, [])

    world.claim(world.last_start())
    world.advance(60)
    (notice,) = world.notices("run.failed")
    assert (notice.state, notice.try_number) == ("lost", 2)
