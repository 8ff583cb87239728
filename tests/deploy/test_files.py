"""What can be checked of deploy/ with nothing running."""

import subprocess
import sys
from pathlib import Path

import kubernetes_validate
import pytest

from tests.deploy.services import DEPLOY, MANIFESTS, ROLES, pod_of, pod_service, unit_service


def verify(folder, edit=lambda text: text):
    """Returns what systemd has to say of the units, with the program where it is here."""
    for unit in (DEPLOY / "systemd").iterdir():
        text = unit.read_text().replace("/opt/dueline/bin", str(Path(sys.executable).parent))
        (folder / unit.name).write_text(edit(text))
    command = ["systemd-analyze", "verify", "--recursive-errors=no", *folder.iterdir()]
    done = subprocess.run(command, capture_output=True, text=True)
    return [line for line in (done.stdout + done.stderr).splitlines() if "dueline-" in line], done.returncode


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has systemd")
def test_systemd_accepts_the_units_and_would_find_a_mistake(tmp_path):
    assert verify(tmp_path) == ([], 0)
    assert verify(tmp_path, lambda text: text.replace("KillMode=mixed", "KillMode=mxed"))[0]


def test_the_manifests_fit_the_schemas_of_kubernetes():
    version = kubernetes_validate.utils.latest_version()
    for manifest in MANIFESTS:
        kubernetes_validate.validate(manifest, version, strict=True)
    with pytest.raises(kubernetes_validate.ValidationError):
        kubernetes_validate.validate(MANIFESTS[0] | {"spek": {}}, version, strict=True)


@pytest.mark.parametrize("role", ROLES)
def test_a_pod_is_probed_on_the_port_that_it_serves(role):
    (container,) = pod_of(role)["containers"]
    (address,) = (value for name, value in pod_service(role).variables.items() if name.endswith("_HTTP"))
    assert address == f"0.0.0.0:{container['ports'][0]['containerPort']}"
    probes = [container[kind]["httpGet"] for kind in ("livenessProbe", "readinessProbe")]
    assert probes == [
        {"path": path, "port": container["ports"][0]["name"]} for path in ("/healthz", "/readyz")
    ]


@pytest.mark.parametrize("role", ROLES)
def test_a_unit_and_its_pod_differ_only_in_their_address_and_their_log(role):
    def common(service):
        names = [name for name in service.variables if name != "DUELINE_LOG_FORMAT"]
        variables = {name: service.variables[name].rpartition(":")[2] for name in names}
        return service._replace(variables=variables)

    assert common(unit_service(role)) == common(pod_service(role))


def test_a_worker_is_not_killed_while_it_drains():
    worker = pod_service("worker")
    assert worker.stop_seconds >= int(worker.variables["DUELINE_DRAIN"].removesuffix("s")) + 15


def test_reloading_the_worker_signals_it_alone():
    lines = (DEPLOY / "systemd/dueline-worker.service").read_text().splitlines()
    assert "ExecReload=/bin/kill -HUP $MAINPID" in lines
