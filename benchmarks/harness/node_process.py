"""A `dueline serve` process, and what its /metrics say about it."""

import json
import os
import subprocess
import sys
import time
import urllib.request
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Self

from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.samples import Sample

# What Python is given to run as the `dueline` command.
DUELINE = ("-m", "dueline.cli")
_START_SECONDS = 60
_STOP_SECONDS = 30
# No proxy of the environment should see loopback traffic.
_opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Scrape(NamedTuple):
    """One reading of /metrics. Each name has the sum of its samples. CPU and memory need Linux."""

    time: float
    totals: dict[str, float]
    samples: list[Sample]

    def total(self, name: str) -> float:
        """A metric has no samples until it first moves."""
        return self.totals.get(name, 0.0)

    def total_where(self, name: str, **labels: str) -> float:
        """Returns the sum of the metric's samples that have these labels."""
        return sum(s.value for s in self.samples if s.name == name and labels.items() <= s.labels.items())

    @property
    def rss_mebibytes(self) -> float:
        return self.totals.get("process_resident_memory_bytes", float("nan")) / 2**20

    def cores_since(self, earlier: "Scrape") -> float:
        name = "process_cpu_seconds_total"
        return (self.totals.get(name, float("nan")) - earlier.total(name)) / (self.time - earlier.time)


class NodeProcess:
    """Ready once entered. Its store and its log are in `directory`."""

    def __init__(
        self, broker_url: str, directory: Path, *flags: str, program: Sequence[str] = DUELINE
    ) -> None:
        self.broker_url = broker_url
        self._log = directory / "node.log"
        self._command = [
            *(sys.executable, *program, "serve", "--broker", broker_url),
            *("--store", f"sqlite:///{directory}/dueline.db", "--http", "127.0.0.1:0", *flags),
        ]

    def __enter__(self) -> Self:
        environment = {**os.environ, "DUELINE_LOG_FORMAT": "json", "DUELINE_LOG_LEVEL": "info"}
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(self._command, stderr=log, env=environment)
        try:
            self._await_ready()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._process.terminate()
        try:
            self._process.wait(_STOP_SECONDS)
        finally:
            self._process.kill()
        # A figure from a run with a restart or a reconnect in it needs that beside it.
        for entry in self._entries():
            if entry["level"] != "info":
                print(f"node: {entry}", file=sys.stderr)

    @property
    def pid(self) -> int:
        return self._process.pid

    def kill(self) -> None:
        """As a crash would."""
        self._process.kill()
        self._process.wait()

    def peak_rss_mebibytes(self) -> float:
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) / 1024

    def get(self, path: str) -> str:
        with _opener.open(self._http + path, timeout=30) as response:
            return str(response.read().decode())

    def scrape(self) -> Scrape:
        text = self.get("/metrics")
        scrape = Scrape(time.time(), {}, [])
        for family in text_string_to_metric_families(text):
            scrape.samples.extend(family.samples)
            for sample in family.samples:
                scrape.totals[sample.name] = scrape.total(sample.name) + sample.value
        return scrape

    def _await_ready(self) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while "node_ready" not in (events := {entry["event"]: entry for entry in self._entries()}):
            if self._process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"the node did not start:\n{self._log.read_text()}")
            time.sleep(0.05)
        self._http = events["listening"]["url"]

    def _entries(self) -> list[dict[str, str]]:
        whole_lines = self._log.read_text().split("\n")[:-1]
        return [json.loads(line) for line in whole_lines if line.startswith("{")]
