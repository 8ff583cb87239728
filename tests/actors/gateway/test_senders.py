"""Who is named for a change, and that nothing gains a role on its way through the broker."""

import pytest
from structlog.testing import capture_logs

from dueline.broker import topology
from dueline.broker.dead_letters import read_letter, replay_of
from dueline.broker.transport import Delivery
from tests.support.world_clock import at
from tests.support.world_command_line import run_command

PAUSE = {"type": "pause", "schedule": "job"}


def send(world, user, kind, **fields):
    reply = world.request({"type": kind, "schedule": "job", **fields}, user_id=user)
    assert reply.ok, reply
    return reply.result


def grant(world, name, role):
    assert world.request({"type": "grant_user", "name": name, "role": role}, user_id="root").ok


@pytest.fixture
def enforcing(world):
    world.put(every="1m")
    grant(world, "root", "admin")
    assert world.request({"type": "enforce_roles", "enforced": True}, user_id="root").ok
    world.advance(1)
    return world


def replay_as_root(world):
    for entry in world.broker.queues[topology.DEAD_QUEUE].take():
        message = entry.message
        delivery = Delivery(
            topology.DEAD_QUEUE, message.body, None, 0, message.content_type, headers=message.headers
        )
        world.broker.publish(replay_of(read_letter(delivery)))
    world.settle()


def test_a_replayed_letter_has_the_roles_of_its_first_sender(enforcing):
    world = enforcing
    world.send(topology.COMMANDS, PAUSE, reply=False, user_id="ada")
    world.send(topology.COMMANDS, {**PAUSE, "type": "delete_schedule"}, reply=False)
    replay_as_root(world)
    assert not send(world, "root", "describe").paused
    grant(world, "ada", "operator")
    replay_as_root(world)
    assert send(world, "root", "describe").paused_by == "user:ada"


def test_a_letter_that_a_shard_refused_keeps_its_sender(enforcing):
    world = enforcing
    world.send(topology.COMMANDS, {**PAUSE, "schedule": "later"}, reply=False, user_id="root")
    send(world, "root", "put_schedule", schedule="later", definition={})
    replay_as_root(world)
    assert send(world, "root", "describe", schedule="later").paused_by == "user:root"


def test_a_denied_completion_is_kept_until_its_worker_has_the_role(enforcing):
    world = enforcing
    run_id = send(world, "root", "trigger").run_id
    claim = {"type": "started", "run_id": run_id, "claim": "mine"}
    assert world.report(claim, user_id="worker").error.code == "denied"
    assert world.report(claim).error.code == "unavailable"
    world.send(
        topology.EVENTS,
        {"type": "completed", "run_id": run_id, "status": "succeeded"},
        reply=False,
        user_id="worker",
    )
    assert send(world, "root", "why", run_id=run_id).state == "queued"
    grant(world, "worker", "reporter")
    replay_as_root(world)
    assert send(world, "root", "why", run_id=run_id).state == "succeeded"


def test_the_node_warns_of_denied_claims_once_a_minute(enforcing):
    world = enforcing
    claim = {"type": "started", "run_id": send(world, "root", "trigger").run_id, "claim": "mine"}
    with capture_logs() as logged:
        for seconds in (0, 59, 1):
            world.advance(seconds)
            world.report(claim, user_id="worker")
    warnings = [each["error"] for each in logged if each["event"] == "claim_denied"]
    assert len(warnings) == 2 and "user:worker has no role" in warnings[0]


def test_a_voucher_holds_only_if_a_node_wrote_it_for_that_body(enforcing):
    world = enforcing
    for header in ("DUELINE_TOKEN", world.store.identities.signer.sign("DUELINE_TOKEN", b"another body")):
        assert world.request(PAUSE, headers={topology.SENDER_HEADER: header}).error.code == "denied"
    assert not send(world, "root", "describe").paused


def test_why_describe_and_notices_name_who_did_it(world):
    send(world, "ada", "put_schedule", definition={"every": "1m"})
    cancelled = send(world, "bob", "trigger").run_id
    send(world, "cy", "cancel_run", run_id=cancelled)
    failed = send(world, "bob", "trigger", overlap="allow_all").run_id
    world.complete(failed, "failed")
    send(world, "di", "skip", time=at(60))
    world.advance(61)
    send(world, "ed", "pause", note="migrating")
    send(world, "ada", "put_schedule", definition={"every": "1m", "timeout": "1h"})
    world.advance(60)

    def why(**subject):
        return world.command("why", **subject).explanation

    assert "triggered" in why(run_id=cancelled) and all(
        f"by user:{name}" in why(run_id=cancelled) for name in ("bob", "cy")
    )
    assert "user:di" in why(time=at(60))
    assert "by user:ed, with the note" in why(time=at(120))
    described = " ".join(run_command(world, "dueline describe job").stdout.split())
    assert "Paused by user:ed" in described and "Last put by user:ada" in described
    [pause], [failure] = world.notices("schedule.paused"), world.notices("run.failed")
    assert (pause.paused_by, pause.message) == ("user:ed", "default/job is paused by user:ed: migrating")
    assert "which user:bob asked for, failed" in failure.message


@pytest.mark.parametrize(
    ("given", "shown"),
    [({"a": [1, None], "é": 0.5}, {"a": [1, None], "é": 0.5}), ("x" * 5_000, "(5,003 bytes, not kept)")],
    ids=["small", "large"],
)
def test_the_history_of_a_new_schedule_shows_its_input(world, given, shown):
    send(world, "ada", "put_schedule", definition={"every": "1h", "input": given})
    [change] = world.listing("list_history", "job")
    assert [(each.key, each.old, each.new) for each in change.differences] == [
        ("every", None, "1h"),
        ("input", None, shown),
    ]


def test_a_repeat_or_a_refusal_adds_nothing_to_the_history(world):
    world.put()
    for _ in range(2):
        send(world, "ada", "trigger", request_id="once", note="by hand")
        send(world, "ada", "resume")
        send(world, "ada", "put_pool", pool="job", definition={"slots": 2}, note="for the database")
    assert not world.request({"type": "cancel_run", "run_id": "default/job@2020-01-01T00:00:00Z"}).ok
    found = [(each.by, each.action, each.note) for each in world.listing("list_history", "job")]
    assert found == [
        ("user:ada", "put_pool", "for the database"),
        ("user:ada", "trigger", "by hand"),
        (None, "put_schedule", None),
    ]
