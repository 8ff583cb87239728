"""`rerun`, for a schedule without steps or dependants."""

import pytest

from tests.rules.runs.helpers import first_start, nominal_times, work_off
from tests.support.world_clock import at


def rerun(world, time, **fields):
    return world.command("rerun", time=at(time), **fields).run_ids


def refusal(world, **fields):
    error = world.request({"type": "rerun", "schedule": "job", **fields}).error
    return f"{error.code}: {error.message}"


def test_a_rerun_is_a_new_run_of_the_same_period_and_ends_the_incident(world):
    failed = first_start(world)
    world.complete(failed, "failed")
    (run_id,) = world.command("rerun", None, run_id=failed.run_id).run_ids
    start = world.last_start()
    assert start.run_id == run_id == f"{failed.run_id}~r1"
    assert (start.nominal_time, start.previous_nominal_time) == (60, 0)
    world.complete(start)
    assert [(run.state, run.rerun_of) for run in world.runs()] == [
        ("failed", None),
        ("succeeded", failed.run_id),
    ]
    assert len(world.notices("run.recovered")) == 1


@pytest.mark.parametrize("overlap", ["skip", "buffer_one", "cancel_other", "terminate_other"])
def test_a_rerun_waits_for_the_slot_whatever_overlap_says(world, overlap):
    world.complete(first_start(world, overlap=overlap), "failed")
    world.advance_to(121)
    holder = world.last_start()
    run_ids = rerun(world, 60) + rerun(world, 0)
    assert [world.run(each).state for each in run_ids] == ["deferred"] * 2
    assert not world.controls()
    world.take_starts()
    world.complete(holder)
    assert nominal_times(work_off(world)) == [0, 60]


def test_a_waiting_rerun_does_not_take_the_place_of_buffer_one(world):
    first_start(world, overlap="buffer_one")
    rerun(world, 0)
    world.advance_to(121)
    assert world.run(120).state == "deferred"


def test_the_latest_rerun_says_whether_a_backfill_finds_the_time_unsuccessful(world):
    world.put(every=60)
    for time, first, again in ((60, "failed", "succeeded"), (120, "succeeded", "failed")):
        world.advance_to(time)
        world.complete(world.last_start(), first)
        world.complete(*rerun(world, time), again)
    world.take_starts()
    world.backfill(60, 120, only="unsuccessful")
    assert nominal_times(work_off(world)) == [120]


def test_a_dry_run_changes_nothing_and_a_repeated_request_runs_once(world):
    world.complete(first_start(world), "failed")
    planned = rerun(world, 60, dry_run=True, request_id="once")
    assert len(world.runs()) == 1
    assert rerun(world, 60, request_id="once") == planned
    world.complete(*planned)
    assert rerun(world, 60, request_id="once") == planned
    assert len(world.starts()) == 2


def test_the_rerun_of_a_trigger_is_a_trigger_with_the_same_input(world):
    world.put()
    world.complete(first := world.trigger(input={"region": "eu"}), "failed")
    (run_id,) = world.command("rerun", None, run_id=first).run_ids
    assert (run_id[-3:], world.run(run_id).rerun_of) == ("~t2", first)
    assert world.last_start().input == {"region": "eu"}


def test_what_cannot_run_again_is_refused(world):
    start = first_start(world)
    assert refusal(world).startswith("invalid: time: is missing")
    assert refusal(world, time=at(60)).startswith(f"conflict: {start.run_id} is still queued")
    assert refusal(world, time=at(120)).endswith("has not run yet")
    assert "is not one of the schedule's due times (the nearest: " in refusal(world, time=at(30))
    assert refusal(world, time="soon").startswith("invalid: time: ")
    assert refusal(world, run_id=f"{start.run_id}~b9").startswith("not_found: run_id: no run")
    assert refusal(world, time=at(0), steps=["load"]).startswith("invalid: steps: ")
    assert len(world.runs()) == 1


STEPS = {"a": {}, "b": {}, "c": {"after": ["a", "b"]}}


def failed_in_b(world):
    world.put(every=60, steps=STEPS)
    world.advance_to(60)
    a, b = world.take_starts()
    world.complete(a, result="kept")
    world.complete(b, "failed")
    return a, b


def test_only_the_steps_that_did_not_succeed_run_again_and_get_the_kept_results(world):
    a, _ = failed_in_b(world)
    assert world.command("rerun", time=at(60), dry_run=True).runs[0].steps == ["b", "c"]
    (run_id,) = rerun(world, 60)
    starts = work_off(world)
    assert [start.step for start in starts] == ["b", "c"]
    assert starts[1].results == {"a": "kept", "b": None}
    assert (world.run(run_id).state, world.run(run_id).steps["a"].reused_from) == ("succeeded", a.run_id)


@pytest.mark.parametrize("by_id", [False, True])
def test_a_named_step_runs_although_it_had_succeeded(world, by_id):
    a, _ = failed_in_b(world)
    world.command("rerun", **{"run_id": a.run_id} if by_id else {"time": at(60), "steps": ["a"]})
    assert [start.step for start in work_off(world)] == ["a", "b", "c"]
    assert refusal(world, time=at(60), steps=["d"]).startswith('invalid: steps: "d" is unknown')


CLEAN_UP = {"b": {"after": ["a"], "when": "failed"}, "c": {"after": ["b"]}}


@pytest.mark.parametrize(
    ("before", "after", "repeated"),
    [
        (CLEAN_UP, CLEAN_UP, ["a"]),
        (CLEAN_UP, {**CLEAN_UP, "b": {"after": ["a"]}}, ["b", "c"]),
        (CLEAN_UP, {**CLEAN_UP, "c": {}}, ["c"]),
        ({}, CLEAN_UP, ["a"]),
    ],
)
def test_the_present_steps_decide_what_a_rerun_of_a_success_needs(world, before, after, repeated):
    first_start(world, steps={"a": {}, **before})
    work_off(world)
    world.put(every=60, steps={"a": {}, **after})
    (run_id,) = rerun(world, 60)
    assert [start.step for start in work_off(world)] == repeated
    assert world.run(run_id).state == "succeeded"
