"""The services of compose.yaml as plain processes, with a real Prometheus that scrapes both nodes."""

import contextlib
import os
import re
import subprocess
import sys
from typing import NamedTuple

import pytest

from tests.cli.helpers import finish, started
from tests.compose.conditions import NAMESPACES, cause_trouble
from tests.compose.configuration import ALERTS, DASHBOARD, ROOT, mounts
from tests.compose.prometheus import Prometheus, scraping
from tests.support.node import NodeProcess
from tests.support.plain_client import PlainClient
from tests.support.waiting import until

pytestmark = pytest.mark.xdist_group("compose")

EXPRESSIONS = {alert["labels"]["code"]: alert["expr"] for alert in ALERTS}


class Stack(NamedTuple):
    prometheus: Prometheus
    nodes: list[NodeProcess]
    client: PlainClient


@pytest.fixture(scope="module")
def stack(rabbitmq, postgres, folder, services, tmp_path_factory):
    directory = tmp_path_factory.mktemp("stack")
    with contextlib.ExitStack() as held:
        url = held.enter_context(rabbitmq.virtual_host())
        store = postgres.url(postgres.create_database())
        nodes = [NodeProcess(url, directory, store=store, name=name) for name in ("node-1", "node-2")]
        with pytest.MonkeyPatch.context() as patch:
            # The flags that NodeProcess gives, for the broker, the store and the address, come before these.
            for name, value in services["node-1"]["environment"].items():
                patch.setenv(name, value)
            for node in nodes:
                held.push(node.start(wait=False))

        def service(name):
            files = mounts(folder, services[name])
            command = [str(files.get(word, word)) for word in services[name]["command"]]
            environment = os.environ | services[name]["environment"] | {"DUELINE_BROKER": url}
            log = held.enter_context((directory / f"{name}.log").open("w"))
            return held.enter_context(started(*command, env=environment, stdout=log, stderr=log))

        for node in nodes:
            node.await_ready()
        applying, _ = service("apply"), service("worker")
        targets = [node.http.removeprefix("http://") for node in nodes]
        client = held.enter_context(PlainClient(url))
        cause_trouble(client)
        # Only now, since a node reuses its findings for a while.
        prometheus = held.enter_context(scraping(targets, directory))
        assert finish(applying)[0] == 0, (directory / "apply.log").read_text()
        yield Stack(prometheus, nodes, client)


def await_data(stack, queries):
    empty = list(queries)
    assert empty

    def all_have_data():
        empty[:] = [query for query in empty if not stack.prometheus.series(query)]
        return not empty

    try:
        stack.client.until(all_have_data, pause_seconds=0.5)
    finally:
        assert empty == []


def test_the_example_schedules_run(stack):
    assert stack.client.until(lambda: stack.client.ledger("pulse", state="succeeded"))


def test_a_nodes_health_check_passes(stack, services):
    before, after = services["node-1"]["healthcheck"]["test"][-1].split("http://127.0.0.1:9470")
    check = [sys.executable, "-c", before + stack.nodes[0].http + after]
    until(lambda: subprocess.run(check).returncode == 0)


def test_real_trouble_fires_its_alert(stack):
    labels = [f'code="{code}", namespace="{code}"' for code in NAMESPACES] + ['code="dead_letters"']
    await_data(stack, [f'ALERTS{{alertstate="firing", {each}}}' for each in labels])


def test_skips_behind_a_start_that_no_worker_takes_alert_on_the_workers_and_not_on_the_job(stack):
    alerts = 'ALERTS{namespace="deadlines_breached"}'
    await_data(stack, ['ALERTS{namespace="deadlines_breached", code="no_consumers"}'])
    assert "job_outlasts_interval" not in [each["code"] for each in stack.prometheus.series(alerts)]


def test_every_selector_of_every_alert_matches_something(stack):
    selector = r"\b(?:dueline[_:][\w:]+|up\b)(?:\{.*?\})?"
    selectors = {found for each in EXPRESSIONS.values() for found in re.findall(selector, each)}
    # Some findings take too long to cause. test_files.py checks the codes.
    await_data(stack, {re.sub(r'code="\w+"', 'code!=""', each) for each in selectors})


def test_the_alerts_of_the_nodes_return_data_once_their_limits_are_lifted(stack):
    slow = [each for each in EXPRESSIONS.values() if "dueline:findings" not in each]
    await_data(stack, [re.sub(r"[<>] \d+", "> -Inf", expression) for expression in slow])


def test_every_query_of_the_dashboard_returns_data(stack):
    _, variable = DASHBOARD["templating"]["list"]
    selector, label = re.fullmatch(r"label_values\((.+), (\w+)\)", variable["query"]).groups()
    await_data(stack, [f'{selector}{{{label}="default"}}'])
    queries = [target["expr"] for panel in DASHBOARD["panels"] for target in panel.get("targets", ())]
    # Without their fallback, which would be data whatever the query.
    queries = [query.removesuffix(" or vector(0)").replace("$__rate_interval", "1m") for query in queries]
    await_data(stack, [query.replace("$namespace", variable["allValue"]) for query in queries])


def test_every_query_of_the_metrics_page_returns_data(stack):
    blocks = re.findall(r"```promql\n(.*?)```", (ROOT / "docs/metrics.md").read_text(), re.DOTALL)
    await_data(stack, [query for block in blocks for query in block.split("\n\n")])


def test_every_rule_evaluates_and_every_summary_is_filled_in(stack):
    def rules():
        found = [rule for group in stack.prometheus.get("rules")["groups"] for rule in group["rules"]]
        return all(rule["health"] != "unknown" for rule in found) and found

    assert [rule for rule in until(rules) if rule["health"] != "ok"] == []
    alerts = until(lambda: stack.prometheus.get("alerts")["alerts"])
    summaries = [alert["annotations"]["summary"] for alert in alerts]
    assert [summary for summary in summaries if re.search(r"<|  |\(\)", summary)] == []
