"""A put with `if_absent` or `withdraw`."""

import pytest

from tests.support.world_clock import at

WITHDRAWN = "skipped: withdrawn"


def put(world, definition, **options):
    return world.command("put_schedule", definition=definition, **options)


def queue_reminder(world, **definition):
    world.put(at=at(60), input="old", **definition)
    world.advance_to(61)
    return world.last_start()


def test_if_absent_creates_once_and_then_changes_nothing(world):
    first = put(world, {"every": 60}, if_absent=True)
    second = put(world, {"every": 5}, if_absent=True)
    assert (first.created, second.created, second.conflict_token) == (True, False, first.conflict_token)
    world.advance_to(61)
    assert world.outcomes() == [(60, "queued")]
    world.command("delete_schedule")
    assert put(world, {"every": 5}, if_absent=True).created


def test_if_absent_with_a_conflict_token_is_refused(world):
    token = world.put(every=60)
    command = {"type": "put_schedule", "schedule": "job", "definition": {}}
    reply = world.request(command | {"if_absent": True, "conflict_token": token})
    assert reply["error"]["message"].startswith("if_absent: ")


@pytest.mark.parametrize(
    "definition", [{}, {"claims": True}, {"overlap": "allow_all"}, {"remaining_actions": 1}]
)
def test_a_moved_reminder_delivers_only_the_new_one(world, definition):
    old = queue_reminder(world, **definition)
    world.restart()
    result = put(world, {"at": at(120), "input": "new", **definition}, withdraw=True)
    world.advance_to(121)
    new = world.last_start()
    assert (result.withdrawn, new.input) == ([old.run_id], "new")
    assert (world.claim(old), world.claim(new)) == (False, True)
    assert world.outcomes() == [(60, WITHDRAWN), (120, "running")]
    assert "a put with `withdraw`" in str(world.command("why", time=at(60)))


def test_without_withdraw_or_without_a_change_the_start_stays(world):
    old = queue_reminder(world)
    assert put(world, {"at": at(60), "input": "old"}, withdraw=True).withdrawn == []
    put(world, {"at": at(120)})
    assert world.claim(old)


def test_a_claimed_start_goes_on(world):
    world.claim(queue_reminder(world))
    assert put(world, {"at": at(120)}, withdraw=True).withdrawn == []
    assert world.outcomes() == [(60, "running")]


def test_a_time_that_is_still_due_runs_with_the_new_definition_and_keeps_its_deadline(world):
    sla = {"expected_end_time": "+30s"}
    old = queue_reminder(world, sla=sla)
    put(world, {"at": at(60), "input": "new", "sla": sla}, withdraw=True)
    world.advance(1)
    new = world.last_start()
    assert (new.input, new.nominal_time, world.claim(old)) == ("new", old.nominal_time, False)
    world.advance_to(200)
    assert len(world.notices("sla.alarm")) == 1


@pytest.mark.parametrize("texts", [[], ["new"]])
def test_a_time_that_is_gone_has_no_deadline(world, texts):
    sla = {"expected_end_time": "+30s"}
    queue_reminder(world, sla=sla)
    for text in texts:
        put(world, {"at": at(60), "input": text, "sla": sla}, withdraw=True)
        world.advance(1)
    put(world, {"at": at(900), "sla": sla}, withdraw=True)
    world.advance_to(800)
    assert [run.reason for run in world.runs()] == ["withdrawn"] * (1 + len(texts))
    assert world.notices("sla.alarm") == []


def test_a_reminder_that_is_moved_back_runs(world):
    queue_reminder(world)
    put(world, {"at": at(900)}, withdraw=True)
    put(world, {"at": at(60), "input": "again"}, withdraw=True)
    world.advance(1)
    assert (world.last_start().input, world.claim(world.last_start())) == ("again", True)


def test_waiting_starts_and_triggers_are_withdrawn_but_no_backfill(world):
    world.put(every=60, overlap="buffer_all", heartbeat_timeout="1h")
    world.advance_to(61)
    world.claim(world.last_start())
    world.advance_to(181)
    trigger = world.trigger()
    world.backfill(0, 0, overlap="buffer_all")
    withdrawn = put(world, {"every": 120, "overlap": "buffer_all"}, withdraw=True).withdrawn
    assert withdrawn == [world.run(180).run_id, trigger]
    assert [run.state for run in world.runs() if run.reason is None] == ["deferred", "running", "deferred"]


def test_a_retry_of_a_time_that_is_gone_is_not_sent(world):
    world.complete(queue_reminder(world, retry={"tries": 2, "backoff": 30}), "failed")
    put(world, {"at": at(900)}, withdraw=True)
    world.advance(60)
    assert (world.outcomes(), len(world.starts())) == ([(60, "failed")], 1)


def test_a_worker_that_does_not_claim_corrects_the_record(world):
    old = queue_reminder(world)
    put(world, {"at": at(900)}, withdraw=True)
    world.complete(old)
    assert world.outcomes() == [(60, "succeeded")]


@pytest.mark.parametrize(("has_begun", "outcome"), [(False, WITHDRAWN), (True, "running")])
def test_a_run_with_steps_is_withdrawn_only_if_none_has_begun(world, has_begun, outcome):
    queue_reminder(world, steps={"a": {}, "b": {}, "c": {"after": ["a"]}})
    first, second = world.starts()
    if has_begun:
        world.claim(first)
    put(world, {"at": at(900)}, withdraw=True)
    assert (world.outcomes(), world.claim(second)) == ([(60, outcome)], has_begun)


def test_a_celery_task_is_withdrawn_unless_its_time_is_still_due(world):
    world.put(at=at(60), protocol="celery", timeout="1h", task="old")
    world.advance_to(61)
    assert (
        put(
            world, {"at": at(60), "protocol": "celery", "timeout": "1h", "task": "new"}, withdraw=True
        ).withdrawn
        == []
    )
    put(world, {"at": at(900), "protocol": "celery", "timeout": "1h"}, withdraw=True)
    assert world.outcomes() == [(60, WITHDRAWN)]
