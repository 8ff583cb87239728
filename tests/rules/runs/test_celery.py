import json
import pickle

import msgpack
import pytest

from dueline.broker import topology
from dueline.broker.transport import Outgoing
from dueline.definitions.definition_reader import read_definition
from dueline.messages.errors import Refusal
from tests.support.world_clock import ORIGIN, at

CELERY = {"protocol": "celery", "timeout": 300}


def tasks(world, queue="celery"):
    return world.broker.queues[queue].history


def last_id(world):
    return tasks(world)[-1].headers["id"]


def say(world, body, content_type="application/json"):
    raw = body if isinstance(body, bytes) else json.dumps(body).encode()
    world.broker.publish(Outgoing("", topology.CELERY_QUEUE, raw, content_type))
    world.settle()


def event(kind, task_id, time, **fields):
    return {"type": f"task-{kind}", "uuid": task_id, "timestamp": ORIGIN + time, "hostname": "w@1", **fields}


def revocations(world):
    messages = world.broker.queues[topology.CONTROL].history
    assert all(message.routing_key == topology.REVOKE_KEY for message in messages)
    return [json.loads(message.body)["arguments"] for message in messages]


def test_a_start_is_a_task_of_protocol_2(world):
    world.put(every=60, task="shop.add", input={"args": [1], "kwargs": {"é": None}}, **CELERY)
    world.advance(60)
    (task,) = tasks(world)
    assert json.loads(task.body)[:2] == [[1], {"é": None}]
    assert task.correlation_id == task.headers["id"] == "dueline:1:default/job@2030-01-07T00:01:00Z"
    assert (task.headers["task"], task.headers["expires"]) == ("shop.add", at(360))
    assert (task.exchange, task.reply_to, task.priority) == ("", "dueline.celery", None)
    assert world.outcomes() == [(60, "queued")]
    assert world.starts() == []


def test_the_longest_id_fits_an_amqp_property(world):
    name, namespace = "é" * 64, "n" * 64
    world.put(name, namespace, **CELERY)
    world.trigger(name, namespace=namespace)
    room_for_digits = len("1000000") + 18
    assert len(last_id(world).encode()) + room_for_digits <= 255


def test_a_list_of_events_is_picked_over(world):
    world.put(every=60, **CELERY)
    world.advance(70)
    ours = last_id(world)
    child = event("failed", "5f0c", 63, root_id=ours)
    say(world, [event("received", ours, 61), event("started", ours, 62), child, None, 7])
    assert (world.run(60).state, world.run(60).start_time, world.run(60).worker) == ("running", 62, "w@1")
    say(
        world,
        [event("retried", ours, 64), event("started", ours, 65), event("succeeded", ours, 66, result="3")],
    )
    run = world.run(60)
    assert (run.state, run.start_time, run.close_time, run.result) == ("succeeded", 62, 66, "3")


def test_a_result_and_an_event_of_one_task_count_once(world):
    world.put(every=60, **CELERY)
    world.advance(70)
    say(world, {"task_id": last_id(world), "status": "SUCCESS", "result": [1]})
    say(world, [event("started", last_id(world), 61), event("succeeded", last_id(world), 69, result="[1]")])
    assert (world.run(60).result, world.run(60).start_time) == ([1], 61)
    assert world.metric("schedule_runs_total", state="succeeded") == 1


@pytest.mark.parametrize(
    "fields",
    [{"result": float("nan")}, {"result": "x" * 5_000_000}, {"timestamp": "noon"}, {"runtime": 1e300}],
    ids=["nan", "huge", "timestamp", "runtime"],
)
def test_an_odd_field_does_not_cost_a_completion(world, fields):
    world.put(every=60, **CELERY)
    world.advance(60)
    say(world, {**event("succeeded", last_id(world), 60), **fields})
    assert world.outcomes() == [(60, "succeeded")]


def test_msgpack_is_read(world):
    world.put(every=60, **CELERY)
    world.advance(60)
    say(world, msgpack.packb({"task_id": last_id(world), "status": "SUCCESS"}), "application/x-msgpack")
    assert world.outcomes() == [(60, "succeeded")]


class DirtyMark:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_what_is_foreign_or_unreadable_is_dropped_quietly(world, tmp_path):
    world.put(every=60, **CELERY)
    world.advance(60)
    pickled = pickle.dumps(
        {"task_id": last_id(world), "status": "SUCCESS", "result": DirtyMark(tmp_path / "ran")}
    )
    say(world, pickled, "application/x-python-serialize")
    for body in (b"\xff", b"dueline:{", b'"dueline:"', b"[" * 100_000 + b"dueline:"):
        say(world, body)
    for task_id in ("5f0c", "dueline:1:nothing", "dueline:0:x", "dueline:1:\ud800", ["dueline:"], None):
        say(world, [event("succeeded", task_id, 60), event("revoked", task_id, 60, expired=True)])
    assert not (tmp_path / "ran").exists()
    assert world.outcomes() == [(60, "queued")]
    assert world.dead_letters() == []
    world.stop()
    assert len(world.queue("celery")) == 0


