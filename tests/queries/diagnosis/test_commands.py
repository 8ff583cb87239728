"""The two commands, against a real node, real workers and RabbitMQ."""

import json
import shlex
import subprocess
import sys
import threading

import pytest

from dueline.sdk import Client, Worker
from tests.cli.conftest import _own_folder_and_settings  # noqa: F401
from tests.sdk.helpers import plain_channel, run_in_state, serving
from tests.support import first_release
from tests.support.command_line import dueline
from tests.support.node import NodeProcess
from tests.support.plain_client import PlainClient
from tests.support.waiting import until
from tests.web.helpers import fetch

ODD_NAME = "-[red]it's :smile:"


@pytest.fixture(scope="module")
def node(rabbitmq, tmp_path_factory):
    with rabbitmq.virtual_host() as url, NodeProcess(url, tmp_path_factory.mktemp("node")) as process:
        yield process
        assert process.faults() == []


@pytest.fixture
def client(node, monkeypatch, _own_folder_and_settings):  # noqa: F811
    monkeypatch.setenv("DUELINE_BROKER", node.url)
    with Client(node.url) as client:
        yield client


def found(client, name):
    """Less what a loaded machine may really cause."""
    findings = client.doctor(schedule=name).findings
    return [finding.code for finding in findings if finding.fault != "system"]


def test_a_healthy_system_and_then_each_trouble_with_a_queue(node, client):
    worker, release = Worker(node.url, concurrency=1), threading.Event()

    @worker.task
    def job(ctx):
        while ctx.input == "hold" and not release.is_set():
            ctx.sleep(0.02)

    client.put_schedule("job", {})
    with serving(worker), plain_channel(node.url) as channel:
        run_in_state(client, client.trigger("job"), "succeeded")
        healthy = dueline("doctor", "job")
        assert (healthy.exit_code, healthy.stdout.partition(" ")[0]) == (0, "Healthy.")

        run_in_state(client, client.trigger("job", input="hold"), "running")
        for name, queue in (("behind", "default"), (ODD_NAME, "nobody"), ("purged", "emptied")):
            client.put_schedule(name, {"queue": queue, "task": "job"})
            run_in_state(client, client.trigger(name), "queued")
        channel.queue_purge("dueline.work.emptied")
        until(lambda: found(client, "purged"))
        assert found(client, "purged") == ["start_vanished"]
        assert found(client, ODD_NAME) == ["no_consumers"]
        (behind,) = (f for f in client.doctor(schedule="behind").findings if f.fault != "system")
        assert (behind.code, behind.severity) == ("slow_pickup", "info")
        assert "0 consumers; its workers are busy" in behind.evidence[0]
        release.set()

    printed = dueline("doctor")
    assert printed.exit_code == 1
    assert "CRITICAL No consumers (the workers' fault)" in printed.stdout
    assert "and still going on." in printed.stdout
    assert f"    {ODD_NAME}: a start has been queued for" in printed.stdout
    next_command = dueline("doctor", "--", ODD_NAME).stdout.split("Next: ")[1].splitlines()[0]
    assert "1 start waiting and 0 consumers" in dueline(*shlex.split(next_command)[1:]).stdout


def test_the_first_release_s_command_line_reads_findings_that_it_has_no_code_for(node, client):
    client.put_schedule("too-late", {"at": "2020-01-01T00:00:00Z"}, namespace="old")
    assert "missed_runs" in [finding.code for finding in client.doctor(namespace="old").findings]
    old = subprocess.run(
        [sys.executable, "-m", "dueline.cli", "doctor", "-n", "old", "--broker", node.url],
        env=first_release.environment(),
        capture_output=True,
        text=True,
    )
    assert (old.returncode, old.stderr) == (1, "")
    assert "A run was missed" in old.stdout


def test_a_failure_shows_on_the_overview_and_in_the_metrics_until_a_success(node, client):
    def run(status):
        with PlainClient(node.url) as plain:
            run_id = client.trigger("nightly", namespace="shown")
            plain.complete(plain.starts("shown").take(), status)
            until(lambda: client.why(run_id=run_id).state == status)

    def is_listed(ongoing):
        lines = fetch(node, "/metrics/findings").text.splitlines()
        labels = ('code="failing_runs"', 'namespace="shown"', f'ongoing="{ongoing}"')
        return any(all(label in line for label in labels) for line in lines)

    client.put_schedule("nightly", {"queue": "shown"}, namespace="shown")
    run("failed")
    until(lambda: is_listed("true"))
    page = until(
        lambda: "none has succeeded since" in (text := fetch(node, "/").text) and "nightly" in text and text
    )
    assert ("All is well" in page, 'id="broken"' in page, "Since <time" in page) == (False, True, True)
    run("succeeded")
    until(lambda: is_listed("false"))
    assert "OVER Failing runs" in dueline("doctor", "-n", "shown").stdout


def test_dead_letters(node, client):
    with plain_channel(node.url) as channel:
        channel.basic_publish("dueline.events", "", b"not json")
        until(lambda: client.doctor(namespace="empty").findings)
        printed = dueline("doctor", "-n", "empty", "--json")
        channel.queue_purge("dueline.dead")
    assert printed.exit_code == 1
    assert [finding["code"] for finding in json.loads(printed.stdout)["findings"]] == ["dead_letters"]
    until(lambda: dueline("doctor", "-n", "empty").exit_code == 0)


def test_the_command_in_an_alarm_works_as_printed(node, client):
    definition = {
        "every": 2,
        "queue": "asleep",
        "remaining_actions": 1,
        "sla": {"expected_start_time": "+1s"},
    }
    with PlainClient(node.url) as plain:
        alarms = plain.notices("sla.alarm.#")
        client.put_schedule(ODD_NAME, definition, namespace="night")
        alarm = alarms.take(type="SLA_ALARM")
    printed = dueline(*shlex.split(alarm["next_command"])[1:])
    assert printed.exit_code == 0
    assert printed.stdout.startswith(f"night/{ODD_NAME} was due")
    assert all(words in printed.stdout for words in ("missed its deadline to start", "generate", "breached"))

    as_json = json.loads(dueline("why", alarm["run_id"], "--json").stdout)
    assert (as_json["run_id"], as_json["nominal_time"]) == (alarm["run_id"], alarm["nominal_time"])
    assert "missed its deadline" in as_json["explanation"]


def test_a_time_needs_no_quotes_and_bad_input_exits_2(client):
    client.put_schedule("yearly", {"cron": "0 9 1 1 *", "timezone": "Asia/Tokyo"})
    assert "2099-01-01 09:00:00 JST" in dueline("why", "yearly", "1", "Jan", "2099", "9am").stdout
    for arguments, words in (
        (("why", "yearly", "teatime"), "time: expected"),
        (("why", "nameless"), "nameless"),
        (("doctor", "nameless"), "nameless"),
        (("doctor", "--since", "teatime"), "--since"),
    ):
        printed = dueline(*arguments)
        assert (printed.exit_code, words in printed.stderr) == (2, True)
