"""The example workers, run as their users would, against a real node."""

import json
import sys
from pathlib import Path

import pytest

from tests.sdk.helpers import (
    DUELINE,
    PATIENCE_SECONDS,
    plain_channel,
    run_in_state,
    running,
    stored_log,
    take,
)
from tests.support.waiting import until

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize(
    "command",
    [(sys.executable, EXAMPLES / "pika_worker.py"), ("node", EXAMPLES / "node" / "worker.js")],
    ids=["pika", "amqplib"],
)
def test_a_worker_without_the_sdk_follows_the_protocol(node, client, command, capfd):
    with running(*command, node.url, "greetings") as process, plain_channel(node.url) as channel:
        until(lambda: "waiting for dueline.work.greetings" in capfd.readouterr().err)
        # Never claimed, this run closes when it is cancelled, and its start is left to be refused.
        client.put_schedule("stale", {"queue": "elsewhere", "encoding": "json", "claims": True})
        stale = client.trigger("stale", input={"name": "nobody", "seconds": 600})
        properties, body = take(channel, "dueline.work.elsewhere")
        client.cancel_run(stale)

        client.put_schedule("greet", {"queue": "greetings", "encoding": "json", "heartbeat_timeout": 2})
        channel.basic_publish("dueline.starts", "greetings", body, properties)
        channel.basic_publish("dueline.starts", "greetings", b"not a start")
        assert take(channel, "dueline.dead")[1] == b"not a start"

        outlasting_silence = client.trigger("greet", input={"name": "Ada", "seconds": 2.5})
        run_in_state(client, outlasting_silence, "running", "succeeded")
        unknown = json.dumps({"type": "suspend", "run_id": outlasting_silence, "try_number": 1})
        channel.basic_publish("dueline.control", "greetings", unknown, properties)
        run = run_in_state(client, outlasting_silence, "succeeded", "cancelled", "lost")
        assert (run.state, run.result) == ("succeeded", {"greeting": "Hello, Ada"})
        assert stored_log(client, outlasting_silence) == "greeting Ada\n"

        assert "name" in run_in_state(client, client.trigger("greet"), "failed").error

        endless = client.trigger("greet", input={"name": "Ada", "seconds": 600})
        run_in_state(client, endless, "running")
        client.cancel_run(endless)
        run_in_state(client, endless, "cancelled")

        deployed_over = client.trigger("greet", input={"name": "Ada", "seconds": 600})
        # The ledger says "running" before the worker has the answer to its claim.
        run_in_state(client, deployed_over, "running")
        until(lambda: client.read_log(run_id=deployed_over).text)
        process.terminate()
        assert run_in_state(client, deployed_over, "failed", "lost").error == "the worker was stopped"
        assert process.wait(PATIENCE_SECONDS) == 0


def test_the_sdk_app_puts_its_schedules_and_runs_their_tasks(node, client):
    with (
        running(sys.executable, "sdk_app.py", cwd=EXAMPLES, DUELINE_BROKER=node.url) as producer,
        running(*DUELINE, "worker", "sdk_app:worker", "--broker", node.url, cwd=EXAMPLES) as worker,
    ):
        assert producer.wait(PATIENCE_SECONDS) == 0

        def results(schedule):
            return [run.result for run in client.iter_runs(schedule=schedule, state="succeeded")]

        assert until(lambda: results("nightly-report"))[0]["regions"] == 2
        until(lambda: results("count")[-2:] == [2, 1])
        worker.terminate()
        assert worker.wait(PATIENCE_SECONDS) == 0
