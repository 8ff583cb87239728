"""What `ping` and `step` report."""

import json
import time
from pathlib import Path

import pytest

from dueline.messages.replies import success
from tests.cli.helpers import IN_A_SHELL, dead_broker, finish, run, started
from tests.sdk.cuttable_proxy import CuttableProxy
from tests.sdk.helpers import run_in_state, stored_log
from tests.sdk.scripted_node import ScriptedNode
from tests.support.waiting import until

RUN_ID = "default/backup@2030-01-01T00:00:00Z"


@pytest.fixture(autouse=True)
def _patience(_own_folder_and_settings, monkeypatch):
    monkeypatch.setenv("DUELINE_WAIT", "25s")


@pytest.fixture
def run_id(client):
    """Of the watch schedule `backup`, which has just come due."""
    client.put_schedule("backup", {"protocol": "watch", "at": int(time.time()) - 1})
    return until(lambda: client.list_runs(state="queued").items)[0].run_id


def test_ping_records_a_job_and_its_steps(client, run_id):
    script = f"{IN_A_SHELL} step dump -- cat; {IN_A_SHELL} step upload -- sh -c 'exit 3'"
    with started("ping", "backup", "--", "sh", "-c", script) as process:
        run_in_state(client, run_id, "running")
        assert finish(process, "rows") == (3, "rows", "")
    record = run_in_state(client, run_id, "failed")
    assert (record.error, record.result) == ("exited with status 3", {"exit_code": 3, "output": "rows"})
    dump, upload = record.steps["dump"], record.steps["upload"]
    assert record.start_time < dump.start_time < dump.success_time < upload.failure_time < record.close_time
    assert (dump.failure_time, upload.success_time) == (None, None)
    assert stored_log(client, run_id) == "rows"


def test_a_job_that_a_deploy_stops_has_failed(client, run_id):
    with started("ping", "backup", "--", "sleep", "600") as process:
        run_in_state(client, run_id, "running")
        process.terminate()
        assert finish(process)[0] == 143
    assert run_in_state(client, run_id, "failed", "cancelled").state == "failed"


def test_ping_without_a_command_reports_a_success(client, run_id):
    status, output, errors = run("ping", "backup", "--json")
    assert (status, errors) == (0, "")
    assert json.loads(output) == {"exit_code": 0, "reported": True, "run_id": run_id, "warning": None}
    run_in_state(client, run_id, "succeeded")


def test_a_command_that_cannot_start_fails_the_run(client, run_id):
    assert run("ping", "backup", "--", "./gone") == (127, "", 'dueline: "./gone": command not found\n')
    assert run_in_state(client, run_id, "failed").error == '"./gone": command not found'


@pytest.mark.parametrize(("command", "status"), [(["--", "true"], 0), ([], 2)])
def test_an_unknown_schedule_is_named(client, command, status):
    result = run("ping", "bakcup", *command)
    assert result[0] == status
    assert 'has no schedule "bakcup"' in result[2]


def test_a_step_in_a_workers_command_finds_its_run_and_its_broker(
    client, shared_node, namespace, monkeypatch
):
    monkeypatch.delenv("DUELINE_BROKER")
    command = json.dumps(f"{IN_A_SHELL} step load -- echo loaded")
    Path("jobs.toml").write_text(f'[tasks.etl]\nqueue = "{namespace}"\ncommand = {command}')
    client.put_schedule("etl", {"queue": namespace})
    with started("worker", "jobs.toml", "--broker", shared_node.url):
        record = run_in_state(client, client.trigger("etl"), "succeeded", "failed")
    assert record.result == {"exit_code": 0, "output": "loaded\n"}
    assert record.steps["load"].start_time < record.steps["load"].success_time


def test_a_step_names_its_try(scripted, monkeypatch):
    monkeypatch.setenv("DUELINE_RUN_ID", RUN_ID)
    monkeypatch.setenv("DUELINE_RUN_TRY_NUMBER", "2")
    assert run("step", "load", "--broker", scripted.url, "--", "true") == (0, "", "")
    sent = [
        (event["run_id"], event["try_number"], event["status"])
        for event in scripted.wait_for("step", count=2)
    ]
    assert sent == [(RUN_ID, 2, "started"), (RUN_ID, 2, "succeeded")]


def test_once_the_run_is_known_every_event_names_it_even_after_an_outage(scripted):
    scripted.answer = lambda event: success({"run_id": RUN_ID, "proceed": False})
    script = f"read go; {IN_A_SHELL} step load --broker {scripted.url} -- true"
    with (
        CuttableProxy(scripted.url) as proxy,
        started(
            "ping", "backup", "--broker", proxy.url, "--heartbeat", "0.1", "--", "sh", "-c", script
        ) as job,
    ):
        scripted.wait_for("heartbeat", RUN_ID, count=3)
        proxy.cut()
        print("go", file=job.stdin, flush=True)
        scripted.wait_for("step", RUN_ID, count=2)
        until(lambda: proxy.turned_away)
        proxy.mend()
        assert finish(job) == (0, "", "")
    [began], ended = scripted.seen("started"), scripted.completion(RUN_ID)
    assert (began["namespace"], began["schedule"]) == ("default", "backup")
    assert (ended["status"], ended["start_time"]) == ("succeeded", began["time"])


def test_with_no_node_events_are_queued_and_no_heartbeat_guesses_at_the_run(broker_url):
    job = ("--", "sh", "-c", f"{IN_A_SHELL} step load -- true")
    status, _, errors = run("ping", "backup", "--broker", broker_url, "--heartbeat", "0.1", *job)
    assert status == 0
    assert errors == 'dueline: warning: the run of "backup" is queued, but no Dueline node is running\n'
    with ScriptedNode(broker_url) as node:
        node.wait_for("completed")
        sent = sorted((event["type"], event["schedule"]) for event in node.received)
    assert sent == [(kind, "backup") for kind in ("completed", "started", "step", "step")]


def test_only_if_watched_steps_aside_once_dueline_starts_the_job(client, run_id, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    line = ("ping", "backup", "--only-if-watched", "--", "echo", "ran")
    assert run(*line) == (0, "ran\n", "")
    assert stored_log(client, run_in_state(client, run_id, "succeeded").run_id) == "ran\n"

    client.put_schedule("backup", {"at": "2099-01-01"})
    assert run(*line) == (0, "", "")

    with dead_broker(hangs=False) as url:
        monkeypatch.setenv("DUELINE_BROKER", url)
        monkeypatch.setenv("DUELINE_WAIT", "0.1s")
        status, output, errors = run(*line)
        assert (status, output, "is left to Dueline, as last time" in errors) == (0, "", True)
        status, output, errors = run("ping", "other", *line[2:])
        assert (status, output, "so it is run here" in errors) == (0, "ran\n", True)
