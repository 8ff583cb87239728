"""A real `dueline serve` process. This module imports nothing of Dueline's."""

import json
import os
import signal
import subprocess
import sys
import urllib.error
import urllib.request

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.waiting import until

_opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class NodeProcess:
    program = ("-m", "dueline.cli")

    def __init__(self, broker_url, directory, *flags, store=None, name="node", environment=None):
        self.url = broker_url
        self.store = store or f"sqlite:///{directory}/dueline.db"
        self.log_path = directory / f"{name}.log"
        self.flags = flags or ("--shards", "2")
        self.environment = environment or {}
        self.process = None
        self.http = None
        self._earlier_starts = 0

    def start(self, wait=True):
        self._earlier_starts = len(self.logged("listening"))
        command = [sys.executable, *self.program, "serve", "--broker", self.url, "--store", self.store]
        with self.log_path.open("ab") as log:
            self.process = subprocess.Popen(
                [*command, "--http", "127.0.0.1:0", *self.flags],
                stderr=log,
                env={**os.environ, "DUELINE_LOG_FORMAT": "json", **self.environment},
            )
        if wait:
            self.await_ready()
        return self

    def await_listening(self):
        self.http = self._while_alive(lambda: self.logged("listening")[self._earlier_starts :])[0]["url"]

    def await_ready(self):
        self.await_listening()
        self._while_alive(lambda: self.get("/readyz")[0] == 200)

    def await_unready(self, *phrases):
        """Waits until /readyz says 503 with one of the phrases, and returns its reason."""

        def reason():
            status, text = self.get("/readyz")
            return status == 503 and any(phrase in text for phrase in phrases) and text.strip()

        return self._while_alive(reason)

    def send_signal(self, number):
        self.process.send_signal(number)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        return self.process.wait(30)

    def get(self, path):
        try:
            with _opener.open(self.http + path, timeout=20) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()

    def metric(self, name, **labels):
        """The sum of the samples of that name that have these labels."""
        families = text_string_to_metric_families(self.get("/metrics")[1])
        samples = (sample for family in families for sample in family.samples)
        return sum(s.value for s in samples if s.name == name and labels.items() <= s.labels.items())

    def log_text(self):
        return self.log_path.read_text() if self.log_path.exists() else ""

    def logged(self, event):
        lines = self.log_text().split("\n")[:-1]
        entries = (json.loads(line) for line in lines if line.startswith("{"))
        return [entry for entry in entries if entry["event"] == event]

    def faults(self):
        """What it logged that no outage explains."""
        lines = self.log_text().split("\n")[:-1]
        return [line for line in lines if not line.startswith("{") or json.loads(line)["level"] == "error"]

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.kill()
            raise

    def __exit__(self, *_):
        self.kill()
        print(self.log_text()[-5000:])

    def _while_alive(self, condition):
        def checked():
            assert self.process.poll() is None, f"the node exited:\n{self.log_text()}"
            return condition()

        return until(checked, what="the node")


@pytest.fixture
def node(broker_url, tmp_path):
    with NodeProcess(broker_url, tmp_path) as process:
        yield process
        faults = [entry for entry in process.logged("actor_restarting") if entry["level"] == "error"]
        assert not faults
