"""The JSON API of a real node."""

import jsonschema
import msgpack
import pytest
from openapi_spec_validator import validate

from tests.support.plain_client import PlainClient
from tests.support.waiting import until
from tests.web.helpers import BEARER, fetch, send

pytestmark = pytest.mark.xdist_group("web")


def test_a_schedule_is_put_triggered_and_completed(node, client, namespace):
    job = {"namespace": namespace, "schedule": "job"}
    put = send(node, {"type": "put_schedule", **job, "definition": {"queue": namespace}})
    assert (put.status, put.json) == (200, {"ok": True, "result": {"conflict_token": 1}})
    trigger = {"type": "trigger", **job, "request_id": "once"}
    run_id = send(node, trigger).json["result"]["run_id"]
    assert send(node, trigger).json["result"]["run_id"] == run_id
    until(lambda: client.list_runs(state="queued").items)
    completed = {"type": "completed", "run_id": run_id, "status": "succeeded", "result": {"rows": 3}}
    assert send(node, completed, inbox="events").status == 200
    assert [(run.state, run.result) for run in client.iter_runs()] == [("succeeded", {"rows": 3})]


def test_replies_are_those_of_amqp_and_fit_the_description(node, client, namespace):
    client.put_schedule("job", {"at": "2099-01-01"})
    job = {"namespace": namespace, "schedule": "job"}
    messages = {
        200: {"type": "describe", **job},
        400: {"type": "put_schedule", **job, "definition": {"overlap": "bufer_one"}},
        404: {"type": "pause", **job, "schedule": "absent"},
        409: {"type": "put_schedule", **job, "definition": {}, "conflict_token": 7},
        413: {"type": "trigger", **job, "input": "x" * 300_000},
    }
    description = fetch(node, "/api/openapi.json").json
    validate(description)
    operation = description["paths"]["/api/commands"]["post"]

    def check(value, part):
        schema = part["content"]["application/json"]["schema"] | {"components": description["components"]}
        jsonschema.Draft202012Validator(schema).validate(value)

    with PlainClient(node.url) as plain:
        for status, message in messages.items():
            answer = send(node, message)
            assert answer.status == status
            assert answer.json.get("error") == plain.request(message).body.get("error")
            check(message, operation["requestBody"])
            check(answer.json, operation["responses"][str(status)])
    check(send(node, messages[404], {}).json, operation["responses"]["401"])
    with pytest.raises(jsonschema.ValidationError):
        check({"type": "pause"}, operation["requestBody"])

    together = send(node, list(messages.values()))
    assert (together.status, [reply["ok"] for reply in together.json]) == (200, [True] + [False] * 4)


def test_msgpack_is_answered_in_msgpack(node):
    headers = {"content-type": "application/msgpack"}
    answer = fetch(node, "/api/commands", msgpack.packb({"type": "shards"}), headers)
    assert answer.headers["content-type"] == "application/msgpack"
    assert [item["shard"] for item in msgpack.unpackb(answer.body)["result"]["items"]] == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("body", "headers", "status", "cause"),
    [
        (b"{", {}, 400, "not valid JSON"),
        (b"\xff\xfe\xfd", {}, 400, "not valid JSON"),
        (b'{"type": "puase"}', {}, 400, 'did you mean "pause"'),
        (b"{}", {"content-type": "text/html"}, 400, "content type"),
        pytest.param(b"[" * 100_000, {}, 413, "nested deeper", id="deep"),
        pytest.param(b"[" + b"0," * 5_000 + b"0]", {}, 413, "5,000", id="long"),
        (b"", {"content-length": "4194305"}, 413, "4,194,304 bytes"),
        pytest.param([b" " * 2**20] * 4 + [b" "], {}, 413, "4,194,304 bytes", id="chunked"),
    ],
)
def test_a_bad_body_is_refused_with_its_cause(node, body, headers, status, cause):
    answer = fetch(node, "/api/commands", body, BEARER | headers)
    assert answer.status == status
    assert cause in answer.json["error"]["message"]
