"""The five ways in which `backend = "v1"` differs."""

import pytest

from dueline.messages.internal import BackfillTimes, decode_batch
from tests.rules.runs.helpers import controls_sent, first_start, nominal_times, work_off


def test_a_buffered_start_never_expires(world):
    first_start(world, backend="v1", overlap="buffer_one", catchup_window=10)
    world.advance_to(170)
    assert nominal_times(work_off(world)) == [60, 120]


def test_the_first_catchup_check_still_applies(world):
    world.put(every=60, backend="v1", catchup_window=10)
    world.restart(down_for=80)
    assert world.outcomes() == [(60, "missed: not_buffered")]


def test_an_automatic_start_takes_the_present_policy_and_a_trigger_keeps_its_own(world):
    first_start(world, backend="v1", overlap="buffer_all")
    world.advance_to(130)
    world.trigger(overlap="buffer_all")
    world.put(every=60, backend="v1", overlap="skip")
    world.advance(1)
    assert world.outcomes() == [(60, "queued"), (120, "skipped: overlap"), (130, "deferred")]


def test_a_start_is_held_for_a_second_while_the_holder_is_probed_and_nothing_else_waits(world):
    holder = first_start(world, backend="v1")
    world.advance_to(120.9)
    assert controls_sent(world) == [("probe", holder.run_id)]
    assert world.run(120).state == "buffered"
    assert world.run(world.trigger(overlap="allow_all")).state == "queued"
    world.advance_to(121)
    assert (world.run(120).reason, len(world.controls())) == ("overlap", 1)


@pytest.mark.parametrize(("answer", "state"), [("heartbeat", "skipped"), ("complete", "queued")])
def test_an_answer_to_the_probe_decides_at_once(world, answer, state):
    holder = first_start(world, backend="v1")
    world.advance_to(120.2)
    getattr(world, answer)(holder)
    assert world.run(120).state == state


def test_v2_does_not_probe(world):
    first_start(world)
    world.advance_to(120)
    assert (world.run(120).state, world.controls()) == ("skipped", [])


@pytest.mark.parametrize(("backend", "passes"), [("v1", [10, 10, 5]), ("v2", [25])])
def test_a_backfill_adds_ten_starts_a_pass(world, backend, passes):
    world.put(every=1, backend=backend, paused=True)
    world.backfill(-25, -1)
    items = [item for message in world.queue("invoker").history for item in decode_batch(message.body).items]
    assert [len(item.starts) for item in items if isinstance(item, BackfillTimes)] == passes
    assert len(work_off(world)) == 25


def test_metrics_are_labelled_v1_and_have_no_callback_latency(world):
    world.complete(first_start(world, backend="v1"))
    assert world.metric("schedule_runs_total", scheduler_backend="v1") == 1
    assert world.metric("schedule_runs_total", scheduler_backend="v2") == 0
    assert world.timer("schedule_callback_latency") == (0, 0)


@pytest.mark.parametrize(("old", "new"), [("v1", "v2"), ("v2", "v1")])
def test_an_edit_changes_the_backend_with_the_buffer_intact(world, old, new):
    first_start(world, backend=old, overlap="buffer_all")
    world.advance_to(190)
    world.put(every=60, backend=new, overlap="buffer_all")
    assert nominal_times(work_off(world)) == [60, 120, 180]
    assert world.metric("schedule_runs_total", scheduler_backend=new) == 3
