"""Checks of the oracle that few seeds reach, shown on one schedule whose product is sound and then broken."""

from collections import Counter
from types import SimpleNamespace

import pytest

from dueline.rules.sla import judging
from tests.simulator.deadline_oracle import DeadlineOracle
from tests.simulator.producers import Plan
from tests.simulator.stage import BrokenPromise
from tests.support.world_clock import at

SLA = {"expected_start_time": "+10s", "expected_end_time": "+30s"}
DEFINITION = {"every": 60, "offset": 0, "overlap": "buffer_all", "sla": SLA}
# No worker comes, so the run due at 60 stays queued, and the one due at 120 waits behind it.
EXCUSES = pytest.mark.parametrize(
    ("command", "time", "excuse"),
    [
        ("pause", 122, "its run was withdrawn"),
        ("delete_schedule", 122, "its run was withdrawn"),
        ("delete_schedule", 62, "deleted before its run began"),
    ],
)


def check_deadlines_after(world, command, time):
    """Returns the excuses that the oracle found."""
    world.put(**DEFINITION, timeout=200, end=at(120))
    world.advance_to(time)
    world.command(command)
    world.advance_to(400)

    plan = Plan("job", "dueline", claims=False, catches_up=False, end=120)
    store, stage = world.store, SimpleNamespace(lagging_times=[], harmed_reports=set(), reached=Counter())
    revisions = store.schedules.revisions_after([(plan.key, 0)])[plan.key]
    runs = list(store.inspection.runs_back_from(plan.key, 2**32))
    oracle = DeadlineOracle(plan, [(revision, DEFINITION, revision.time) for revision in revisions], runs, {})
    oracle.check_deadlines(store.inspection.violations_back_from(plan.key, 2**32, 10), [], stage)
    return stage.reached


@EXCUSES
def test_an_excused_deadline_without_an_alarm_passes(world, command, time, excuse):
    assert check_deadlines_after(world, command, time) == {f"deadline excused: {excuse}": 2}


@EXCUSES
def test_an_alarm_for_an_excused_deadline_is_caught(world, monkeypatch, command, time, excuse):
    monkeypatch.setattr(judging, "is_excused", lambda *_: False)
    with pytest.raises(BrokenPromise, match=excuse) as caught:
        check_deadlines_after(world, command, time)
    assert caught.value.promise == "an excused deadline has no violation"
