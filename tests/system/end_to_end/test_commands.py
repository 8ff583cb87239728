"""Each command and event in each encoding, alone and in lists."""

from datetime import UTC, datetime

import pytest

from tests.support.plain_client import CONTENT_TYPES, EVENTS, event_of, seconds

pytestmark = pytest.mark.parametrize("encoding", CONTENT_TYPES)

FAR_AHEAD = datetime(2099, 1, 1, tzinfo=UTC)


def command(kind, schedule, **fields):
    return {"type": kind, "schedule": schedule, **fields}


def outcomes(reply):
    return ["ok" if each["ok"] else each["error"]["code"] for each in reply.body]


@pytest.mark.parametrize("in_a_list", [False, True], ids=["alone", "in a list"])
def test_a_schedule_from_put_to_delete(guest, name, encoding, in_a_list):
    def ask(body, **options):
        if not in_a_list:
            return guest.ask(body, encoding, **options)
        [result] = guest.ask([body], encoding, **options)
        return result

    definition = {"at": FAR_AHEAD, "queue": name, "labels": {"owner": name}}
    token = ask(command("put_schedule", name, definition=definition))["conflict_token"]
    described = ask(command("describe", name))
    assert (described["conflict_token"], described["paused"]) == (token, False)
    assert described["definition"]["queue"] == name
    assert described["next_times"] == [FAR_AHEAD if encoding == "msgpack" else "2099-01-01T00:00:00Z"]
    assert (described["buffer"], described["running"]) == ([], [])
    counts = ("action_count", "overlap_skipped", "missed_catchup_window", "buffer_dropped")
    assert described["info"] == dict.fromkeys(counts, 0)

    ask(command("pause", name, note="for the audit"))
    [listed] = ask({"type": "list_schedules", "labels": {"owner": name}})["items"]
    assert (listed["schedule"], listed["paused"], listed["note"]) == (name, True, "for the audit")
    ask(command("resume", name))
    assert ask(command("describe", name))["paused"] is False

    run_id = ask(command("trigger", name))["run_id"]
    start = guest.starts(name).take(run_id=run_id)
    assert ask(event_of("started", start, claim="mine", worker="w1"), exchange=EVENTS) == {"proceed": True}
    assert ask(event_of("started", start, claim="other"), exchange=EVENTS) == {"proceed": False}
    ask(event_of("completed", start, status="succeeded", result={"größe": [1, 2.5]}), exchange=EVENTS)

    ask(command("delete_schedule", name))
    assert ask({"type": "list_schedules", "labels": {"owner": name}}) == {"items": [], "next_page": None}
    [run] = ask(command("list_runs", name))["items"]
    assert (run["run_id"], run["state"], run["worker"]) == (run_id, "succeeded", "w1")
    assert run["result"] == {"größe": [1, 2.5]}
    assert seconds(run["start_time"]) <= seconds(run["close_time"])


def test_a_reply_comes_in_the_encoding_of_its_request(guest, name, encoding):
    reply = guest.request(command("describe", name), encoding)
    assert reply.properties.content_type == (CONTENT_TYPES[encoding] or "application/json")
    assert (reply.body["ok"], reply.body["error"]["code"]) == (False, "not_found")
    assert name in reply.body["error"]["message"]


def test_a_bad_item_fails_alone(guest, name, encoding):
    items = [
        command("put_schedule", f"{name}-a", definition={}),
        command("put_schedule", f"{name}-b", definition={"cron": "61 * * * *"}),
        "pause",
        command("pause", f"{name}-b"),
        command("put_schedule", f"{name}-a", definition={"task": "other"}, conflict_token=99),
        command("put_schedule", f"{name}-c", definition={}),
    ]
    reply = guest.request(items, encoding)
    assert outcomes(reply) == ["ok", "invalid", "invalid", "not_found", "conflict", "ok"]
    described = guest.request([command("describe", f"{name}-{letter}") for letter in "abc"])
    assert outcomes(described) == ["ok", "not_found", "ok"]


def test_a_list_is_applied_in_order(guest, name, encoding):
    look = command("describe", name)
    items = [look, command("put_schedule", name, definition={}), look, command("pause", name), look]
    items += [command("resume", name), look, command("delete_schedule", name), look]
    reply = guest.request(items, encoding)
    assert outcomes(reply) == ["not_found", *["ok"] * 7, "not_found"]
    assert [reply.body[position]["result"]["paused"] for position in (2, 4, 6)] == [False, True, False]


def test_a_command_without_reply_to_is_applied(guest, name, encoding):
    guest.send([command("put_schedule", name, definition={}), command("pause", name)], encoding)
    guest.until(lambda: guest.request(command("describe", name)).body.get("result", {}).get("paused"))


def test_a_person_in_the_management_ui_finds_the_reply_in_dueline_replies(guest, name, encoding):
    put = command("put_schedule", name, definition={})
    guest.send(put, encoding, reply_to="dueline.replies", correlation_id=name)
    reply = guest.listen("dueline.replies").take_message(lambda m: m.properties.correlation_id == name)
    assert reply.body == {"ok": True, "result": {"conflict_token": guest.describe(name)["conflict_token"]}}


def test_a_repeated_request_id_is_answered_again_and_applied_once(guest, name, encoding):
    guest.put(name, overlap="allow_all")
    trigger = command("trigger", name, request_id="once")
    assert guest.ask(trigger, encoding) == guest.ask(trigger, encoding)
    assert len(guest.ledger(name)) == 1


def test_runs_are_paged_newest_first(guest, name, encoding):
    guest.put(name, overlap="buffer_all")
    run_ids = [result["run_id"] for result in guest.ask([command("trigger", name)] * 3)]
    first = guest.ask(command("list_runs", name, limit=2), encoding)
    second = guest.ask(command("list_runs", name, limit=2, page=first["next_page"]), encoding)
    assert [run["run_id"] for run in first["items"] + second["items"]] == run_ids[::-1]
    assert second["next_page"] is None