def test_silence_ends_in_a_timeout_a_revocation_and_a_new_task(world):
    world.put(at=at(60), retry={"tries": 2}, **CELERY)
    world.advance(60)
    first = last_id(world)
    world.advance(301)
    assert revocations(world) == [{"task_id": first, "terminate": True, "signal": "SIGTERM"}]
    say(world, event("revoked", first, 361, terminated=True))
    assert last_id(world) == first.replace(":1:", ":2:", 1)
    assert (world.run(60).state, world.run(60).try_number) == ("queued", 2)


def test_cancel_other_waits_for_a_task_that_has_begun(world):
    world.put(every=60, overlap="cancel_other", **CELERY)
    world.advance(60)
    say(world, event("started", last_id(world), 60))
    world.advance(65)
    assert {revocation["terminate"] for revocation in revocations(world)} == {False}
    assert world.outcomes() == [(60, "running"), (120, "deferred")]
    say(world, event("succeeded", last_id(world), 125))
    assert world.outcomes() == [(60, "succeeded"), (120, "queued")]


def test_v1_sends_no_probe(world):
    world.put(every=60, backend="v1", **CELERY)
    world.advance(125)
    assert world.outcomes() == [(60, "queued"), (120, "skipped: overlap")]
    assert revocations(world) == []


@pytest.mark.parametrize("by_rpc", [False, True])
def test_a_task_that_celery_finds_expired_is_missed(world, by_rpc):
    world.put(at=at(60), catchup_window=30, **CELERY)
    world.advance(100)
    assert tasks(world)[0].headers["expires"] == at(90)
    result = {"task_id": last_id(world), "status": "REVOKED", "result": {"exc_message": ["expired"]}}
    say(world, result if by_rpc else event("revoked", last_id(world), 100, expired=True))
    assert world.outcomes() == [(60, "missed: not_picked_up")]


def test_an_expired_duplicate_does_not_close_the_running_task(world):
    world.put(at=at(60), catchup_window=30, **CELERY)
    world.advance(100)
    say(world, [event("started", last_id(world), 61), event("revoked", last_id(world), 100, expired=True)])
    assert world.outcomes() == [(60, "running")]


def test_reports_that_are_backed_up_are_heard_before_a_timeout(world):
    world.put(at=at(60), **CELERY)
    world.advance(60)
    say(world, event("started", last_id(world), 60))
    world.advance(298)
    world.queue("celery").hold()
    say(world, event("succeeded", last_id(world), 358))
    world.advance(7)
    world.heal()
    assert world.outcomes() == [(60, "succeeded")]
    assert revocations(world) == []


def test_a_missing_queue_is_named_and_never_declared(world):
    world.broker.queues["mail"].delete()
    world.put(at=at(60), queue="mail", **CELERY)
    world.advance(70)
    assert world.run(60).state == "dispatching"
    assert "no queue mail: start a Celery worker with -Q mail" in world.run(60).error
    world.heal()
    world.advance(60)
    assert len(tasks(world, "mail")) == 1
    assert topology.work_queue("mail") not in world.broker.queues


def test_only_celery_schedules_need_celerys_exchanges(world):
    world.put("earlier", every=60, **CELERY)
    world.queue("celery").can_be_declared = False
    reply = world.request({"type": "put_schedule", "schedule": "job", "definition": CELERY})
    assert reply.error.message == "protocol: Celery's exchanges could not be bound: access refused"
    world.put("plain", every=60, queue="celery")
    world.advance(60)
    assert (len(tasks(world)), len(world.starts())) == (1, 1)


def test_a_triggers_input_is_checked(world):
    world.put(**CELERY)
    reply = world.request({"type": "trigger", "schedule": "job", "input": {"region": "eu"}})
    assert reply.error.message.startswith('input: the key "region" is unknown')
    assert world.runs() == []
    world.trigger(input={"kwargs": {"region": "eu"}})
    assert json.loads(tasks(world)[0].body)[:2] == [[], {"region": "eu"}]


def test_a_trigger_that_waited_through_a_change_of_protocol_keeps_its_input(world):
    world.put(overlap="buffer_all")
    holder = world.trigger()
    world.trigger(input="eu")
    world.put(overlap="buffer_all", **CELERY)
    world.complete(holder)
    assert json.loads(tasks(world)[0].body)[:2] == [["eu"], {}]


def test_a_reply_cannot_be_sent_into_the_inbox():
    assert not topology.takes_replies(topology.CELERY_QUEUE)


@pytest.mark.parametrize(
    ("keys", "problem"),
    [
        ({"timeout": None}, "timeout: is required"),
        ({"claims": True}, "claims: cannot apply"),
        ({"heartbeat_timeout": 5}, "heartbeat_timeout: cannot apply"),
        ({"encoding": "msgpack"}, 'encoding: is always "json"'),
        ({"queue": "dueline.gateway"}, "is Dueline's or RabbitMQ's own"),
        ({"input": [1]}, "input: a Celery task takes a table of args and kwargs, got a list"),
        ({"input": {"kwarg": {}}}, 'did you mean "kwargs"?'),
        ({"input": {"args": "a"}}, "input: args: expected a list"),
        ({"input": {"kwargs": []}}, "input: kwargs: expected a table"),
    ],
)
def test_refusals(keys, problem):
    with pytest.raises(Refusal) as caught:
        read_definition({**CELERY, **keys})
    assert len(caught.value.problems) == 1
    assert problem in str(caught.value)
