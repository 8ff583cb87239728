"""Random graphs of schedules and steps: quiet while healthy, and one root once a job fails."""

import random

import pytest

from tests.rules.sla.helpers import sla, violations

PERIOD = 1_200


def put_graph(world, chance):
    """Returns each job's direct predecessors, and the jobs that end each schedule."""
    after, ends = {}, {}
    for number in range(chance.randint(2, 4)):
        name, upstreams = f"job{number}", chance.sample(list(ends), min(len(ends), chance.randint(0, 2)))
        outside, steps = [job for each in upstreams for job in ends[each]], {}
        for step in "abcd"[: chance.randint(0, 4)]:
            steps[step] = {"after": chance.sample(list(steps), min(len(steps), chance.randint(0, 2)))}
            after[name, step] = [(name, each) for each in steps[step]["after"]] + outside
        after |= {} if steps else {(name, None): outside}
        ends[name] = [job for job in after if job[0] == name]
        keys = {"after": upstreams or None, "steps": steps or None, "sla": sla(end="+600s")}
        world.put(name, every=PERIOD, offset=10 + 20 * number, **keys)
    return after, ends


def play(world, seconds, until, failing=None):
    """Runs each start for its job's seconds. Returns the start that was made to fail."""
    running, failed = [], None
    while world.now < until:
        for start in world.take_starts():
            world.event("started", start, time=world.now)
            running.append((world.now + seconds[start.schedule, start.get("step")], start))
        for entry in [each for each in running if each[0] <= world.now]:
            running.remove(entry)
            fails = (entry[1].schedule, entry[1].get("step")) == failing
            failed = entry[1] if fails else failed
            world.complete(entry[1], "failed" if fails else "succeeded")
        is_busy = running or world.work_queue().entries or world.now % PERIOD < 100
        world.advance_to(min(until, world.now + (10 if is_busy else 200)), stride=10 if is_busy else 200)
    return failed


@pytest.mark.parametrize("seed", range(3))
def test_only_the_dependants_of_a_failed_job_are_warned_once_and_all_name_it(world, seed):
    chance = random.Random(seed)
    after, ends = put_graph(world, chance)
    seconds = {job: chance.choice((10, 20)) for job in after}
    for night in range(1, 5):
        play(world, seconds, night * PERIOD)
    assert world.notices() == []

    failing = chance.choice(list(after))
    failed = play(world, seconds, 5 * PERIOD, failing)
    held = {failing}
    for job, before in after.items():
        held |= {job} if held.intersection(before) else set()
    expected = {name: failed.run_id for name in ends if held.intersection(ends[name])}
    if failing[1] is None:
        expected[failing[0]] = None
    warnings = world.notices("sla.at_risk")
    assert sorted((each.schedule, each.blocked_by) for each in warnings) == sorted(expected.items())
    assert {name: v.blocked_by for name in ends for v in violations(world, name)} == expected
