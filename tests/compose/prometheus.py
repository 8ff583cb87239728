"""A private Prometheus on loopback, with the configuration of compose/."""

import contextlib
import json
import re
import subprocess
import urllib.parse
import urllib.request

import yaml

from tests.compose.configuration import COMPOSE, read_yaml
from tests.support.monitoring_tools import program
from tests.support.waiting import until

_opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Prometheus:
    def __init__(self, address):
        self._api = f"http://{address}/api/v1"

    def get(self, path, **parameters):
        with _opener.open(f"{self._api}/{path}?{urllib.parse.urlencode(parameters)}", timeout=30) as response:
            return json.load(response)["data"]

    def series(self, query):
        """The labels of each result that is a number."""
        results = self.get("query", query=query)["result"]
        return [result["metric"] for result in results if result["value"][1] != "NaN"]


@contextlib.contextmanager
def scraping(targets, directory):
    """Only the addresses and the intervals are changed."""
    config = read_yaml("prometheus/prometheus.yml")
    config["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    config["rule_files"] = [str(COMPOSE / "prometheus" / name) for name in config["rule_files"]]
    metrics, findings = config["scrape_configs"]
    metrics["static_configs"][0]["targets"] = findings["static_configs"][0]["targets"] = targets
    findings["scrape_interval"] = findings["scrape_timeout"] = "5s"
    (directory / "prometheus.yml").write_text(yaml.safe_dump(config))
    log_path = directory / "prometheus.log"
    command = [program("prometheus"), "--config.file=prometheus.yml", "--storage.tsdb.path=data"]
    command.append("--web.listen-address=127.0.0.1:0")
    with log_path.open("w") as log, subprocess.Popen(command, cwd=directory, stderr=log) as process:

        def address():
            text = log_path.read_text()
            assert process.poll() is None, text
            return "ready to receive" in text and re.search(r'Listening on".* address=(\S+)', text)

        try:
            yield Prometheus(until(address, what="Prometheus")[1])
        finally:
            process.kill()
