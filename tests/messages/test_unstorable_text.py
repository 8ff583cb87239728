"""A NUL or a lone surrogate costs only the item that holds it, on either store, and never a completion."""

import json

import msgpack
import pytest
from msgspec.structs import replace

from dueline.actors.runtime import envelopes
from dueline.broker import topology
from dueline.definitions.definition_reader import read_definition
from dueline.messages.commands import PutSchedule
from dueline.messages.internal import Requested
from tests.support.world import World

BAD_TEXTS = ["a\0b", "a\udcffb"]
JOB = {"schedule": "job"}


@pytest.fixture(params=["sqlite", "postgres"])
def world(request, tmp_path):
    url = request.getfixturevalue("postgres_url") if request.param == "postgres" else None
    with World(tmp_path, shard_count=1, store_url=url) as made:
        yield made


def put(name, **definition):
    return {"type": "put_schedule", "schedule": name, "definition": definition}


def send(world, exchange, items, encoding):
    as_json = encoding == "json"
    body = json.dumps(items).encode() if as_json else msgpack.packb(items, unicode_errors="surrogateescape")
    return world.reply_to(world.send(exchange, body, encoding=encoding))


def refused_commands(text):
    """Each with the key that its error must name."""
    run_id = f"default/{text}@2030-01-07T00:00:00Z"
    yield "labels: team" if "\0" in text else "labels", put("bad", labels={"team": text})
    yield "labels", put("bad", labels={text: "red"})
    yield "schedule", put(text)
    yield "sla", put("bad", every=60, sla={"steps": {text: {"expected_end_time": "+1m"}}})
    for key in ("queue", "task", "timezone", "cron"):
        yield key, put("bad", **{key: text})
    for key in ("namespace", "request_id", "conflict_token"):
        yield key, {**put("bad"), key: text}
    for key in ("from", "only", "overlap"):
        yield key, {"type": "backfill", **JOB, "from": 0, "to": 1, key: text}
    for kind in ("cancel_run", "why"):
        yield "run_id", {"type": kind, "run_id": run_id}
    yield "time", {"type": "why", **JOB, "time": text}
    yield "schedule", {"type": "describe", "schedule": text}
    yield "by", {"type": "sla_report", "by": f"label:{text}"}
    listings = ("list_schedules", "list_runs", "list_violations")
    for kind in (*listings, "sla_report", "doctor"):
        yield "labels", {"type": kind, "labels": {"team": text}}
        yield "labels", {"type": kind, "labels": {text: "red"}}
        for key in ("namespace", "schedule", "since"):
            yield key, {"type": kind, key: text}
    for kind in listings:
        yield "state", {"type": kind, "state": [text]}
        for page in (run_id, json.dumps([1, text, "", ""])):
            if kind != "list_schedules" or page == run_id:
                yield "page", {"type": kind, "page": page}


def test_a_command_is_refused_alone_and_by_its_key(world):
    world.put(every=60)
    for encoding in ("json", "msgpack"):
        for text in BAD_TEXTS:
            keys, commands = zip(*refused_commands(text), strict=True)
            first, *replies, last = send(world, topology.COMMANDS, [put("a"), *commands, put("z")], encoding)
            assert first.ok and last.ok
            for key, command, reply in zip(keys, commands, replies, strict=True):
                assert not reply.ok and reply.error.code == "invalid", command
                assert f"{key}: " in reply.error.message, command
    assert [each.schedule for each in world.listing("list_schedules")] == ["a", "job", "z"]
    assert world.dead_letters() == []


def test_text_for_people_is_kept_as_far_as_it_can_be(world):
    world.put(description="a\0b", input="a\0b")
    assert world.describe().definition == {"description": "a\0b", "input": "a\0b"}
    for text, kept in zip(BAD_TEXTS, ["a\0b", "a?b"], strict=True):
        assert send(world, topology.COMMANDS, {"type": "pause", **JOB, "note": text}, "json").ok
        assert world.describe().note == kept


def test_a_completion_closes_its_run_whatever_its_text(world):
    world.put(overlap="allow_all")
    for encoding in ("json", "msgpack"):
        for text in BAD_TEXTS:
            odd = [{key: text} for key in ("error", "worker", "result", "claim", "schedule", text)]
            for fields in [*odd, {"result": {text: 1}}, {"error": {text: [text]}}]:
                run = {"run_id": world.trigger()}
                events = [
                    {"type": "started", **run, "claim": text},
                    {"type": "step", **run, "step": text, "status": "started"},
                    {"type": "heartbeat", **run, "progress": text},
                    {"type": "completed", **run, "status": "failed", **fields},
                ]
                claim, step, *_ = send(world, topology.EVENTS, events, encoding)
                assert claim.error.message.startswith("claim: ") and step.error.message.startswith("step: ")
    assert [run.state for run in world.runs()] == ["failed"] * 32
    assert len(world.notices("run.failed")) == 32


def test_a_completion_in_json_may_quote_output_that_is_not_utf_8(world):
    world.put()
    event = {"type": "completed", "run_id": world.trigger(), "status": "failed", "error": "café"}
    world.send(topology.EVENTS, json.dumps(event, ensure_ascii=False).encode("latin-1"), encoding="json")
    assert [(run.state, run.error) for run in world.runs()] == [("failed", "caf?")]


def test_a_label_that_an_earlier_release_let_through_is_stored_and_read(world):
    def forwarded(name, label):
        definition = replace(read_definition({"every": 60}), labels={"team": label})
        return Requested(f"default/{name}", PutSchedule(schedule=name, definition={}), None, definition)

    for batch in envelopes.to_invoker(0, [forwarded("job", "a\0b"), forwarded("good", "red")]):
        world.broker.publish(batch)
    world.restart()
    world.advance(60)
    assert {start.schedule for start in world.starts()} == {"job", "good"}
    assert world.describe().state == "active"
    world.put(every=60, labels={"team": "red"})
    assert len(world.listing("list_schedules", labels={"team": "red"})) == 2
