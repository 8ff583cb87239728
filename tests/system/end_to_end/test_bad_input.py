"""Whatever is wrong gets a clear error or a dead letter, and stops nothing.

Each test ends with a run from trigger to completion, and `guest` checks that no actor restarted.
"""

import msgpack
import pytest

from tests.support.plain_client import COMMANDS, EVENTS, PlainClient, encode, event_of
from tests.system.end_to_end.helpers import fresh_start

MEBIBYTE = 1024 * 1024
INTERNAL_QUEUES = [
    "dueline.gateway",
    "dueline.callback",
    "dueline.executor",
    *(f"dueline.{role}.{shard}" for role in ("generator", "invoker", "monitor") for shard in (0, 1)),
]


@pytest.fixture(scope="module", autouse=True)
def keeps_firing(shared_node):
    with PlainClient(shared_node.url) as client:
        client.put("clock", every="1s", overlap="allow_all", queue="clock")
        client.put("canary", overlap="allow_all", queue="canary")
        yield
        fresh_start(client.starts("clock"), "clock")
        assert client.ledger("clock", state=["skipped", "missed"]) == []


@pytest.fixture(autouse=True)
def still_serves(guest):
    yield
    run_id = guest.command("trigger", "canary")["run_id"]
    start = guest.starts("canary").take(run_id=run_id)
    guest.complete(start)
    assert guest.run(start)["state"] == "succeeded"


def cause_of_dead_letter(client, raw):
    letter = client.dead_letters().take_message(lambda message: message.raw == raw)
    return letter.properties.headers["x-dueline-error"]


def nested(depth):
    value = []
    for _ in range(depth):
        value = [value]
    return value


def put(**definition):
    return {"type": "put_schedule", "schedule": "bad", "definition": definition}


def backfill(start):
    return {"type": "backfill", "schedule": "canary", "from": start, "to": 0}


FAR_TIMESTAMP = msgpack.Timestamp(2**62)
REFUSED = {
    "misspelt key": (put(evry="1s"), "json", "invalid", 'did you mean "every"'),
    "misspelt policy": (put(overlap="bufer_one"), "json", "invalid", 'did you mean "buffer_one"'),
    "cron out of range": (put(cron="61 * * * *"), "json", "invalid", "61"),
    "cron that never fires": (put(cron="0 0 30 2 *"), "json", "invalid", "never"),
    "unknown zone": (put(every="1h", timezone="Mars/Olympus"), "json", "invalid", "timezone"),
    "interval under a second": (put(every=0.1), "json", "invalid", "every"),
    "bad queue name": (put(queue="a b"), "json", "invalid", "queue"),
    "no definition": ({"type": "put_schedule", "schedule": "bad"}, "json", "invalid", "definition"),
    "unknown type": ({"type": "puase", "schedule": "bad"}, "json", "invalid", 'did you mean "pause"'),
    "not a map": (42, "msgpack", "invalid", "expected a map"),
    "long name": ({"type": "pause", "schedule": "x" * 129}, "json", "invalid", "128"),
    "half a surrogate pair": ({"type": "pause", "schedule": "\ud800"}, "json", "invalid", ""),
    "large input": (put(input="x" * 300_000), "msgpack", "too_large", "256 KiB"),
    "deep input": (put(input=nested(40)), "msgpack", "too_large", "32"),
    "number as a key of the input": (put(input={1: 2}), "msgpack", "invalid", "input"),
    "number as a key of the definition": (
        {**put(), "definition": {1: 2}},
        "msgpack",
        "invalid",
        "definition",
    ),
    "huge integer in the input": (put(input=10**30), "json", "invalid", "input"),
    "huge interval": (put(every=10**400), "json", "invalid", "every"),
    "huge count": (put(remaining_actions=2**64 - 1), "msgpack", "invalid", "remaining_actions"),
    "huge limit": ({"type": "list_runs", "limit": 10**30}, "json", "invalid", "limit"),
    "huge Unix time": (backfill(10**400), "json", "invalid", "from"),
    "huge timestamp": (backfill(FAR_TIMESTAMP), "msgpack", "invalid", "from"),
    "huge timestamp as at": (put(at=FAR_TIMESTAMP), "msgpack", "invalid", "at"),
    "huge timestamp in the input": (put(input=FAR_TIMESTAMP), "msgpack", "invalid", "input"),
}


@pytest.mark.parametrize(("body", "encoding", "code", "words"), REFUSED.values(), ids=REFUSED)
def test_a_bad_command_is_refused_by_name(guest, body, encoding, code, words):
    error = guest.request(body, encoding).body["error"]
    assert error["code"] == code and words in error["message"], error
    assert guest.request({"type": "describe", "schedule": "bad"}).body["error"]["code"] == "not_found"


