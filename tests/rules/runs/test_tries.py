"""Claims, heartbeats, time-outs and retries."""

import pytest

from tests.rules.runs.helpers import controls_sent, first_start
from tests.support.world_clock import DAY, HOUR


def test_one_claim_of_a_try_is_granted_and_granted_again_even_after_a_restart(world):
    start = first_start(world)
    assert [world.claim(start, claim, worker=claim) for claim in "aba"] == [True, False, True]
    world.restart()
    assert [world.claim(start, claim) for claim in "ba"] == [False, True]
    assert world.run(60).worker == "a"


def test_two_claims_in_one_list_get_one_grant(world):
    run_id = first_start(world).run_id
    replies = world.report([{"type": "started", "run_id": run_id, "claim": claim} for claim in "ab"])
    assert [reply.result.proceed for reply in replies] == [True, False]


def test_no_claim_is_granted_once_the_run_is_over(world):
    start = first_start(world)
    world.claim(start, "a")
    world.complete(start)
    assert [world.claim(start, "a"), world.claim(start, "b"), world.heartbeat(start)] == [False] * 3


def test_a_start_that_was_never_sent_cannot_be_claimed_or_completed(world):
    first_start(world, overlap="buffer_all")
    world.advance_to(120)
    assert world.claim(world.run(120)) is False
    assert world.claim(world.run(60), try_number=2) is False
    world.complete(world.run(120))
    assert world.outcomes() == [(60, "queued"), (120, "deferred")]


def test_heartbeats_keep_a_run_alive_and_show_its_progress(world):
    world.put(heartbeat_timeout=10)
    run_id = world.trigger()
    world.claim(run_id)
    for done in range(10):
        world.advance(9)
        assert world.heartbeat(run_id, progress={"done": done})
    assert (world.run(run_id).state, world.run(run_id).progress) == ("running", {"done": 9})


@pytest.mark.parametrize("sign_of_life", ["claim", "heartbeat"])
def test_a_worker_that_falls_silent_is_lost_and_told_to_terminate(world, sign_of_life):
    start = first_start(world, heartbeat_timeout=10)
    getattr(world, sign_of_life)(start)
    world.advance_to(69.9)
    assert world.run(60).state == "running"
    world.advance_to(70)
    assert (world.run(60).state, world.run(60).close_time) == ("lost", 70)
    assert world.controls() == [{"type": "terminate", "run_id": start.run_id, "try_number": 1}]
    assert world.heartbeat(start) is False


def test_a_worker_that_neither_claims_nor_heartbeats_may_be_silent(world):
    start = first_start(world, heartbeat_timeout=10)
    world.event("started", start)
    world.advance_to(110)
    assert world.run(60).state == "running"


@pytest.mark.parametrize(("started_at", "closed_at"), [(None, 80), (70, 90)])
def test_a_timeout_runs_from_the_start_or_else_from_the_confirm(world, started_at, closed_at):
    start = first_start(world, timeout=20)
    if started_at:
        world.advance_to(started_at)
        world.claim(start)
    world.advance_to(100)
    assert (world.run(60).state, world.run(60).close_time) == ("timed_out", closed_at)
    assert controls_sent(world) == [("terminate", start.run_id)]


@pytest.mark.parametrize(("claimed", "state"), [(False, "timed_out"), (True, "running")])
def test_the_default_timeout_is_a_day_unless_the_run_is_claimed(world, claimed, state):
    world.put(heartbeat_timeout="3d")
    run_id = world.trigger()
    world.event("started", run_id, claim="a" if claimed else None)
    world.advance_to(DAY - 1, stride=HOUR)
    assert world.run(run_id).state == "running"
    world.advance(1)
    assert world.run(run_id).state == state


