"""What can be checked of compose/ with nothing running."""

import re
import stat
import subprocess
from typing import get_args
from urllib.parse import urlsplit

import pytest

from dueline.messages.diagnoses import FindingCode
from tests.compose.configuration import (
    ALERTS,
    COMPOSE,
    ROOT,
    compose_config,
    copy_of_compose,
    mounts,
    read_yaml,
)
from tests.support.monitoring_tools import program

# Prometheus asks about all schedules, so it always selects some.
CODES = {*get_args(FindingCode), "node_down", "node_not_ready", "actor_restarts", "findings_unavailable"} - {
    "nothing_selected"
}


def secrets_of(folder):
    lines = (folder / ".env").read_text().splitlines()
    return dict(line.split("=") for line in lines if not line.startswith("COMPOSE_"))


def test_nothing_starts_without_its_secrets(tmp_path):
    refused = compose_config(copy_of_compose(tmp_path))
    assert (refused.returncode != 0, "make-env" in refused.stderr) == (True, True)
    uses = re.findall(r"\$\{(.*?)\}", (COMPOSE / "compose.yaml").read_text())
    assert [use for use in uses if not re.match(r"\w+:\?", use)] == ["DUELINE_HEARTBEAT_URL:-"]


def test_secrets_are_random_private_and_never_replaced(folder):
    secrets = secrets_of(folder)
    assert len({value for value in secrets.values() if re.fullmatch("[0-9a-f]{48}", value)}) == 4
    assert stat.S_IMODE((folder / ".env").stat().st_mode) == 0o600
    subprocess.run([folder / "make-env"], check=True)
    assert secrets_of(folder) == secrets


def test_every_port_is_published_on_loopback_only(services):
    ports = [port for service in services.values() for port in service.get("ports", ())]
    hosts = {port.split(":")[0] if isinstance(port, str) else port.get("host_ip") for port in ports}
    assert hosts == {"127.0.0.1"}


def test_the_services_agree_on_hosts_and_passwords(services):
    rabbitmq, postgres = (services[name]["environment"] for name in ("rabbitmq", "postgres"))
    broker = "amqp://{RABBITMQ_DEFAULT_USER}:{RABBITMQ_DEFAULT_PASS}@rabbitmq/{RABBITMQ_DEFAULT_VHOST}"
    store = "postgresql://{POSTGRES_USER}:{POSTGRES_PASSWORD}@postgres/{POSTGRES_USER}"
    for name in ("node-1", "node-2", "apply", "worker"):
        assert services[name]["environment"]["DUELINE_BROKER"] == broker.format(**rabbitmq)
    job, findings_job = read_yaml("prometheus/prometheus.yml")["scrape_configs"]
    assert findings_job["static_configs"] == job["static_configs"]
    targets = dict(target.split(":") for target in job["static_configs"][0]["targets"])
    assert set(targets) == {name for name, service in services.items() if service.get("command") == ["serve"]}
    for name, port in targets.items():
        environment = services[name]["environment"]
        assert environment["DUELINE_HTTP"] == f"0.0.0.0:{port}"
        assert environment["DUELINE_STORE"] == store.format(**postgres)
    assert urlsplit(read_yaml("grafana/datasources.yml")["datasources"][0]["url"]).hostname in services


def test_what_is_mounted_exists(folder, services):
    mounted = {}
    for service in services.values():
        mounted |= mounts(folder, service)
    assert [source for source in mounted.values() if not source.exists()] == []
    assert read_yaml("grafana/dashboards.yml")["providers"][0]["options"]["path"] + "/dueline.json" in mounted


@pytest.mark.parametrize("arguments", ["check config prometheus.yml", "test rules alerts.test.yml"])
def test_promtool(arguments):
    command = [program("promtool"), *arguments.split()]
    done = subprocess.run(command, cwd=COMPOSE / "prometheus", capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_every_condition_has_an_alert_that_promtool_sees_fire():
    assert sorted(alert["labels"]["code"] for alert in ALERTS) == sorted(CODES)
    cases = read_yaml("prometheus/alerts.test.yml")["tests"]
    checks = [check for case in cases for check in case["promql_expr_test"]]
    fired = {sample["labels"] for check in checks for sample in check["exp_samples"]}
    assert fired == {f'{{code="{code}"}}' for code in CODES}


def test_every_alert_links_to_its_entry_in_the_runbook():
    headings = re.findall(r"^#+ (.+)$", (ROOT / "docs/runbook.md").read_text(), re.MULTILINE)
    anchors = {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}
    for alert in ALERTS:
        code = alert["labels"]["code"]
        assert alert["annotations"]["runbook_url"] == f"docs/runbook.md#{code}"
        assert code in anchors
