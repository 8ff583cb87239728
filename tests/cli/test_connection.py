import stat
import sys
from pathlib import Path

import pytest
import typer

from dueline.cli.failures import reported_failures
from dueline.node.dev.address import DevAddress, advertised, running_dev
from dueline.sdk import Conflict, Invalid, NotFound, TooLarge, Unavailable
from tests.cli.helpers import dead_broker
from tests.support.command_line import dueline
from tests.system.end_to_end.dev_process import DevProcess

HTTP = "http://127.0.0.1:9470"


@pytest.fixture
def state():
    Path(".dueline").mkdir()
    return Path(".dueline")


def test_with_nowhere_to_go_a_command_says_what_to_set():
    result = dueline("sla", "report")
    assert result.exit_code == 2
    assert "DUELINE_BROKER" in result.stderr


def test_a_command_finds_the_dev_of_its_folder_unless_it_is_given_a_broker(state, shared_node, namespace):
    with advertised(DevAddress(shared_node.url, HTTP), state), dead_broker(hangs=False) as dead:
        assert dueline("sla", "violations", "-n", namespace, "--json").stdout == "[]\n"
        result = dueline("sla", "violations", "--broker", dead, "--timeout", "0.3")
    assert result.exit_code == 1
    assert "no answer in 0.3 s" in result.stderr
    assert "s3cret" not in result.stderr


def test_an_address_that_a_killed_dev_left_is_not_used(state):
    with advertised(DevAddress("amqp://left-behind", HTTP), state):
        assert running_dev().broker == "amqp://left-behind"
        left = (state / "address.json").read_text()
    (state / "address.json").write_text(left)
    assert running_dev() is None


def test_dev_keeps_its_address_private_shows_alarms_and_cleans_up(tmp_path):
    Path("late.toml").write_text(
        '[schedules.late]\nevery = "1s"\nsla = { expected_end_time = "+0.2s" }\n'
        f'[tasks.late]\ncommand = ["{sys.executable}", "-c", "import time; time.sleep(600)"]'
    )
    address = Path(".dueline/address.json")
    with DevProcess(tmp_path, "late.toml", rabbitmq_installed=False) as dev:
        dev.says(r"late +ALARM +late did not finish by .*\n.* Next: dueline why late 20")
        assert stat.S_IMODE(address.stat().st_mode) == 0o600
        assert running_dev()[:2] == (None, dev.says(r"^Metrics +(\S+)/metrics")[1])
        assert "late" in dueline("sla", "violations").stdout
        assert dev.press_ctrl_c() == 0
    assert not address.exists()


@pytest.mark.parametrize(
    ("kind", "status"), [(Invalid, 2), (NotFound, 2), (TooLarge, 2), (Conflict, 1), (Unavailable, 1)]
)
def test_the_sdks_errors_have_exit_statuses(kind, status, capsys):
    with pytest.raises(typer.Exit) as stopped, reported_failures():
        raise kind("no\x1b[2J")
    assert (stopped.value.exit_code, capsys.readouterr().err) == (status, "no\\x1b[2J\n")
