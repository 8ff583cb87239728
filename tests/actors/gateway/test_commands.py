"""Requests, replies and dead letters."""

import json

import pytest

from dueline.broker import topology
from dueline.broker.transport import Outgoing
from tests.support.world_clock import at


def put(name="job", **fields):
    return {"type": "put_schedule", "schedule": name, "definition": {"every": 60}, **fields}


@pytest.mark.parametrize("encoding", ["json", "msgpack"])
def test_a_reply_is_in_the_encoding_of_its_request(world, encoding):
    world.put(every=60, input=[1])
    request = world.send(topology.COMMANDS, {"type": "describe", "schedule": "job"}, encoding=encoding)
    assert world.reply_message(request).content_type == f"application/{encoding}"
    result = world.reply_to(request).result
    assert (result.definition, result.next_times[:2]) == ({"every": 60, "input": [1]}, [60, 120])
    assert result.info == dict.fromkeys(
        ["action_count", "overlap_skipped", "missed_catchup_window", "buffer_dropped"], 0
    )


def test_a_put_with_a_stale_conflict_token_changes_nothing(world):
    stale = world.put(every=10)
    current = world.put(every=20)
    assert world.request(put(conflict_token=stale)).error.code == "conflict"
    assert (world.describe().definition, world.describe().conflict_token) == ({"every": 20}, current)
    assert world.request(put(conflict_token=current)).result.conflict_token not in (stale, current)


def test_runs_do_not_change_the_conflict_token(world):
    token = world.put(every=10, protocol="send")
    world.advance(30)
    world.trigger()
    assert world.request(put(conflict_token=token)).ok


def test_a_token_from_before_a_delete_does_not_fit_the_schedule_put_again(world):
    token = world.put(every=10)
    world.command("delete_schedule")
    assert world.request(put(conflict_token=token)).error.code == "not_found"
    world.put(every=10)
    assert world.request(put(conflict_token=token)).error.code == "conflict"


def test_a_repeated_request_id_does_not_undo_a_later_command(world):
    first = world.request(put(request_id="r"))
    world.put(every=5)
    assert world.request(put(request_id="r")) == first
    assert world.describe().definition == {"every": 5}


def test_a_request_id_belongs_to_one_schedule(world):
    world.request([put("a", request_id="r"), put("b", request_id="r")])
    assert [summary.schedule for summary in world.listing("list_schedules")] == ["a", "b"]


@pytest.mark.parametrize("kind", ["pause", "resume", "delete_schedule", "trigger", "backfill", "describe"])
def test_a_command_for_no_schedule_is_not_found(world, kind):
    world.put("job", "other")
    reply = world.request({"type": kind, "schedule": "job", "from": at(0), "to": at(0)})
    assert reply.error.code == "not_found"


def test_a_list_keeps_its_order_for_a_schedule_and_a_bad_item_fails_alone(world):
    describe = {"type": "describe", "schedule": "job"}
    replies = world.request(
        [
            describe,
            put(),
            describe,
            put("other", definition={"overlap": "bufer_one"}),
            {"type": "pause", "schedule": "job"},
            {"type": "list_schedules"},
            {"type": "delete_schedule", "schedule": "job"},
            describe,
        ]
    )
    assert [reply.ok for reply in replies] == [False, True, True, False, True, True, True, False]
    assert replies[2].result.paused is False
    assert 'did you mean "buffer_one"' in replies[3].error.message
    assert [summary.paused for summary in replies[5].result["items"]] == [True]


def test_an_empty_list_gets_an_empty_list(world):
    assert world.request([]) == []


def test_a_reply_waits_for_the_commit_and_a_query_does_not(world):
    world.queue("invoker").hold()
    request = world.send(topology.COMMANDS, put())
    assert world.listing("list_schedules") == []
    assert world.reply_to(request) is None
    world.heal()
    assert world.reply_to(request).ok


def test_a_command_that_gets_no_answer_is_unavailable(world):
    world.queue("invoker").hold()
    request = world.send(topology.COMMANDS, put())
    world.advance(20)
    assert world.reply_to(request).error.code == "unavailable"


def test_a_schedule_is_not_confirmed_without_its_work_queue(world):
    world.work_queue().delete(can_be_declared=False)
    assert world.request(put()).error.code == "unavailable"
    assert world.listing("list_schedules") == []


@pytest.mark.parametrize("exchange", [topology.COMMANDS, topology.EVENTS])
@pytest.mark.parametrize("body", [b"{not json", b'{"type": "nonsense"}', b"7"])
def test_what_cannot_be_understood_is_dead_lettered_and_stops_nothing(world, exchange, body):
    reply = world.reply_to(world.send(exchange, body, encoding="json"))
    assert reply.error.code == "invalid"
    assert world.dead_letters() == [{"body": body, "error": reply.error.message}]
    assert world.request(put()).ok


@pytest.mark.parametrize(
    "refused", [put(definition={"every": "often"}), {"type": "pause", "schedule": "nobody"}]
)
def test_a_refused_command_is_dead_lettered_only_if_nobody_hears_of_it(world, refused):
    error = world.request(refused).error.message
    assert world.dead_letters() == []
    world.request([put("good"), refused], encoding="json", reply=False)
    assert [(json.loads(dead.body), dead.error) for dead in world.dead_letters()] == [(refused, error)]
    assert world.describe("good").state == "active"


@pytest.mark.parametrize("role", ["generator", "invoker", "executor"])
def test_junk_in_an_internal_queue_is_dead_lettered(world, role):
    world.queue(role).offer(Outgoing("", "", b"junk"))
    world.put(every=1)
    world.advance(1)
    assert [dead.body for dead in world.dead_letters()] == [b"junk"]
    assert len(world.starts()) == 1
