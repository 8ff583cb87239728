"""Reads the systemd units and the Kubernetes manifests as commands with their variables."""

from pathlib import Path
from typing import NamedTuple

import yaml

DEPLOY = Path(__file__).parents[2] / "deploy"
ROLES = ("node", "worker", "notify")
MANIFESTS = [
    manifest
    for name in yaml.safe_load((DEPLOY / "kubernetes/kustomization.yaml").read_text())["resources"]
    for manifest in yaml.safe_load_all((DEPLOY / "kubernetes" / name).read_text())
]


class Service(NamedTuple):
    arguments: list[str]
    variables: dict[str, str]
    stop_seconds: int


def unit_service(role):
    lines = (DEPLOY / f"systemd/dueline-{role}.service").read_text().splitlines()
    settings = [line.split("=", 1) for line in lines if "=" in line and not line.startswith("#")]
    variables = dict(value.split("=", 1) for key, value in settings if key == "Environment")
    return Service(dict(settings)["ExecStart"].split()[1:], variables, int(dict(settings)["TimeoutStopSec"]))


def pod_of(role):
    named = (each for each in MANIFESTS if each["metadata"]["name"] == f"dueline-{role}")
    return next(named)["spec"]["template"]["spec"]


def pod_service(role):
    pod = pod_of(role)
    (container,) = pod["containers"]
    variables = {each["name"]: each["value"] for each in container["env"]}
    return Service(container["args"], variables, pod["terminationGracePeriodSeconds"])
