"""Prefect's server on its default SQLite, and a process that runs flows against it."""

import contextlib
import functools
import importlib
import os
import sys
from collections.abc import Iterator, Mapping

from harness.processes import LOOPBACK, free_port, is_listening, running
from harness.remote import Remote
from suite.lab import Lab

from .base import Engine, Outcome, remote_engine

_NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
}


@contextlib.contextmanager
def start(lab: Lab) -> Iterator[Engine]:
    port = free_port()
    command = [sys.executable, "-m", "prefect", "server", "start", "--no-ui"]
    command += ["--host", LOOPBACK, "--port", str(port)]
    with lab.directory() as directory:
        variables = {
            **_NO_TELEMETRY,
            "PREFECT_HOME": str(directory),
            "PREFECT_API_URL": f"http://{LOOPBACK}:{port}/api",
            "PREFECT_LOGGING_LEVEL": "WARNING",
            "no_proxy": LOOPBACK,
        }
        with (
            running(command, directory / "prefect.log", lambda: is_listening(port), variables),
            Remote(functools.partial(_Caller, variables)) as caller,
        ):
            yield remote_engine(caller, _Caller.chain, _Caller.fan_out)


class _Caller:
    def __init__(self, variables: Mapping[str, str]) -> None:
        # Prefect reads its settings, and would send its first telemetry, on import.
        os.environ.update(variables)
        self._flows = importlib.import_module("systems.prefect_flows")

    def chain(self, length: int) -> Outcome:
        return Outcome(*self._flows.chain(length))

    def fan_out(self, size: int) -> Outcome:
        return Outcome(*self._flows.fan_out(size))
