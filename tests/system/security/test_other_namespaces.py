"""What a viewer of billing learns of the pipeline hr/payroll -> search/index -> billing/report."""

import json
from urllib.parse import urlencode

import pytest

from dueline.broker import topology
from dueline.broker.transport import Outgoing
from dueline.sdk import Client, Worker
from tests.sdk.helpers import serving
from tests.support.node import NodeProcess
from tests.support.waiting import until
from tests.support.world_clock import at
from tests.web.helpers import BEARER, TOKEN, fetch

REPORT = {"namespace": "billing", "schedule": "report"}


def pipeline(seconds):
    def put(namespace, schedule, **more):
        definition = {"every": seconds, **more}
        return {
            "type": "put_schedule",
            "namespace": namespace,
            "schedule": schedule,
            "definition": definition,
        }

    sla = {"expected_end_time": f"+{seconds / 2}s"}
    return [
        put("hr", "payroll"),
        put("search", "index", after=[{"namespace": "hr", "schedule": "payroll"}]),
        put("billing", "report", after=[{"namespace": "search", "schedule": "index"}], sla=sla),
    ]


def ask(world, user, **message):
    sent = world.send(topology.COMMANDS, message, encoding="json", user_id=user)
    return json.loads(world.reply_message(sent).body)["result"]


def enforce(world):
    ask(world, "root", type="grant_user", name="root", role="admin")
    ask(world, "root", type="grant_user", name="ada", role="viewer", namespaces=["billing"])
    ask(world, "root", type="enforce_roles", enforced=True)


@pytest.mark.parametrize("is_mended", [False, True])
def test_an_answer_names_the_upstream_and_nothing_beyond_it(world, is_mended):
    world.request(pipeline(100))
    world.advance_to(100)
    first = world.last_start()
    world.claim(first)
    if not is_mended:
        world.complete(first, "failed")
    world.advance_to(170)
    for _ in range(3 * is_mended):
        world.complete(world.last_start())
        world.advance(1)
    enforce(world)

    for kind in ("why", "list_violations") if is_mended else ("why", "list_violations", "doctor"):
        whole, own = (str(ask(world, user, type=kind, **REPORT)) for user in ("root", "ada"))
        assert ("payroll" in whole, "payroll" in own) == (True, False), kind
        assert "search/index" in own or kind == "list_violations"


def test_doctor_names_no_schedule_of_a_cycle_through_another_namespace(world):
    # Two puts that are on their way at once do not see each other.
    puts = pipeline(100)
    puts[0]["definition"]["after"] = [REPORT]
    for put in puts:
        world.broker.publish(Outgoing(topology.COMMANDS, "", json.dumps(put).encode(), "application/json"))
    world.settle()
    enforce(world)
    whole, own = (str(ask(world, user, type="doctor", all_codes=True, **REPORT)) for user in ("root", "ada"))
    assert ("payroll" in whole, "payroll" in own) == (True, False)
    assert "is in a cycle through another namespace" in own


@pytest.mark.parametrize("query", [{"type": "why", "time": at(100)}, {"type": "list_runs"}])
def test_a_run_that_timed_out_on_its_upstream_names_no_root_beyond_it(world, query):
    world.request(pipeline(100))
    world.advance_to(210)
    enforce(world)
    whole, own = (str(ask(world, user, **query, **REPORT)) for user in ("root", "ada"))
    assert "upstream_timeout" in own
    assert ("payroll" in whole, "payroll" in own) == (True, False)


def test_no_page_names_what_lies_beyond_the_upstream(broker_url, tmp_path):
    worker = Worker(broker_url)
    worker.task("payroll")(lambda ctx: 1 / 0)
    with (
        NodeProcess(broker_url, tmp_path, "--shards", "1", "--token", TOKEN) as node,
        Client(broker_url, namespace="billing") as client,
        serving(worker),
    ):
        client.send_changes(pipeline(1))
        viewer = {"authorization": f"Bearer {client.create_token('ada', 'viewer', namespaces=['billing'])}"}
        blamed = until(
            lambda: [each for each in client.iter_violations() if "payroll" in str(each.blocked_by)]
        )
        due = {"time": blamed[0].nominal_time.isoformat()}
        for path, fields in (
            ("/why", REPORT | due),
            ("/schedule", REPORT),
            ("/violations.csv", {"namespace": "billing"}),
            ("/deadlines", {"namespace": "billing"}),
        ):
            whole, own = (fetch(node, f"{path}?{urlencode(fields)}", headers=who) for who in (BEARER, viewer))
            assert (own.status, "payroll" in whole.text, "payroll" in own.text) == (200, True, False), path
