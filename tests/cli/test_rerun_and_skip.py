"""`dueline rerun` and `skip`, and what the other commands then say."""

import json

import pytest

from tests.queries.diagnosis.helpers import codes, why
from tests.rules.runs.helpers import first_start, work_off
from tests.rules.runs.test_reruns import failed_in_b
from tests.support.world import World
from tests.support.world_clock import DAY, at
from tests.support.world_command_line import IN_THE_PAST, run_command


@pytest.fixture
def past_world(tmp_path):
    with World(tmp_path, start=IN_THE_PAST) as made:
        yield made


def findings(world):
    world.store.leases.renew(world.node.name, DAY)
    return codes(world)


def test_the_rerun_that_why_suggests_mends_the_run(world):
    failed_in_b(world)
    line = why(world, 60).advice[-1].split("`")[1]
    assert "b, c" in run_command(world, f"{line} --dry-run").stdout
    run_id = run_command(world, f"{line} --note 'the disk was full'").stdout.strip()
    work_off(world)
    mended = why(world, 60)
    assert f"A rerun of this time, {run_id}, succeeded" in mended.explanation
    assert not any("dueline rerun" in each for each in mended.advice)
    assert why(world, schedule=None, run_id=run_id).explanation.startswith("A rerun of Mon 2030-01-07 00:01")
    newest, _ = world.listing("list_history")
    assert (newest.note, newest.details["run_ids"]) == ("the disk was full", [run_id])
    assert world.metric("dueline_reruns_total") == 1


def test_a_skipped_time_is_explained_and_is_no_longer_next(world):
    world.put(every=60)
    assert run_command(world, "dueline skip job --dry-run").stdout.startswith("Would skip default/job@")
    run_command(world, "dueline skip job --note holiday")
    found = why(world, 60)
    assert 'on request at 00:00:00, with the note "holiday"' in found.explanation
    assert not found.advice
    assert world.describe().next_times[0] == 120
    run_command(world, "dueline skip job 23:00")  # from before the schedule was put
    assert findings(world) == []


def test_a_skip_of_a_failed_time_leaves_the_doctor_nothing_to_do(world):
    world.complete(first_start(world), "failed")
    assert findings(world) == ["failing_runs"]
    assert run_command(world, "dueline skip job 00:01").stdout.endswith(", which failed.\n")
    assert world.command("doctor", None).healthy
    assert "Its due time was skipped on request" in why(world, 60).explanation


def test_a_name_without_a_time_is_refused(world):
    assert "TIME: is missing" in run_command(world, "dueline rerun job").stderr


def test_the_dry_run_of_a_backfill_goes_by_reruns_and_skips(past_world):
    world = past_world
    world.put(every=60)
    times = [IN_THE_PAST + 60 * minutes for minutes in (1, 2, 3)]
    for time, status in zip(times, ("succeeded", "failed", "failed"), strict=True):
        world.advance_to(time)
        world.complete(world.last_start(), status)
    for time, status in zip(times, ("failed", "succeeded"), strict=False):
        world.complete(*world.command("rerun", time=at(time)).run_ids, status)
    world.command("skip", time=at(times[2]))
    first, _, last = (run.run_id.partition("@")[2] for run in world.runs() if not run.manual)
    line = f"dueline backfill job --from {first} --to {last} --only unsuccessful --dry-run --json"
    assert json.loads(run_command(world, line).stdout)["times"] == [first]
