"""Tries the Dueline that is installed beside this interpreter. `scripts/check-packaging` runs it."""

import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

DUELINE = Path(sys.executable).with_name("dueline")
ENVIRONMENT = {
    name: value
    for name, value in os.environ.items()
    if name == "DUELINE_RABBITMQ_HOME" or not name.startswith(("DUELINE_", "PYTHON"))
}
SCHEDULES = """
[schedules.packaged]
every = "1s"
timezone = "Europe/Berlin"

[schedules.payroll]
calendar = { business_day = "last" }
holidays = "DE-BY"

[tasks.packaged]
command = "echo hello"
"""
PATIENCE_SECONDS = 180


def dueline(*arguments):
    return subprocess.check_output([DUELINE, *arguments], env=ENVIRONMENT, text=True)


def fetch(url):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(url, timeout=PATIENCE_SECONDS) as response:
        return response.read().decode()


def wait_for(what, condition, dev):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert dev.poll() is None, f"dueline dev exited before {what}"
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.5)


def look_at(dev, log):
    wait_for("it was ready", lambda: "Ready." in log.read_text(), dev)
    wait_for("a run succeeded", lambda: "succeeded" in dueline("runs", "packaged", "--json"), dev)
    url = re.search(r"Dashboard +(http://[^/]+)", log.read_text())[1]
    static_paths = set(re.findall(r'"(/static/[^"]+)"', fetch(url)))
    assert {".css", ".js"} <= {Path(path).suffix for path in static_paths}, static_paths
    assert all(fetch(url + path) for path in static_paths)
    assert "payroll" in fetch(f"{url}/schedules")
    transport = "RabbitMQ" if "Broker " in log.read_text() else "the in-process transport"
    print(f"A run succeeded over {transport}, and the dashboard served {len(static_paths)} static files.")


def main():
    Path("jobs.toml").write_text(SCHEDULES)
    assert len(json.loads(dueline("preview", "jobs.toml", "--json"))["payroll"]) == 5
    log = Path("dev.log")
    command = [DUELINE, "dev", "jobs.toml", "--http", "127.0.0.1:0"]
    with (
        log.open("wb") as output,
        subprocess.Popen(
            command, env=ENVIRONMENT, stdin=subprocess.DEVNULL, stdout=output, stderr=output
        ) as dev,
    ):
        try:
            look_at(dev, log)
        except BaseException:
            print(log.read_text(), file=sys.stderr)
            raise
        finally:
            dev.send_signal(signal.SIGTERM)
    assert dev.returncode == 0, f"dueline dev exited with {dev.returncode}:\n{log.read_text()}"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        main()
