"""A run goes through its steps in order, and ends as they add up."""

import pytest

from dueline.messages.names import parent_id_of, split_step_suffix, step_suffix
from tests.rules.steps.helpers import CHAIN, NIGHTLY, begin, finish, start_of, started, states


def test_steps_start_once_their_predecessors_have_succeeded_and_get_their_results(world):
    begin(world, NIGHTLY)
    assert started(world) == ["orders", "customers"]
    finish(world, "orders", result=3)
    assert len(started(world)) == 2
    world.advance(5)
    finish(world, "customers", result={"rows": 4})
    transform, run = start_of(world, "transform"), world.run(3600)
    assert transform.results == {"orders": 3, "customers": {"rows": 4}}
    assert (transform.task, transform.parent_run_id, transform.desired_time) == (
        "transform",
        run.run_id,
        3605,
    )
    assert (run.state, run.steps["transform"].run_id) == ("running", transform.run_id)
    finish(world, "transform", "clean-up")
    finish(world, "report", result="sent")
    run = world.run(3600)
    assert (run.state, run.close_time, run.result) == (
        "succeeded",
        3605,
        {"report": "sent", "clean-up": None},
    )
    assert world.outcomes() == [(3600, "succeeded")]


def test_the_run_is_one_action_in_the_metrics(world):
    begin(world, CHAIN, remaining_actions=2)
    finish(world, "a", "b", "c")
    assert world.describe().remaining_actions == world.describe().info.action_count == 1
    for name in ("action_delay_count", "callback_latency_count", "action_success_total", "runs_total"):
        assert world.metric(f"schedule_{name}") == 1, name
    assert world.metric("dueline_steps_total", state="succeeded") == 3
    assert world.metric("dueline_step_delay_seconds_count") == 3


def test_a_failure_skips_what_needs_it_and_is_announced_once_when_the_other_branches_have_ended(world):
    begin(world, NIGHTLY, pause_on_failure=True)
    finish(world, "orders", status="failed", error="no such table")
    assert not world.notices() and len(started(world)) == 2
    finish(world, "customers")
    finish(world, "clean-up")
    run = world.run(3600)
    assert states(world) == {
        "orders": "failed",
        "customers": "succeeded",
        "transform": "skipped: upstream_failed",
        "report": "skipped: upstream_failed",
        "clean-up": "succeeded",
    }
    assert run.steps["report"].blocked_by == run.steps["orders"].run_id
    assert (run.state, run.error) == (
        "failed",
        'step "orders" failed (skipped "transform", "report"): no such table',
    )
    [notice] = world.notices("run")
    assert notice.run_id == run.run_id and run.error in notice.message
    assert (list(notice.steps), notice.incident.count) == (["orders", "transform", "report"], 1)
    assert world.describe().note == f"run {run.run_id} failed"


@pytest.mark.parametrize(
    ("status", "handler", "after_handler", "outcome"),
    [
        ("succeeded", "skipped: not_needed", "skipped: not_needed", "succeeded"),
        ("failed", "succeeded", "succeeded", "failed"),
        ("cancelled", "skipped: not_needed", "skipped: not_needed", "cancelled"),
    ],
)
def test_a_step_for_failures_runs_only_after_one(world, status, handler, after_handler, outcome):
    begin(
        world,
        {"a": {}, "b": {"after": "a"}, "undo": {"after": "b", "when": "failed"}, "tell": {"after": "undo"}},
    )
    finish(world, "a", status=status)
    while world.run(3600).close_time is None:
        finish(world, started(world)[-1])
    assert (states(world)["undo"], states(world)["tell"]) == (handler, after_handler)
    assert world.run(3600).state == outcome


