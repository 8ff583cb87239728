"""One run whose steps go to every kind of worker, on a real broker and PostgreSQL."""

import json
import sys
import tomllib

from tests.sdk.helpers import DUELINE, running
from tests.support import first_release
from tests.support.node import NodeProcess
from tests.support.plain_client import PlainClient
from tests.system.celery_workers.test_real_worker import celery_worker
from tests.system.end_to_end.helpers import runs_in

FILE = """
[schedules.nightly.steps]
released = { queue = "released" }
foreign = { queue = "foreign", encoding = "json" }
python = { after = ["released", "foreign"], queue = "python" }
celery = { after = "python", protocol = "celery", queue = "rpc", task = "shop.step", timeout = "1m" }
command = { after = "celery", queue = "commands" }

[schedules.impatient]
cron = "0 0 * * *"
end = "2020-02-01T00:00:00Z"
after = "absent"
upstream_timeout = 1
on_upstream_timeout = "run"

[schedules.impatient.steps]
released = { queue = "released" }
celery = { protocol = "celery", queue = "rpc", task = "shop.missing", timeout = "1m" }
command = { queue = "commands", task = "missing" }

[tasks.missing]
command = "printenv DUELINE_RUN_MISSING_UPSTREAM"

[tasks.command]
command = 'echo "$DUELINE_RUN_STEP of $DUELINE_RUN_PARENT_RUN_ID got $DUELINE_RUN_RESULTS"'
"""
RELEASED = """
import sys
from dueline.sdk import Worker

worker = Worker(sys.argv[1], queues=["released"])

@worker.task
def released(ctx):
    return 3

worker.run()
"""
PYTHON = """
import sys
from dueline.sdk import Worker

worker = Worker(sys.argv[1], queues=["python"])

@worker.task
def python(ctx):
    with ctx.step("adding"):
        return [ctx.step_name, ctx.parent_run_id, sum(ctx.results.values())]

worker.run()
"""


def test_results_pass_from_a_released_and_a_foreign_worker_to_python_celery_and_a_command(
    broker_url, postgres_url, tmp_path
):
    file = tmp_path / "nightly.toml"
    file.write_text(FILE)
    with (
        celery_worker(broker_url, "rpc"),
        running(sys.executable, "-c", RELEASED, broker_url, **first_release.environment()),
        running(sys.executable, "-c", PYTHON, broker_url),
        running(*DUELINE, "worker", file, DUELINE_BROKER=broker_url),
        NodeProcess(broker_url, tmp_path, "--shards", "1", store=postgres_url) as node,
        PlainClient(broker_url) as client,
    ):
        client.put("nightly", **tomllib.loads(FILE)["schedules"]["nightly"])
        run_id = client.command("trigger", "nightly")["run_id"]
        client.complete(client.starts("foreign").take(step="foreign"), result=4)

        [run] = runs_in(client, "nightly", "succeeded")
        said = f'command of {run_id} got {{"celery":"celery had {["python", run_id, 7]}"}}\n'
        assert run["result"] == {"command": {"exit_code": 0, "output": said}}
        assert list(run["steps"]) == ["released", "foreign", "python", "celery", "command", "adding"]

        def log():
            return client.command("read_log", "nightly", step="command")["parts"]

        assert client.until(log)[0]["text"] == said

        client.put("impatient", **tomllib.loads(FILE)["schedules"]["impatient"])
        client.command("backfill", "impatient", **dict.fromkeys(("from", "to"), "2020-01-02T00:00:00Z"))
        result = runs_in(client, "impatient", "succeeded")[0]["result"]
        assert (result["released"], result["celery"]) == (3, ["absent"])
        assert json.loads(result["command"]["output"])[0]["schedule"] == "absent"
        assert node.faults() == []
