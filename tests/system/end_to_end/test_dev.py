"""`dueline dev`, with a RabbitMQ of its own and without one."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.plain_client import PlainClient
from tests.support.rabbitmq import RabbitMQ
from tests.support.waiting import until
from tests.system.end_to_end.dev_process import DevProcess, living_processes
from tests.system.end_to_end.helpers import due_times

EXAMPLES = Path(__file__).parents[3] / "examples"

# The slow task outlasts the test, and says when it has begun. PATH may be empty, so both tasks use Python.
SLOW = (
    "import os, time; open(os.environ['DUELINE_RUN_SCHEDULE'], 'w').write(str(os.getpid())); time.sleep(600)"
)
QUICK_TOUR = f"""
[pools.greeters]
slots = 1

[schedules.greeting]
every = "1s"
pool = "greeters"
overlap = "buffer_one"

[schedules.slow-report]
every = "1s"
task = "slow"

[schedules.mirror]
every = "1s"
overlap = "buffer_one"
task = "slow"

[tasks.greeting]
command = {json.dumps([sys.executable, "-c", "print('hello')"])}

[tasks.slow]
command = {json.dumps([sys.executable, "-c", SLOW])}
"""


@pytest.fixture
def tour(tmp_path):
    (tmp_path / "quick.toml").write_text(QUICK_TOUR)
    return "quick.toml"


def watch_the_tour(dev, directory):
    dev.says(r"greeting +succeeded +due .* hello$")
    dev.says(r"slow-report +skipped +due .* has not finished$")
    dev.says(r"mirror +deferred +due .* waits for the run due")
    until(lambda: (directory / "slow-report").exists() and (directory / "mirror").exists())


def close_times(runs):
    return {run["run_id"]: run["close_time"] for run in runs}


def interrupt(dev):
    """Returns how many processes `dev` had started."""
    started = dev.descendants()
    assert dev.press_ctrl_c() == 0
    assert started & living_processes().keys() == set()
    assert "Traceback" not in dev.output()
    return len(started)


@pytest.mark.timeout(300)
def test_with_a_private_rabbitmq(tmp_path, tour):
    with DevProcess(tmp_path, tour) as dev:
        broker = RabbitMQ(dev.says(r"^Broker +(\S+)$")[1], dev.says(r"^Management +(\S+) ")[1])
        watch_the_tour(dev, tmp_path)
        assert "dueline.work.default" in {queue["name"] for queue in broker.api("GET", "queues")}
        with PlainClient(broker.url) as client:
            [deferred] = client.describe("mirror")["buffer"]
            before = close_times(client.ledger("greeting", state="succeeded"))
        # The two slow tasks, the watchdog, epmd and Erlang, at the least.
        assert interrupt(dev) >= 5

    with DevProcess(tmp_path, tour) as dev:
        dev.says(r"greeting +succeeded")
        with PlainClient(dev.says(r"^Broker +(\S+)$")[1]) as client:
            greetings = client.ledger("greeting")
            assert close_times(greetings).items() > before.items()
            times = [time for run in greetings for time in due_times(run)]
            assert times == list(range(times[0], times[-1] + 1))
            assert client.ledger("mirror")[0]["error"] == "the worker was stopped"
            client.until(lambda: client.run(deferred)["state"] in ("running", "failed"))
        interrupt(dev)


def test_without_rabbitmq_it_says_how_to_get_one_and_runs_all_the_same(tmp_path, tour):
    with DevProcess(tmp_path, tour, rabbitmq_installed=False) as dev:
        dev.says("RabbitMQ is not installed, so this uses the in-process transport")
        dev.says("apt-get install rabbitmq-server")
        watch_the_tour(dev, tmp_path)
        deferred = dev.says(r"mirror +deferred +(due \S+)")[1]
        assert interrupt(dev) >= 2
        assert not (tmp_path / ".dueline" / "rabbitmq").exists()

    with DevProcess(tmp_path, tour, rabbitmq_installed=False) as dev:
        dev.says(rf"mirror +running +{deferred} +after waiting")
        interrupt(dev)


def test_every_example_file_passes_check():
    files = [path for path in EXAMPLES.rglob("*.toml") if "node_modules" not in path.parts]
    assert EXAMPLES / "tour.toml" in files
    for file in files:
        command = [sys.executable, "-m", "dueline.cli", "check", file]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
