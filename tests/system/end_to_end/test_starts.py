"""What a worker receives: starts, and requests to stop."""

from datetime import UTC, datetime

import pytest

from tests.support.plain_client import CONTENT_TYPES, seconds
from tests.system.end_to_end.helpers import runs_in

encodings = pytest.mark.parametrize("encoding", ["msgpack", "json"])


@encodings
def test_a_start_has_every_field_of_the_protocol(guest, name, encoding):
    definition = {
        "every": "1s",
        "timezone": "Europe/Berlin",
        "queue": name,
        "task": "build",
        "input": {"region": "eu", "sizes": [1, 2.5, None]},
        "encoding": encoding,
        "overlap": "buffer_all",
        "catchup_window": "1h",
        "timeout": "5m",
        "heartbeat_timeout": "90s",
        "remaining_actions": 2,
    }
    guest.command("put_schedule", name, namespace="shop", definition=definition)
    starts = guest.starts(name)
    message = starts.take_message()
    start = message.body
    due = seconds(start["nominal_time"])

    def text(time):
        return f"{datetime.fromtimestamp(time, UTC):%Y-%m-%dT%H:%M:%SZ}"

    def instant(time):
        return text(time) if encoding == "json" else datetime.fromtimestamp(time, UTC)

    run_id = f"shop/{name}@{text(due)}"
    assert start == {
        "type": "start",
        "run_id": run_id,
        "try_number": 1,
        "namespace": "shop",
        "schedule": name,
        "task": "build",
        "input": {"region": "eu", "sizes": [1, 2.5, None]},
        "nominal_time": instant(due),
        "previous_nominal_time": instant(due - 1),
        "timezone": "Europe/Berlin",
        "actual_time": instant(due),
        "desired_time": instant(due),
        "attempt": 1,
        "manual": False,
        "expires_at": instant(due + 3600),
        "timeout": 300,
        "heartbeat_timeout": 90,
        "last_result": None,
        "last_failure": None,
        "claim_ahead": True,
    }
    properties = message.properties
    assert (properties.content_type, properties.delivery_mode) == (CONTENT_TYPES[encoding], 2)
    assert (properties.type, properties.message_id, message.routing_key) == ("start", run_id, name)
    assert properties.headers.items() >= {"namespace": "shop", "schedule": name, "run_id": run_id}.items()

    guest.complete(start, result={"cursor": 7})
    assert starts.take()["last_result"] == {"cursor": 7}


def test_a_trigger_is_manual_and_brings_its_input_and_the_last_failure(guest, name):
    guest.put(name, queue=name, input="usual")
    starts = guest.starts(name)
    guest.command("trigger", name)
    first = starts.take(task=name, input="usual", manual=True, expires_at=None)
    guest.complete(first, "failed", error="disk full")
    guest.command("trigger", name, input="special")
    second = starts.take()
    assert (second["input"], second["last_failure"]) == ("special", "disk full")


@encodings
@pytest.mark.parametrize(("kind", "status"), [("cancel", "cancelled"), ("terminate", "terminated")])
def test_cancel_run_reaches_the_worker(guest, name, encoding, kind, status):
    guest.put(name, queue=name, encoding=encoding)
    controls = guest.controls(name)
    guest.command("trigger", name)
    start = guest.starts(name).take()
    assert guest.claim(start, "mine")

    guest.command("cancel_run", name, run_id=start["run_id"], terminate=kind == "terminate")
    control = controls.take_message()
    assert control.body == {"type": kind, "run_id": start["run_id"], "try_number": 1}
    assert (control.properties.type, control.properties.content_type) == (kind, CONTENT_TYPES[encoding])
    assert guest.event("heartbeat", start) == {"proceed": False}
    guest.complete(start, status)
    assert guest.run(start)["state"] == status


def test_cancel_other_asks_the_holder_to_stop_and_waits_for_it(guest, name):
    guest.put(name, queue=name, overlap="cancel_other")
    controls, starts = guest.controls(name), guest.starts(name)
    guest.command("trigger", name)
    holder = starts.take()
    guest.claim(holder, "mine")
    newer = guest.command("trigger", name)["run_id"]

    controls.take(type="cancel", run_id=holder["run_id"])
    assert [run["run_id"] for run in guest.describe(name)["buffer"]] == [newer]
    guest.complete(holder, "cancelled")
    assert starts.take()["run_id"] == newer


def test_v1_probes_the_holder_before_it_skips(guest, name):
    guest.put(name, queue=name, backend="v1")
    controls = guest.controls(name)
    guest.command("trigger", name)
    holder = guest.starts(name).take()
    newer = guest.command("trigger", name)["run_id"]

    assert controls.take() == {"type": "probe", "run_id": holder["run_id"], "try_number": 1}
    guest.event("heartbeat", holder)
    assert [run["run_id"] for run in runs_in(guest, name, "skipped")] == [newer]
