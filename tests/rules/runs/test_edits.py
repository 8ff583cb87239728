"""Editing, deleting and putting again."""

import pytest

from tests.rules.runs.helpers import first_start, nominal_times


def test_an_edit_buffers_what_the_old_definition_had_due_and_moves_the_cursor(world):
    world.put(every=60, protocol="send", overlap="allow_all")
    world.node.freeze("generator")
    world.advance_to(130)
    world.put(every=50, protocol="send", overlap="allow_all")
    world.node.thaw()
    world.advance_to(200)
    assert nominal_times(world.starts()) == [60, 120, 150, 200]


def test_an_edit_takes_effect_at_once(world):
    world.put(every="1h")
    world.advance(0.5)
    world.put(every=1)
    world.advance_to(1)
    assert world.run(1).sent_time == 1


def test_putting_the_same_definition_changes_nothing(world):
    token = world.put(every=60, remaining_actions=5, labels={"a": "1", "b": "2"})
    world.advance_to(60)
    before = world.describe()
    assert world.put(labels={"b": "2", "a": "1"}, remaining_actions=5, every="1m", task=None) == token
    assert world.describe() == before


@pytest.mark.parametrize(("paused", "stays_paused"), [(None, True), (True, True), (False, False)])
def test_an_edit_keeps_a_pause_unless_it_sets_paused(world, paused, stays_paused):
    world.put(every=60)
    world.command("pause")
    world.put(every=30, paused=paused)
    world.advance_to(30)
    assert world.describe().paused is stays_paused
    assert len(world.starts()) == (0 if stays_paused else 1)


def test_a_start_keeps_the_policy_that_it_was_buffered_under(world):
    holder = first_start(world, overlap="buffer_all")
    world.advance_to(130)
    world.put(every=60, overlap="skip")
    world.advance_to(190)
    world.complete(holder)
    assert world.outcomes() == [(60, "succeeded"), (120, "queued"), (180, "skipped: overlap")]


def test_a_waiting_start_takes_queue_task_and_input_from_the_edit(world):
    holder = first_start(world, overlap="buffer_all", queue="old", task="old", input="old")
    world.advance_to(130)
    world.put(every=60, overlap="buffer_all", queue="new", task="new", input="new")
    world.complete(holder)
    assert [(s.nominal_time, s.task, s.input) for s in world.take_starts("new")] == [(120, "new", "new")]


@pytest.mark.parametrize("overlap", ["skip", "allow_all"])
def test_after_attempt_one_an_edit_changes_neither_queue_nor_task_nor_input(world, overlap):
    start = first_start(world, queue="old", task="old", input="old", retry={"tries": 2}, overlap=overlap)
    world.put(every=60, queue="new", task="new", input="new")
    world.restart()
    world.complete(start, "failed")
    world.advance(1)
    assert [(s.try_number, s.task, s.input) for s in world.take_starts("old")][1:] == [(2, "old", "old")]


def test_a_delete_skips_waiters_lets_the_running_finish_and_keeps_the_ledger(world):
    holder = first_start(world, overlap="buffer_all", heartbeat_timeout="1h")
    world.claim(holder)
    world.advance_to(130)
    world.trigger()
    world.command("delete_schedule")
    assert world.heartbeat(holder)
    assert world.claim(holder)
    world.advance_to(200)
    world.complete(holder)
    assert world.outcomes() == [(60, "succeeded"), (120, "skipped: deleted"), (130, "skipped: deleted")]
    assert world.controls() == []
    assert world.listing("list_schedules") == []


def test_a_delete_refuses_new_claims(world):
    start = first_start(world)
    world.command("delete_schedule")
    assert world.claim(start) is False
    assert world.outcomes() == [(60, "skipped: deleted")]


def test_a_delete_ends_retries(world):
    world.complete(first_start(world, retry={"tries": 3, "backoff": 10}), "failed", error="boom")
    world.command("delete_schedule")
    world.advance(60)
    assert (world.run(60).state, world.run(60).error, len(world.starts())) == ("failed", "boom", 1)


def test_a_start_that_the_broker_refused_is_not_sent_after_a_delete(world):
    world.work_queue().refuse()
    world.put(every=60)
    world.advance_to(65)
    world.command("delete_schedule")
    world.heal()
    world.advance(120)
    assert world.starts() == []
    assert world.outcomes() == [(60, "skipped: deleted")]


def test_a_schedule_put_again_inherits_the_holder_and_does_not_catch_up(world):
    holder = first_start(world)
    world.command("delete_schedule")
    world.advance_to(130)
    world.put(every=60)
    world.advance_to(190)
    world.complete(holder)
    world.advance_to(240)
    assert world.outcomes() == [(60, "succeeded"), (180, "skipped: overlap"), (240, "queued")]


def test_a_schedule_put_again_forgets_its_pause_and_counts_but_reuses_no_id(world):
    first_start(world, protocol="send", remaining_actions=1)
    earlier = world.trigger()
    world.command("pause")
    world.command("delete_schedule")
    world.put(every=60, protocol="send", remaining_actions=1)
    assert (world.describe().state, world.describe().info.action_count) == ("active", 0)
    assert world.trigger() != earlier
