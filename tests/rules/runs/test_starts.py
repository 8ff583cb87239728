"""What a worker receives, and what the ledger says of a run that goes well."""

import json

import msgpack
import pytest

from tests.support.world_clock import DAY, ORIGIN


def test_a_start_carries_the_fields_of_the_contract(world):
    world.put(every=60, task="build", input={"region": "eu"}, timezone="Europe/Berlin", timeout="5m")
    world.advance_to(59.999)
    assert world.starts() == []
    world.advance_to(60)
    assert world.starts() == [
        {
            "type": "start",
            "run_id": "default/job@2030-01-07T00:01:00Z",
            "try_number": 1,
            "namespace": "default",
            "schedule": "job",
            "task": "build",
            "input": {"region": "eu"},
            "nominal_time": 60,
            "previous_nominal_time": 0,
            "timezone": "Europe/Berlin",
            "actual_time": 60,
            "desired_time": 60,
            "attempt": 1,
            "manual": False,
            "expires_at": 60 + 365 * DAY,
            "timeout": 300,
            "heartbeat_timeout": 60,
            "last_result": None,
            "last_failure": None,
            "claim_ahead": True,
        }
    ]


def test_a_run_goes_from_queued_through_running_to_succeeded(world):
    world.put(every=60)
    world.advance_to(61)
    assert world.run(60).state == "queued"
    assert world.claim(world.last_start(), worker="w1")
    assert world.run(60).state == "running"
    world.advance_to(65)
    world.complete(world.last_start(), result={"rows": 3})
    run = world.run(60)
    assert (run.state, run.sent_time, run.start_time, run.close_time) == ("succeeded", 60, 61, 65)
    assert (run.worker, run.result, run.reason, run.cause) == ("w1", {"rows": 3}, None, None)


def test_the_task_defaults_to_the_name_and_the_queue_chooses_the_workers(world):
    world.put("report", every=60, queue="reports.eu")
    world.advance_to(60)
    assert [start.task for start in world.take_starts("reports.eu")] == ["report"]
    assert world.take_starts("default") == []


@pytest.mark.parametrize(
    ("encoding", "decode", "time"),
    [
        ("json", json.loads, "2030-01-07T00:01:00Z"),
        ("msgpack", msgpack.unpackb, msgpack.Timestamp(int(ORIGIN) + 60)),
    ],
)
def test_a_start_is_in_the_encoding_of_its_schedule(world, encoding, decode, time):
    world.put(every=60, encoding=encoding)
    world.advance_to(60)
    (message,) = world.broker.starts
    assert message.content_type == f"application/{encoding}"
    assert decode(message.body)["nominal_time"] == time


def test_the_longest_names_still_make_a_usable_run_id(world):
    name, namespace = "é@/~" * 25 + "abc", "n" * 64
    world.put(name, namespace, every=60)
    world.advance_to(60)
    start = world.last_start()
    assert len(start.run_id.encode()) <= 255
    world.complete(start)
    assert world.run(start.run_id).state == "succeeded"


def test_under_send_a_confirmed_start_is_over_and_blocks_nothing(world):
    world.put(every=60, protocol="send", timeout=5)
    world.advance_to(130)
    assert world.outcomes() == [(60, "sent"), (120, "sent")]
    assert world.controls() == []
