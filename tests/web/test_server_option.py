"""The command line and the SDK, through HTTP."""

import json
import stat
from pathlib import Path

import pytest

from dueline.node.dev.address import DevAddress, advertised
from dueline.sdk import BrokerError, Client, NotFound
from tests.cli.helpers import IN_A_SHELL, dead_broker, run
from tests.support.command_line import dueline
from tests.support.waiting import until
from tests.system.end_to_end.dev_process import DevProcess
from tests.web.helpers import TOKEN

pytestmark = pytest.mark.xdist_group("web")


def test_the_sdk_reads_without_a_token_and_changes_with_one(node, namespace, monkeypatch):
    with Client(server=node.http, token=TOKEN, namespace=namespace) as writer:
        writer.put_schedule("job", {"at": "2099-01-01"})
        with pytest.raises(NotFound):
            writer.pause("absent")
    monkeypatch.setenv("DUELINE_SERVER", node.http)
    with Client(namespace=namespace) as reader:
        assert reader.describe("job").next_times[0].year == 2099
        with pytest.raises(BrokerError, match="a change needs a token"):
            reader.pause("job")


def test_a_flag_beats_the_other_ways_variable(node, client, namespace, monkeypatch):
    client.put_schedule("job", {})
    with dead_broker(hangs=False) as dead:
        monkeypatch.setenv("DUELINE_BROKER", dead)
        assert (
            dueline("pause", "job", "-n", namespace, "--server", node.http, "--token", TOKEN).exit_code == 0
        )
        assert client.describe("job").paused
        monkeypatch.setenv("DUELINE_SERVER", f"http://{dead.rpartition('@')[2]}")
        assert dueline("resume", "job", "-n", namespace, "--broker", node.url).exit_code == 0
        assert not client.describe("job").paused
        monkeypatch.delenv("DUELINE_BROKER")
        assert "the connection was refused" in dueline("shards", "--timeout", "1").stderr


def test_a_wrong_token_or_address_is_named_and_not_repeated(node):
    wrong = "not-the-right-token"
    for arguments, status, cause in (
        (("--server", node.http, "--token", wrong), 1, "the token is wrong"),
        (("--server", node.http, "--token", f"{wrong} x"), 2, "token: expected 16"),
        (("--server", node.http.replace("//", f"//me:{wrong}@")), 2, "the token is given separately"),
        (("--server", node.http, "--broker", node.url), 2, "cannot be given together"),
        (("--broker", node.url, "--server", node.http), 2, "cannot be given together"),
        (("--server", "127.0.0.1"), 2, "server: expected a URL"),
        (("--server", f"{node.http}/elsewhere"), 1, "is not a Dueline node's"),
    ):
        done = dueline("shards", *arguments)
        assert (done.exit_code, cause in done.stderr, wrong in done.output) == (status, True, False), cause


def test_devs_token_goes_only_to_devs_address(node, client, namespace):
    client.put_schedule("job", {})
    Path(".dueline").mkdir()
    pause = ("pause", "job", "-n", namespace, "--server", node.http)
    with advertised(DevAddress(None, "http://127.0.0.1:1", TOKEN), Path(".dueline")):
        assert "a change needs a token" in dueline(*pause).stderr
    with advertised(DevAddress(None, node.http, TOKEN), Path(".dueline")):
        assert dueline(*pause).exit_code == 0


def test_ping_hands_its_server_to_step(node, client, namespace):
    client.put_schedule("job", {"every": "1s", "protocol": "watch"})
    first = client.describe("job").next_times[0]
    until(lambda: client.describe("job").next_times[0] > first)
    address = ("--server", node.http, "--token", TOKEN, "-n", namespace, "--wait", "60")
    script = f"{IN_A_SHELL} step load --wait 60 -- true"
    status, output, errors = run("ping", "job", *address, "--json", "--", "sh", "-c", script)
    client.pause("job")
    assert (status, errors) == (0, "")
    assert [run.state for run in client.iter_runs() if run.run_id == json.loads(output)["run_id"]] == [
        "succeeded"
    ]
    assert any("load" in run.steps for run in client.iter_runs())


def test_commands_reach_a_dev_that_has_no_rabbitmq(tmp_path):
    step = json.dumps(f"{IN_A_SHELL} step load --wait 60 -- /bin/echo")
    Path("jobs.toml").write_text(f"[schedules.job]\n[tasks.job]\ncommand = {step}")
    with DevProcess(tmp_path, "jobs.toml", rabbitmq_installed=False) as dev:
        dev.says("^Ready")
        assert dueline("trigger", "job").exit_code == 0
        dev.says("job +succeeded")
        assert '"load"' in dueline("runs", "job", "--json").stdout
        assert dueline("dead", "list").stdout == "There are no dead letters.\n"
        token = Path(".dueline/token")
        assert stat.S_IMODE(token.stat().st_mode) == 0o600
        assert token.read_text().strip() not in dev.output()
