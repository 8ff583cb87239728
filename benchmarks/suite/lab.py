"""What one invocation shares: its options, one broker, and what it has learnt of the systems."""

import contextlib
import functools
import runpy
import shlex
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dueline.node.dev.private_rabbitmq import PrivateRabbitMQ

from .environment import ROOT


@dataclass
class Lab(contextlib.ExitStack):
    runs: int = 3
    is_quick: bool = False
    size: int | None = None
    seconds: int | None = None
    hint: int | None = None
    lead_seconds: float = 3.0
    py_spy: str | None = None
    broker_urls: tuple[str, str] | None = None
    put_rates: dict[str, float] = field(default_factory=dict)
    # Of the servers that the present measurement has used.
    versions: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        super().__init__()

    @property
    def is_experiment(self) -> bool:
        return bool(self.is_quick or self.size or self.seconds or self.py_spy is not None)

    def sized(self, full: int, quick: int) -> int:
        return self.size or (quick if self.is_quick else full)

    def lasting(self, full: int, quick: int) -> int:
        return self.seconds or (quick if self.is_quick else full)

    @contextlib.contextmanager
    def directory(self) -> Iterator[Path]:
        """TMPDIR chooses the disk that every store syncs to."""
        with tempfile.TemporaryDirectory(prefix="dueline-benchmark-") as directory:
            yield Path(directory)

    @contextlib.contextmanager
    def virtual_host(self) -> Iterator[str]:
        """The URL of a fresh one, so that no run inherits another's queues."""
        self.versions["RabbitMQ"] = self._rabbitmq.api("GET", "overview")["rabbitmq_version"]
        with self._rabbitmq.virtual_host() as url:
            yield url

    @contextlib.contextmanager
    def profiling(self, pid: int) -> Iterator[None]:
        if self.py_spy is None:
            yield
            return
        with subprocess.Popen(["py-spy", "record", "--pid", str(pid), *shlex.split(self.py_spy)]) as spy:
            try:
                yield
            finally:
                spy.send_signal(signal.SIGINT)

    @functools.cached_property
    def _rabbitmq(self) -> Any:
        # By its path, since a benchmark runs as a script and the tests are not installed.
        support = runpy.run_path(str(ROOT / "tests" / "support" / "rabbitmq.py"))
        if self.broker_urls:
            return support["RabbitMQ"](*self.broker_urls)
        provide("rabbitmq")
        directory = self.enter_context(self.directory())
        node = PrivateRabbitMQ(support["require_installation"](), directory, management=True)
        self.enter_context(node)
        return support["RabbitMQ"](node.url, node.management_url)


@functools.cache
def provide(server: str) -> None:
    """Gets a server that the machine lacks."""
    subprocess.run([ROOT / "scripts" / f"get-{server}"], check=True)
