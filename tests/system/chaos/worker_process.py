"""The journalling worker, as a process to kill and freeze."""

import subprocess
import sys
from pathlib import Path


class WorkerProcess:
    def __init__(self, broker_url, directory, name):
        self.journal = directory / f"{name}.journal"
        self.journal.touch()
        self.killed_pids = set()
        self._log = directory / f"{name}.log"
        self._command = [sys.executable, "-m", "tests.system.chaos.worker", broker_url, self.journal]

    def start(self):
        with self._log.open("ab") as log:
            self.process = subprocess.Popen(self._command, stderr=log, cwd=Path(__file__).parents[3])

    def send_signal(self, number):
        self.process.send_signal(number)

    def kill(self):
        self.killed_pids.add(self.process.pid)
        self.process.kill()
        self.process.wait()
