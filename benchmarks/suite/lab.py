"""What one invocation shares: its options, one broker, and what it has learnt of the systems."""

import contextlib
import functools
import math
import runpy
import shlex
import signal
import subprocess
import tempfile
import time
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
    is_thorough: bool = False
    size: int | None = None
    seconds: int | None = None
    hint: int | None = None
    lead_seconds: float = 3.0
    py_spy: str | None = None
    profiles_worker: bool = False
    broker_urls: tuple[str, str] | None = None
    put_rates: dict[str, float] = field(default_factory=dict)
    # Runs a second that each system's burst came to. The search of every-second begins near it.
    burst_rates: dict[str, float] = field(default_factory=dict)
    # The present measurement's share of the time, on the monotonic clock.
    began: float = 0.0
    allowed_seconds: float = math.inf
    # Of the servers that the present measurement has used.
    versions: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        super().__init__()

    @property
    def is_experiment(self) -> bool:
        return bool(self.is_quick or self.size or self.seconds or self.py_spy is not None)

    def sized(self, full: int, quick: int) -> int:
        return self.size or (quick if self.is_quick else full)

    def lasting(self, full: int, quick: int, thorough: int | None = None) -> int:
        return self.seconds or (quick if self.is_quick else (self.is_thorough and thorough) or full)

    def has_time_for(self, seconds: float, share: float = 1.0) -> bool:
        return time.monotonic() + seconds <= self.began + share * self.allowed_seconds

    def rounds(self, share: float = 1.0) -> Iterator[int]:
        """Numbers the runs. After the first, it stops if another would overrun this share of the time."""
        for number in range(self.runs):
            began = time.monotonic()
            yield number
            if not self.has_time_for(time.monotonic() - began, share):
                return

    @contextlib.contextmanager
    def directory(self) -> Iterator[Path]:
        """TMPDIR chooses the disk that every store syncs to."""
        with tempfile.TemporaryDirectory(prefix="dueline-benchmark-") as directory:
            yield Path(directory)

    @contextlib.contextmanager
    def virtual_host(self) -> Iterator[str]:
        """The URL of a fresh one, so that no run inherits another's queues."""
        self.versions["RabbitMQ"] = self.rabbitmq.api("GET", "overview")["rabbitmq_version"]
        with self.rabbitmq.virtual_host() as url:
            yield url

    @contextlib.contextmanager
    def profiling(self, pid: int, worker_pid: int | None = None) -> Iterator[None]:
        if self.py_spy is None:
            yield
            return
        if self.profiles_worker and worker_pid:
            pid = worker_pid
        with subprocess.Popen(["py-spy", "record", "--pid", str(pid), *shlex.split(self.py_spy)]) as spy:
            try:
                yield
            finally:
                spy.send_signal(signal.SIGINT)

    @functools.cached_property
    def rabbitmq(self) -> Any:
        # By its path, since a benchmark runs as a script and the tests are not installed.
        support = runpy.run_path(str(ROOT / "tests" / "support" / "rabbitmq.py"))
        if self.broker_urls:
            return support["RabbitMQ"](*self.broker_urls)
        directory = self.enter_context(self.directory())
        node = PrivateRabbitMQ(support["require_installation"](), directory, management=True)
        self.enter_context(node)
        return support["RabbitMQ"](node.url, node.management_url)
