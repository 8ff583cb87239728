"""A real `dueline dev`, in a process group of its own as under a shell."""

import contextlib
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

from tests.support.waiting import until

# The environment steers the search for RabbitMQ everywhere but in the system's own folders.
_WITHOUT_SYSTEM_FOLDERS = """
from dueline.cli.__main__ import main
from dueline.node.dev import rabbitmq_installation
rabbitmq_installation._SYSTEM_HOMES = ()
main()
"""


class DevProcess:
    def __init__(self, directory, file, rabbitmq_installed=True):
        program = ["-m", "dueline.cli"]
        environment = {key: value for key, value in os.environ.items() if key != "DUELINE_STATE"}
        if not rabbitmq_installed:
            program = ["-c", _WITHOUT_SYSTEM_FOLDERS]
            nowhere = str(directory / "nowhere")
            environment.pop("DUELINE_RABBITMQ_HOME", None)
            environment.update(XDG_CACHE_HOME=nowhere, CONDA_PREFIX=nowhere, PATH=nowhere)
        self._log_path = directory / "dev.log"
        with self._log_path.open("wb") as log:
            self.process = subprocess.Popen(
                [sys.executable, *program, "dev", file, "--http", "127.0.0.1:0"],
                cwd=directory,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                process_group=0,
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process.poll() is None:
            try:
                self.press_ctrl_c()
            finally:
                self.process.kill()
        print(self.output()[-5000:])

    def output(self):
        return self._log_path.read_text(errors="replace")

    def says(self, pattern):
        """Waits for a line that matches, and returns the match."""

        def found():
            assert self.process.poll() is None, f"dev exited:\n{self.output()}"
            return re.search(pattern, self.output(), re.MULTILINE)

        return until(found, seconds=90, what=pattern)

    def press_ctrl_c(self):
        os.killpg(self.process.pid, signal.SIGINT)
        return self.process.wait(60)

    def descendants(self):
        parents, found = living_processes(), {self.process.pid}
        while children := {pid for pid, parent in parents.items() if parent in found} - found:
            found |= children
        return found - {self.process.pid}


def living_processes():
    """Each process's parent. Zombies are left out: some containers never reap them."""
    parents = {}
    for path in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            state, parent = path.read_text().rpartition(")")[2].split()[:2]
            if state != "Z":
                parents[int(path.parent.name)] = int(parent)
    return parents
