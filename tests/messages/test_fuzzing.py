"""Whatever outsiders send, only a Refusal comes out, and what is accepted can be passed on."""

import math
import random
from collections import Counter

import msgpack
import pytest

from dueline.broker import topology
from dueline.messages.codec import decode_request, encode
from dueline.messages.errors import Refusal
from dueline.messages.requests import read_command, read_event
from tests.support.world import World

RUN_ID = "default/job@2030-01-07T00:00:00Z~t1"
JOB = {"schedule": "job", "namespace": "default", "request_id": None}
LISTING = {"schedule": "job", "labels": {}, "state": None, "since": 0, "until": 2e9, "limit": 5, "page": None}
COMMANDS = [
    {"type": "put_schedule", **JOB, "definition": {"every": 60}, "conflict_token": None},
    {"type": "pause", **JOB, "note": "why"},
    {"type": "resume", **JOB, "note": "why", "catch_up": True},
    {"type": "trigger", **JOB, "input": {"a": [1]}, "overlap": "allow_all"},
    {"type": "backfill", **JOB, "from": "2030-01-01T00:00:00", "to": 1893456060, "only": "all"},
    {"type": "rerun", "run_id": RUN_ID, "steps": ["load"], "downstream": True, "namespaces": ["a"]},
    {"type": "skip", "schedule": "job", "time": "02:00", "note": "why", "dry_run": True},
    {"type": "cancel_run", "run_id": RUN_ID, "terminate": False},
    {"type": "describe", **JOB},
    {"type": "list_history", "kind": "pool", "by": "user:ada", "since": 0, "page": "7"},
    {"type": "create_token", "name": "ci", "role": "viewer", "namespaces": ["a"], "expires": 2e9},
    {"type": "grant_user", "name": "ada", "role": "admin", "namespaces": ["*"], "sso": True},
    {"type": "revoke_user", "name": "ada", "role": "admin", "note": "why"},
    {"type": "list_runs", **LISTING},
    {"type": "list_schedules", **LISTING},
]
RUN = {"run_id": RUN_ID, "time": "2030-01-07T00:00:00Z", "try_number": 1, "worker": "w"}
EVENTS = [
    {"type": "started", **RUN, "claim": "c"},
    {"type": "heartbeat", **RUN, "progress": 0.5},
    {"type": "completed", **RUN, "status": "failed", "result": [1], "error": "e", "start_time": 1},
]
ODD_VALUES = [
    *(None, True, 0, -1, 2**31, 2**63, 2**64 - 1, -(2**63), 0.5, 1e308, math.inf, -math.inf, math.nan),
    *("", " ", "\x00", "\udcff", "a/\udcff", "é" * 300, "*", "a/b", "~b1", RUN_ID, b"", b"\xff"),
    *(
        "0001-01-01T00:00:00+23:59",
        "9999-12-31T23:59:59-23:59",
        "0001-01-01",
        "2030-02-30",
        "a/b@0000-00-00T00:00:00Z",
    ),
    *(
        msgpack.Timestamp(2**63 - 1),
        msgpack.Timestamp(-(2**63)),
        msgpack.Timestamp(1),
        msgpack.ExtType(5, b"x"),
    ),
]


def odd_value(chance, depth=0):
    kind = chance.random() if depth < 3 else 1
    if kind < 0.1:
        return [odd_value(chance, depth + 1) for _ in range(chance.randrange(3))]
    if kind < 0.2:
        return {chance.choice(["a", "every", "\udcff", 1, None, b"b"]): odd_value(chance, depth + 1)}
    return chance.choice(ODD_VALUES)


def spoiled(chance, items):
    item = dict(chance.choice(items))
    item.update((key, odd_value(chance)) for key in chance.sample(list(item), chance.randint(1, 2)))
    return item


def packed(item):
    return msgpack.packb(item, unicode_errors="surrogateescape")


def verdict_on(read, *arguments):
    try:
        read(*arguments)
    except Refusal as refusal:
        assert len(encode(str(refusal), "json")) < 2_000
        return "refused"
    return "accepted"


@pytest.mark.parametrize("seed", range(3))
def test_spoiled_items(seed):
    chance, verdicts = random.Random(seed), Counter()
    for _ in range(4_000):
        verdicts["command", verdict_on(read_command, spoiled(chance, COMMANDS))] += 1
        verdicts["event", verdict_on(read_event, spoiled(chance, EVENTS), 2e9)] += 1
    assert len(verdicts) == 4


@pytest.mark.parametrize("encoding", ["json", "msgpack"])
def test_spoiled_bytes(encoding):
    chance, verdicts = random.Random(encoding), Counter()
    for _ in range(6_000):
        body = bytearray(encode(chance.choice(COMMANDS + EVENTS), encoding))
        for _ in range(chance.randint(1, 3)):
            index = chance.randrange(len(body))
            body[index : index + chance.randrange(3)] = chance.randbytes(chance.randrange(3))
        verdicts[verdict_on(lambda raw: read_command(decode_request(raw, encoding)), bytes(body))] += 1
        verdicts[verdict_on(lambda raw: read_event(decode_request(raw, encoding), 2e9), bytes(body))] += 1
    assert len(verdicts) == 2


@pytest.mark.parametrize("seed", range(4))
def test_every_spoiled_item_of_a_list_is_answered_by_a_node_that_goes_on(tmp_path, seed):
    chance = random.Random(seed)
    with World(tmp_path) as world:
        world.put(every=60)
        assert world.trigger() == RUN_ID
        for exchange, items in [(topology.EVENTS, EVENTS), (topology.COMMANDS, COMMANDS)] * 20:
            body = packed([spoiled(chance, items) for _ in range(30)])
            replies = world.reply_to(world.send(exchange, body))
            assert len(replies) == 30
            assert [reply for reply in replies if not reply.ok and reply.error.code == "unavailable"] == []
            world.send(exchange, body, reply=False)
