"""The same scenario played on the real actors and a real store gives the same ledger and deadlines."""

from collections import Counter
from typing import get_args

import pytest

from dueline.definitions.definition_reader import read_definition
from dueline.messages.definition import Overlap
from dueline.rules.simulation import Lengths, Outage, Scenario, compare_policies
from tests.support.world_clock import ORIGIN, at
from tests.support.world_node import ROLES

FIRST, END, DOWN, UP, OVER = 20, 620, 205, 315, 900
SCENARIO = Scenario(
    start=int(ORIGIN + FIRST),
    end=int(ORIGIN + END),
    duration=Lengths(5, 40),
    callback_delay=Lengths(0, 8),
    failure_rate=0.25,
    outages=(Outage(ORIGIN + DOWN, ORIGIN + UP),),
)
DEFINITION = {
    "every": 20,
    "jitter": 3,
    "start": at(FIRST),
    "end": at(END - 1),
    "catchup_window": 70,
    "timeout": 36,
    "heartbeat_timeout": "1h",
    "retry": {"tries": 2},
    "sla": {"expected_start_time": "+10s", "expected_end_time": "+30s"},
}


def play(world):
    jobs, controls_seen = {}, 0
    breaks = {DOWN: world.stop, UP: world.start}
    while (now := world.clock.now) < ORIGIN + OVER:
        before = len(world.broker.starts)
        for start in world.take_starts():
            draw = SCENARIO.draw_for(start.run_id, start.try_number)
            assert world.claim(start)
            status = "failed" if draw.fails else "succeeded"
            jobs[start.run_id, start.try_number] = [now + draw.seconds, draw.callback_seconds, status]
        for control in world.controls()[controls_seen:]:
            controls_seen += 1
            job = jobs.get((control.run_id, control.try_number))
            if job and job[0] > now:
                job[0], job[2] = now, {"cancel": "cancelled", "terminate": "terminated"}[control.type]
        for (run_id, try_number), (closed, delay, status) in list(jobs.items()):
            if closed + delay <= now + 1e-6:
                del jobs[run_id, try_number]
                world.complete({"run_id": run_id, "try_number": try_number}, status, time=closed - ORIGIN)
        if len(world.broker.starts) > before:
            continue
        times = [closed + delay for closed, delay, _ in jobs.values()]
        times += [world.node.wake_time(role) for role in ROLES]
        world.advance_to(min(min(times) - ORIGIN, *breaks, OVER))
        breaks.pop(world.now, lambda: None)()


@pytest.mark.parametrize("policy", get_args(Overlap))
def test_the_actors_agree(world, policy):
    world.put(**DEFINITION, overlap=policy)
    play(world)
    rows = Counter()
    for run in world.runs():
        rows[run.reason or run.state] += run.count or 1
    violations = world.listing("list_violations", "job")

    found = compare_policies("default/job", read_definition(DEFINITION), [policy], SCENARIO, lambda _: None)[
        policy
    ]

    assert rows.total() == found.due == 30
    assert found.ran | found.skipped | found.missed == rows
    assert found.retries == sum(run.try_number - 1 for run in world.runs())
    assert found.dropped_by_late_callback == sum(run.cause == "late_callback" for run in world.runs())
    assert len(found.deadlines) == 2
    for kind, compliance in found.deadlines.items():
        standing = [v for v in violations if v.violation_type == kind and v.retracted_time is None]
        assert compliance.breached == Counter(violation.cause for violation in standing)
        assert compliance.retracted == sum(v.violation_type == kind for v in violations) - len(standing)
        assert compliance.met == 30 - len(standing)
