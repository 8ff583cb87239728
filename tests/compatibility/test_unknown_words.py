"""The SDK and all that is built on it, when a node answers with the words of a later release."""

import contextlib
import json
import threading
from datetime import UTC, datetime
from types import SimpleNamespace

import msgspec
import pytest
from msgspec import inspect
from prometheus_client import CollectorRegistry

from dueline.broker.amqp.session import AmqpTransport
from dueline.messages.replies import failure, success
from dueline.queries.dashboard import Reader
from dueline.rules.paging.reading import read_notice
from dueline.rules.paging.wording import page_for
from dueline.sdk import (
    AsyncClient,
    Client,
    ComplianceReport,
    Description,
    Diagnosis,
    DuelineError,
    Explanation,
    Page,
    RunRecord,
    Violation,
    Worker,
)
from dueline.sdk.client.relay import Relay
from dueline.sdk.client.replies import read_result
from dueline.sdk.loops import LoopThread
from dueline.web.access import Access
from dueline.web.app import web_app
from dueline.web.server import listen, serving, url_of
from dueline.web.site import Site
from tests.sdk import helpers
from tests.sdk.scripted_node import ScriptedNode, proceed
from tests.support.command_line import dueline
from tests.web.helpers import fetch

SHAPES = {
    "describe": Description,
    "list_runs": Page[RunRecord],
    "list_violations": Page[Violation],
    "sla_report": ComplianceReport,
    "why": Explanation,
    "doctor": Diagnosis,
}
MSGPACK = {"content-type": "application/msgpack"}
PLAIN_VALUES = {
    inspect.AnyType: "any",
    inspect.StrType: "UTC",
    inspect.BoolType: True,
    inspect.IntType: 1,
    inspect.FloatType: 1.0,
    inspect.DateTimeType: datetime(2030, 1, 1, tzinfo=UTC),
}


def later_value(kind, name=""):
    """Every word of a fixed list is "new_" and its field's name, and every record has one more field."""
    match kind:
        case inspect.StructType():
            fields = {f.name: later_value(f.type, f.name) for f in kind.fields if f.name != "next_page"}
            return fields | {"added_later": [1]}
        case inspect.LiteralType():
            return f"new_{name}"
        case inspect.UnionType():
            return later_value(kind.types[0], name)
        case inspect.ListType():
            return [later_value(kind.item_type, name)]
        case inspect.DictType():
            is_free_form = isinstance(kind.value_type, inspect.AnyType)
            return {} if is_free_form else {later_value(kind.key_type, name): later_value(kind.value_type)}
    return PLAIN_VALUES[type(kind)]


def later_result(command_type):
    return later_value(inspect.type_info(SHAPES[command_type]))


def later_answer(item):
    if item["type"] in SHAPES:
        return success(later_result(item["type"]))
    return failure("new_code", "not today") if item["type"] in ("pause", "shards") else proceed()


@pytest.fixture(scope="module")
def later_node(rabbitmq):
    with rabbitmq.virtual_host() as url, ScriptedNode(url) as scripted:
        scripted.answer = later_answer
        yield scripted


def test_the_sdk_keeps_unknown_words_as_text(later_node):
    with Client(later_node.url) as client:
        (run,) = client.iter_runs()
        assert (run.state, run.reason, run.cause) == ("new_state", "new_reason", "new_cause")
        assert (run.earlier_tries[0].state, run.nominal_time.year) == ("new_state", 2030)
        assert client.describe("job").backfills[0].overlap == "new_overlap"
        assert client.list_violations().items[0].cause == "new_cause"
        assert client.sla_report().groups[0].deadlines[0].causes == {"new_causes": 1}
        assert client.why("job").outcome == "new_outcome"
        assert client.doctor().findings[0].code == "new_code"
        with pytest.raises(DuelineError, match="not today"):
            client.pause("job")


@pytest.mark.parametrize("fault", [{"state": 7}, {"reason": []}, {"attempt": "one"}, {"run_id": None}])
def test_a_result_that_is_malformed_is_still_refused(fault):
    run = later_result("list_runs")["items"][0]
    with pytest.raises(msgspec.ValidationError):
        read_result({"items": [run | fault]}, Page[RunRecord])


