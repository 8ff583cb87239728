"""The commands of deploy/ as plain processes. The units and the pods have the same ones."""

import contextlib
import json
import os
import time

import httpx

from dueline.sdk import Client
from tests.cli.helpers import finish, started
from tests.deploy.services import DEPLOY, pod_service
from tests.runners.notifier.webhook import Webhook
from tests.sdk.helpers import run_in_state
from tests.support.waiting import until

MORE_TASKS = """
[tasks.slow]
command = "until [ -e release ]; do sleep 0.05; done"

[tasks.call]
url = "${HOOK}"
"""


def test_two_nodes_a_worker_and_notify_answer_their_probes_page_and_drain(broker_url, postgres, tmp_path):
    store = postgres.url(postgres.create_database())
    with contextlib.ExitStack() as held:
        pager, endpoint = held.enter_context(Webhook()), held.enter_context(Webhook())
        jobs = tmp_path / "jobs.toml"
        jobs.write_text((DEPLOY / "kubernetes/jobs.toml").read_text() + MORE_TASKS)
        secrets = {
            "node": {"DUELINE_STORE": store, "DUELINE_TOKEN": "0123456789abcdef" * 3},
            "worker": {"HOOK": endpoint.url},
            "notify": {"DUELINE_NOTIFY": pager.url, "XDG_STATE_HOME": str(tmp_path)},
        }

        def start(role, name):
            service, log = pod_service(role), tmp_path / f"{name}.log"
            ports = {variable: "127.0.0.1:0" for variable in service.variables if variable.endswith("_HTTP")}
            variables = (
                os.environ | service.variables | ports | secrets[role] | {"DUELINE_BROKER": broker_url}
            )
            arguments = [word.replace("/etc/dueline", str(tmp_path)) for word in service.arguments]
            output = held.enter_context(log.open("w"))
            return held.enter_context(started(*arguments, env=variables, stdout=output, stderr=output))

        def get(name, path):
            def listening():
                lines = (tmp_path / f"{name}.log").read_text().split("\n")[:-1]
                return next((json.loads(line)["url"] for line in lines if '"listening"' in line), None)

            return httpx.get(until(listening).rstrip("/") + path, trust_env=False, timeout=30)

        roles = {"node-1": "node", "node-2": "node", "worker": "worker", "notify": "notify"}
        processes = {name: start(role, name) for name, role in roles.items()}
        for name in roles:
            assert get(name, "/healthz").status_code == 200
            until(lambda name=name: get(name, "/readyz").status_code == 200)

        client = held.enter_context(Client(broker_url))
        late = {"at": int(time.time()) + 1, "queue": "nobody", "sla": {"expected_start_time": "+0.2s"}}
        client.put_schedules({"hello": {}, "slow": {}, "call": {}, "late": late})
        for name in ("hello", "call"):
            run_in_state(client, client.trigger(name), "succeeded")
        assert endpoint.accepted[0]["schedule"] == "call"
        assert (
            'dueline_worker_tries_total{status="succeeded",task="call"} 1' in get("worker", "/metrics").text
        )

        slow = run_in_state(client, client.trigger("slow"), "running").run_id
        processes["worker"].terminate()
        until(lambda: get("worker", "/readyz").text == "it is stopping\n")
        assert get("worker", "/healthz").status_code == 200
        (tmp_path / "release").touch()
        run_in_state(client, slow, "succeeded")

        assert "did not start" in pager.messages(1)[0]
        until(lambda: "dueline_notify_pages_waiting{" in get("notify", "/metrics").text)
        for name in ("notify", "node-1", "node-2"):
            processes[name].terminate()
        assert [finish(process)[0] for process in processes.values()] == [0, 0, 0, 0]
