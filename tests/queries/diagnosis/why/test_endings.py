"""`why`, on how a run ended: in which step, whether it failed or was stopped, and with what input."""

import pytest

from tests.queries.diagnosis.helpers import doctor, why


@pytest.fixture
def begin(world):
    """Puts a schedule, and has a worker claim the run due at 60 s and begin its second step."""

    def begin(**definition):
        world.put(every=60, heartbeat_timeout="1h", **definition)
        world.advance_to(60)
        world.claim(start := world.last_start())
        world.event("step", start, step="extract", status="succeeded")
        world.event("step", start, step="load", status="started")
        world.advance(2)
        return start

    return begin


def end(world, start, status, **fields):
    """As the SDK does it: whatever ends a task inside a step fails that step."""
    world.event("step", start, step="load", status="failed")
    world.complete(start, status, **fields)


def test_the_step_that_failed(world, begin):
    start = begin()
    assert 'It is in its step "load", which began at 00:01:00.' in why(world).explanation
    end(world, start, "failed", error="disk full")
    assert why(world).explanation.endswith(
        'It failed at 00:01:02, after running for 2 s. Its step "load" failed at 00:01:02. '
        'The error: "disk full".'
    )


@pytest.mark.parametrize("is_mended", [False, True])
def test_a_step_that_failed_in_an_earlier_try(world, begin, is_mended):
    end(world, begin(retry={"tries": 2, "backoff": 5}), "failed")
    world.advance(5)
    world.claim(again := world.last_start())
    world.event("step", again, step="load", status="succeeded" if is_mended else "failed")
    world.complete(again, "failed")
    assert ('step "load" failed at 00:01:02, first in try 1.' in why(world).explanation) != is_mended


def test_a_time_out_is_not_the_step_s_failure(world, begin):
    start = begin(timeout=5)
    world.advance(4)
    end(world, start, "terminated")
    found = why(world).explanation
    assert 'It timed out at 00:01:05, after running for 5 s. It was in its step "load"' in found
    assert "failed" not in found


def test_a_run_that_a_command_stopped(world, begin):
    start = begin(overlap="cancel_other", sla={"expected_end_time": "+10s"})
    world.command("cancel_run", run_id=start.run_id)
    assert "It was told to stop at 00:01:02 by a command." in why(world).explanation
    end(world, start, "cancelled")
    world.advance_to(80)
    assert why(world).explanation.endswith(
        'It was stopped at 00:01:02, after running for 2 s. It was in its step "load", '
        "which began at 00:01:00. "
        "It did not fail: it was cancelled at 00:01:02 by a command. "
        "It missed its deadline to finish by 00:01:10: it was stopped (cancelled)."
    )
    assert "Why: it was stopped (cancelled)." in world.notices("sla.alarm")[0].message
    (finding,) = (each for each in doctor(world).findings if each.code == "deadlines_breached")
    assert finding.schedules[0].detail.endswith("the cause was a stopped run")


def test_a_run_that_a_newer_start_stopped(world, begin):
    begin(overlap="terminate_other")
    world.advance_to(140)
    expected = 'it was terminated at 00:02:00 by the run due 00:02:00, under `overlap = "terminate_other"`.'
    assert expected in why(world, 60).explanation


@pytest.mark.parametrize(
    ("status", "error", "sentence", "cause"),
    [
        ("failed", "disk full", "It failed at", "it failed"),
        ("cancelled", None, "its worker reported it as cancelled, unasked", "it was stopped (cancelled)"),
        ("cancelled", "the worker was stopped", "its worker was shut down under it", "it failed"),
    ],
)
def test_an_ending_that_nobody_asked_for(world, begin, status, error, sentence, cause):
    end(world, begin(sla={"expected_end_time": "+10s"}), status, error=error)
    world.advance_to(80)
    assert sentence in why(world).explanation
    assert why(world).explanation.endswith(f"by 00:01:10: {cause}.")


def test_a_trigger_s_input(world):
    world.put(every=60, input={"region": "all"})
    world.advance(7)
    run_id = world.trigger(input={"region": "é\x1b\x9b\x7f'"})
    world.complete(run_id, "failed")
    found = why(world, 7)
    assert found == why(world, run_id=run_id)
    assert found.input == {"region": "é\x1b\x9b\x7f'"}
    assert r"""with the input `{"region": "é\u001b\u009b\u007f'"}`. It failed""" in found.explanation
    assert found.advice[-1].startswith("To run it again: `dueline trigger job '--input=")
    world.advance_to(60)
    assert (why(world).input, "input" in why(world).explanation) == (None, False)


@pytest.mark.parametrize("value", ["x" * 100_000, b"bytes"], ids=["long", "binary"])
def test_an_input_that_no_command_line_can_repeat(world, value):
    world.put()
    world.complete(world.trigger(input=value), "failed")
    found = why(world)
    assert (found.input, len(found.explanation) < 500) == (value, True)
    assert "trigger" not in " ".join(found.advice)