def test_a_result_that_lacks_a_field_is_still_refused():
    with pytest.raises(msgspec.ValidationError):
        read_result({"items": [{"state": "new_state"}]}, Page[RunRecord])


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("runs", ["new state: new reason", "cause: new cause"]),
        ("describe job", ["new state: new reason"]),
        ("why job", ["new phase", "new_violation_type", "new_status"]),
        ("doctor", ["NEW_SEVERITY New code (new_fault)"]),
        ("sla report", ["new_violation_type", "new causes (1)"]),
        ("sla violations", ["new_violation_type", "new cause"]),
    ],
)
def test_the_command_line_shows_unknown_words(later_node, command, words):
    shown, as_json = (
        dueline(*command.split(), "--broker", later_node.url, *flag) for flag in ([], ["--json"])
    )
    assert (shown.exit_code, as_json.exit_code) == (0, 0)
    assert [word for word in words if word not in shown.stdout] == []
    assert "new_" in str(json.loads(as_json.stdout))


@contextlib.contextmanager
def dashboard(broker_url, store):
    """The pages of a node whose questions through the broker are answered by another."""
    transport, stack = AmqpTransport(broker_url), contextlib.AsyncExitStack()

    async def begin():
        site = Site(Reader(store), Access(None, "127.0.0.1"), lambda: None)
        relay, client = Relay(transport), AsyncClient(transport)
        for close in (site.aclose, relay.aclose, client.close):
            stack.push_async_callback(close)
        await stack.enter_async_context(serving(web_app(CollectorRegistry(), site, relay, client), listener))

    with listen("127.0.0.1:0") as listener, contextlib.closing(LoopThread("dashboard")) as thread:
        thread.submit(begin()).result()
        try:
            yield SimpleNamespace(http=url_of(listener))
        finally:
            thread.submit(stack.aclose()).result()


def test_the_dashboard_and_the_api_pass_on_unknown_words(later_node, world, monkeypatch):
    monkeypatch.setattr("dueline.web.run_page._BROKER_PATIENCE_SECONDS", 60)
    world.put()
    queued = world.trigger()
    with dashboard(later_node.url, world.store) as node:
        overview, why = fetch(node, "/").text, fetch(node, f"/why?run_id={queued.replace('+', '%2B')}").text
        refused = fetch(node, "/api/commands", msgspec.msgpack.encode({"type": "shards"}), MSGPACK)
    assert "New severity" in overview and "Fault: new_fault" in overview
    assert [w for w in ("New state", "New cause", "New phase", "new_violation_type") if w not in why] == []
    assert (refused.status, msgspec.msgpack.decode(refused.body)["error"]["code"]) == (500, "new_code")


def test_notify_passes_on_an_alarm_of_an_unknown_cause_and_kind_of_deadline():
    notice = later_result("list_violations")["items"][0] | {"type": "SLA_ALARM", "message": "It is late."}
    notice |= {"namespace": "default", "schedule": "job", "step": None}
    alarm = page_for(read_notice(notice), "open")
    assert (alarm.title, alarm.body) == (
        "Deadline missed: job did not meet a deadline in time",
        "It is late.",
    )
    assert alarm.notice["cause"] == "new_cause"


def test_a_worker_goes_on_through_an_unknown_request_and_unknown_fields(later_node):
    worker, release = Worker(later_node.url), threading.Event()
    worker.task("job")(lambda ctx: release.wait(helpers.PATIENCE_SECONDS) and {"stop": ctx.stop_request})
    worker.task("witness")(lambda ctx: ctx.sleep(helpers.PATIENCE_SECONDS))
    with helpers.serving(worker):
        run_id, witness = later_node.start(added_later=[1]), later_node.start("witness")
        later_node.wait_for("started", witness)
        later_node.control("suspend", run_id)
        # Requests are read in order, so the one before this has been read when this takes effect.
        later_node.control("cancel", witness)
        later_node.completion(witness)
        release.set()
        done = later_node.completion(run_id)
    assert (done["status"], done["result"]) == ("succeeded", {"stop": None})