def test_a_step_has_its_own_queue_input_retries_and_timeout(world):
    steps = {
        "a": {"queue": "crm", "input": {"n": None}, "retry": {"tries": 2}},
        "b": {"after": "a", "timeout": 5},
    }
    begin(world, steps, input="shared", timeout=50)
    [first] = world.take_starts("crm")
    assert (first.input, first.timeout) == ({"n": None}, 50)
    world.complete(first, "failed")
    world.advance(1)
    [second] = world.take_starts("crm")
    assert (second.run_id, second.try_number) == (first.run_id, 2)
    world.complete(second)
    assert [start.input for start in world.take_starts()] == ["shared"]
    world.advance(6)
    assert states(world) == {"a": "succeeded", "b": "timed_out"}
    assert world.controls()[-1].run_id == start_of(world, "b").run_id
    assert world.run(3600).error == 'step "b" timed out: not finished within 5 s'
    assert world.describe().definition["steps"] == steps


def test_a_step_that_no_worker_claims_is_missed_after_a_catchup_window_of_its_own(world):
    begin(world, CHAIN, claims=True, catchup_window=100)
    world.claim(start_of(world, "a"))
    world.advance(50)
    finish(world, "a")
    world.advance(99)
    assert states(world)["b"] == "queued"
    world.advance(2)
    assert states(world) == {"a": "succeeded", "b": "missed: not_picked_up", "c": "skipped: upstream_failed"}
    assert [notice.kind for notice in world.notices()] == ["run.failed"]


def test_repeated_events_and_events_for_the_run_itself_change_nothing(world):
    begin(world, NIGHTLY)
    finish(world, "orders", "orders", "orders")
    run = world.run(3600)
    world.complete(run.run_id)
    world.complete(run.steps["transform"].run_id)
    assert world.run(3600) == run and len(started(world)) == 2


def test_results_past_the_limit_are_left_out_and_named(world):
    begin(world, {"a": {}, "b": {}, "c": {}, "join": {"after": ["a", "b", "c"]}})
    finish(world, "a", "b", result="x" * 200_000)
    finish(world, "c", result=1)
    start = start_of(world, "join")
    assert (list(start.results), start.omitted_results) == (["a", "c"], ["b"])


def test_large_starts_of_one_release_are_spread_out(world):
    begin(world, {"a": {}, **{f"b{n}": {"after": "a"} for n in range(12)}})
    finish(world, "a", result="x" * 250_000)
    assert len(started(world)) == 1 + 5
    world.restart()
    world.advance(1)
    assert len(started(world)) == len(set(started(world))) == 13


def test_a_late_completion_corrects_the_step_and_its_run_but_revives_nothing(world):
    begin(world, {"a": {}, "b": {"after": "a"}, "other": {}}, heartbeat_timeout=10)
    world.put("single", every=3600, steps={"only": {}}, heartbeat_timeout=10)
    single = world.trigger("single")
    for step in ("a", "only"):
        world.claim(start_of(world, step))
    finish(world, "other")
    world.advance(11)
    assert world.run(3600).state == world.run(single).state == "failed"
    finish(world, "a", "only", result=7)
    assert (world.run(single).state, world.run(single).result, world.run(single).error) == (
        "succeeded",
        {"only": 7},
        None,
    )
    assert [notice.schedule for notice in world.notices("run.recovered")] == ["single"]
    assert states(world) == {"a": "succeeded", "b": "skipped: upstream_failed", "other": "succeeded"}
    assert world.run(3600).state == "failed" and "given up" in world.run(3600).error


def test_a_correction_that_comes_before_the_join_is_decided_lets_it_run(world):
    begin(world, NIGHTLY, heartbeat_timeout=10)
    world.claim(start_of(world, "orders"))
    world.advance(11)
    assert states(world)["orders"] == "lost"
    finish(world, "orders", "customers", "transform", "report", "clean-up")
    assert world.run(3600).state == "succeeded"


@pytest.mark.parametrize("run_suffix", ["", "t1", "b10", "r9999999999999"])
@pytest.mark.parametrize("position", [1, 1000])
def test_a_steps_id_names_its_run(run_suffix, position):
    suffix, due = step_suffix(run_suffix, position), "default/a~s1@2030-01-01T00:00:00Z"
    assert split_step_suffix(suffix) == (run_suffix, position)
    assert parent_id_of(f"{due}~{suffix}") == due + (run_suffix and f"~{run_suffix}")
    assert parent_id_of(due) is parent_id_of(f"{due}~s01") is None