PAUSE = {"type": "pause", "schedule": "clock"}
MSGPACK, JSON = "application/msgpack", "application/json"
UNREADABLE = {
    "garbage as msgpack": (b"\xc1\xff\x00", MSGPACK, "invalid", "not valid msgpack"),
    "garbage as JSON": (b"{oops", JSON, "invalid", "not valid JSON"),
    "empty": (b"", None, "invalid", "not valid JSON"),
    "cut short": (encode(PAUSE, "msgpack")[:-2], MSGPACK, "invalid", "not valid msgpack"),
    "msgpack without its type": (encode(PAUSE, "msgpack"), None, "invalid", "content type"),
    "unknown content type": (encode(PAUSE, "json"), "text/xml", "invalid", "text/xml"),
    "oversize": (encode({**PAUSE, "note": "x" * 4 * MEBIBYTE}, "json"), JSON, "too_large", "4 MiB"),
    "too many items": (encode([PAUSE] * 5001, "msgpack"), MSGPACK, "too_large", "5,000"),
    "deep JSON": (b"[" * 200_000 + b"]" * 200_000, JSON, "too_large", "nested"),
    "deep msgpack": (b"\x91" * 200_000 + b"\x00", MSGPACK, "too_large", "nested"),
    "a list as a key": (b"\x81\x91\x01\x02", MSGPACK, "invalid", "not valid msgpack"),
    "an integer of 10,000 digits": (b"9" * 10_000, JSON, "invalid", ""),
}


@pytest.mark.parametrize("exchange", [COMMANDS, EVENTS])
@pytest.mark.parametrize(("raw", "content_type", "code", "words"), UNREADABLE.values(), ids=UNREADABLE)
def test_an_unreadable_body_is_answered_and_kept(guest, exchange, raw, content_type, code, words):
    error = guest.request(raw, exchange=exchange, content_type=content_type).body["error"]
    assert error["code"] == code and words in error["message"], error
    assert cause_of_dead_letter(guest, raw) == error["message"]


@pytest.mark.parametrize("exchange", [COMMANDS, EVENTS])
@pytest.mark.parametrize(
    ("properties", "words"),
    [
        ({"timestamp": 1_800_000_000_000_000}, "timestamp"),
        ({"correlation_id": b"\xff"}, "correlation_id"),
        ({"headers": {b"\xff": 1}}, "headers"),
        ({"routing_key": b"\xff"}, "routing key"),
    ],
    ids=["timestamp in microseconds", "correlation id", "header key", "routing key"],
)
def test_malformed_properties_make_a_dead_letter(guest, name, exchange, properties, words):
    raw = encode({**PAUSE, "note": name}, "msgpack")
    guest.send(raw, exchange=exchange, **properties)
    assert words in cause_of_dead_letter(guest, raw)
    assert not guest.describe("clock")["paused"]


@pytest.mark.parametrize("queue", INTERNAL_QUEUES)
@pytest.mark.parametrize("claimed_type", [None, "dueline.batch"])
def test_garbage_in_an_internal_queue_makes_a_dead_letter(guest, name, queue, claimed_type):
    raw = b"\xc1" + name.encode()
    guest.send(raw, exchange="", routing_key=queue, type=claimed_type)
    assert cause_of_dead_letter(guest, raw)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (put(cron="61 * * * *"), "61"),
        ({"type": "pause", "schedule": "absent"}, "absent"),
        ({"type": "describe", "schedule": "clock"}, "reply_to"),
    ],
    ids=["by the gateway", "by the invoker", "a query"],
)
@pytest.mark.parametrize("in_a_list", [False, True], ids=["alone", "in a list"])
def test_a_refused_command_without_reply_to_makes_a_dead_letter(guest, body, words, in_a_list):
    guest.send([{"type": "resume", "schedule": "clock"}, body] if in_a_list else body, "json")
    assert words in cause_of_dead_letter(guest, encode(body, "json"))


def test_a_bad_event_in_a_list_does_not_cost_the_others(guest, name):
    guest.put(name, queue=name)
    guest.command("trigger", name)
    start = guest.starts(name).take()
    bad = event_of("completed", start, status="sucess")
    guest.send([bad, event_of("completed", start, status="failed")], exchange=EVENTS)
    assert "status" in cause_of_dead_letter(guest, encode(bad, "msgpack"))
    guest.until(lambda: guest.run(start)["state"] == "failed")


@pytest.mark.parametrize("mebibytes", [1, 5])
def test_a_completion_with_too_large_a_result_still_closes_its_run(guest, name, mebibytes):
    guest.put(name, queue=name)
    guest.command("trigger", name)
    start = guest.starts(name).take()
    completion = event_of("completed", start, status="succeeded", result="x" * mebibytes * MEBIBYTE)
    assert guest.request(completion, exchange=EVENTS).body["error"]["code"] == "too_large"
    run = guest.run(start)
    assert (run["state"], run["result"]) == ("succeeded", None)


def test_an_event_of_an_unknown_run_is_counted_as_ignored(shared_node, guest):
    before = shared_node.metric("schedule_callback_ignored_total", reason="unknown")
    guest.complete({"run_id": "no such run", "try_number": 1})
    assert shared_node.metric("schedule_callback_ignored_total", reason="unknown") == before + 1