def test_retries_back_off_up_to_the_cap_and_end_with_the_last_try(world):
    world.put(retry={"tries": 4, "backoff": 2, "max_backoff": 5})
    run_id = world.trigger()
    for try_number, backoff in [(2, 2), (3, 4), (4, 5)]:
        world.complete(world.last_start(), "failed")
        world.advance(backoff - 0.1)
        assert world.run(run_id).state == "retrying"
        world.advance(0.1001)
        assert (world.last_start().run_id, world.last_start().try_number) == (run_id, try_number)
    world.complete(world.last_start(), "failed", error="boom")
    world.advance(60)
    assert (world.run(run_id).state, world.run(run_id).error, len(world.starts())) == ("failed", "boom", 4)


@pytest.mark.parametrize(("limit", "verdict"), [("timeout", "timed_out"), ("heartbeat_timeout", "lost")])
def test_a_verdict_is_retried_and_the_new_try_is_claimed_afresh(world, limit, verdict):
    first = first_start(world, retry={"tries": 2}, **{limit: 10})
    world.claim(first, "a")
    world.advance_to(71)
    second = world.last_start()
    assert (world.claim(first, "a"), world.claim(second, "b")) == (False, True)
    world.complete(second)
    run = world.run(60)
    assert (run.state, run.try_number, run.earlier_tries[0].state) == ("succeeded", 2, verdict)
    assert [control.try_number for control in world.controls()] == [1]


@pytest.mark.parametrize(
    ("status", "retryable"), [("failed", False), ("cancelled", True), ("terminated", True)]
)
def test_what_is_not_retried(world, status, retryable):
    world.complete(first_start(world, retry={"tries": 3}), status, retryable=retryable)
    world.advance(10)
    assert (world.outcomes(), len(world.starts())) == ([(60, status)], 1)


def test_a_retry_survives_a_restart_and_the_catchup_window(world):
    world.put(every="1h", catchup_window=10, retry={"tries": 2, "backoff": 30})
    world.restart(down_for=HOUR)
    world.complete(world.last_start(), "failed")
    world.restart(down_for=100)
    assert world.last_start().try_number == 2
    assert world.claim(world.last_start())


@pytest.mark.parametrize(
    ("ending", "pauses"),
    [("failed", True), ("timed_out", True), ("lost", True), ("cancelled", False), ("succeeded", False)],
)
def test_pause_on_failure(world, ending, pauses):
    start = first_start(world, pause_on_failure=True, timeout=20, heartbeat_timeout=10)
    if ending == "lost":
        world.claim(start)
    elif ending != "timed_out":
        world.complete(start, ending)
    world.advance_to(120)
    assert world.outcomes() == [(60, ending)] + ([] if pauses else [(120, "queued")])
    assert world.describe().paused is pauses


def test_pause_on_failure_waits_for_the_last_try_and_then_starts_no_waiter(world):
    start = first_start(world, pause_on_failure=True, retry={"tries": 2}, overlap="buffer_all")
    world.complete(start, "failed")
    world.advance_to(130)
    assert not world.describe().paused
    world.complete(world.last_start(), "failed")
    assert world.outcomes() == [(60, "failed"), (120, "skipped: paused")]


def test_a_start_is_told_the_last_result_and_a_failure_since_then(world):
    world.put()
    told = []
    for status, fields in [
        ("succeeded", {"result": 1}),
        ("failed", {"error": "boom"}),
        ("cancelled", {}),
        ("succeeded", {"result": 2}),
        ("succeeded", {}),
    ]:
        world.advance(1)
        world.complete(world.trigger(), status, **fields)
        told.append((world.last_start().last_result, world.last_start().last_failure))
    assert told == [(None, None), (1, None), (1, "boom"), (1, "boom"), (2, None)]


@pytest.mark.parametrize(
    ("retry_after", "wait"), [(120, 120), (1, 30), (1e300, 86_400), ("soon", 30), (-1, 30)]
)
def test_a_completion_may_ask_for_a_longer_wait_before_the_next_try(world, retry_after, wait):
    world.put(retry={"tries": 2, "backoff": 30})
    world.trigger()
    world.complete(world.last_start(), "failed", retry_after=retry_after)
    world.advance(wait - 1, stride=3_600)
    assert world.last_start().try_number == 1
    world.advance(2)
    assert world.last_start().try_number == 2
