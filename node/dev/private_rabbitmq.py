"""Starts and stops a RabbitMQ on loopback, which keeps its state in one folder and ends with its owner."""

import contextlib
import fcntl
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import IO, Self

from ...broker.transport import BrokerError
from . import rabbitmq_watchdog
from .rabbitmq_config import LOOPBACK, Ports, RabbitMQConfig
from .rabbitmq_installation import Installation

_START_SECONDS = 90
_STOP_SECONDS = rabbitmq_watchdog.GRACE_SECONDS + 10
_POLL_SECONDS = 0.05
_START_TRIES = 3
_PORT_TAKEN = ("eaddrinuse", "dist_port_already_used", "epmd could not listen")


class PrivateRabbitMQ:
    """Runs one RabbitMQ, whose account is guest:guest. A second start in a directory keeps the data."""

    def __init__(self, installation: Installation, directory: Path, management: bool = False) -> None:
        self._installation = installation
        self._files = RabbitMQConfig(directory.absolute())
        self._management = management
        self._ports: Ports | None = None
        self._running = contextlib.ExitStack()

    @property
    def url(self) -> str:
        return f"amqp://guest:guest@{LOOPBACK}:{self._started_ports().amqp}/%2F"

    @property
    def management_url(self) -> str | None:
        """Returns the address of the management UI, or None without that plugin."""
        return f"http://{LOOPBACK}:{self._started_ports().management}" if self._management else None

    def start(self) -> None:
        """Returns once the node takes connections. Raises BrokerError."""
        for tries_left in reversed(range(_START_TRIES)):
            try:
                if self._try_start():
                    return
            except OSError as error:
                raise BrokerError(f"RabbitMQ did not start: {error}") from error
            # Another program can take a port between the choice and the node's use of it.
            if not (tries_left and self._files.log_says(*_PORT_TAKEN)):
                break
        raise BrokerError(
            f"RabbitMQ did not start. From {self._files.log}:\n{self._files.cause_of_failure()}"
        )

    def stop(self) -> None:
        """Returns once every process of the node has exited. Does nothing if it is not running."""
        self._ports = None
        self._running.close()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def _started_ports(self) -> Ports:
        if self._ports is None:
            raise BrokerError("the private RabbitMQ is not running")
        return self._ports

    def _try_start(self) -> bool:
        directory = self._files.directory
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        with contextlib.ExitStack() as held:
            held.enter_context(_lock(directory / "owner.lock", wait_seconds=0))
            # The watchdog inherits this lock. One whose owner was killed may still be stopping its node.
            with _lock(directory / "keeper.lock", wait_seconds=_STOP_SECONDS) as watchdog_lock:
                ports = self._files.choose_ports()
                self._files.prepare(ports, self._management)
                watchdog = self._spawn_watchdog(ports, watchdog_lock)
                held.callback(_stop_watchdog, watchdog)
            if not self._await_boot(watchdog):
                return False
            self._files.record_start(ports)
            assert watchdog.stdin is not None
            watchdog.stdin.write(b"\n")
            self._ports, self._running = ports, held.pop_all()
        return True

    def _spawn_watchdog(self, ports: Ports, lock: IO[bytes]) -> subprocess.Popen[bytes]:
        programs = [self._installation.erlang / "epmd", self._installation.scripts / "rabbitmq-server"]
        with self._files.log.open("wb") as log:
            return subprocess.Popen(
                [sys.executable, "-I", rabbitmq_watchdog.__file__, *programs],
                env=self._files.environment(self._installation, ports),
                cwd=self._files.directory,
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                pass_fds=[lock.fileno()],
                start_new_session=True,
            )

    def _await_boot(self, watchdog: subprocess.Popen[bytes]) -> bool:
        deadline = time.monotonic() + _START_SECONDS
        while watchdog.poll() is None and time.monotonic() < deadline:
            if self._files.log_says("Server startup complete"):
                return True
            time.sleep(_POLL_SECONDS)
        return False


def _lock(path: Path, wait_seconds: float) -> IO[bytes]:
    """Returns the file, locked. Raises BrokerError if another process holds it for longer than the wait."""
    deadline = time.monotonic() + wait_seconds
    with contextlib.ExitStack() as opened:
        file = opened.enter_context(path.open("ab"))
        while True:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                if time.monotonic() >= deadline:
                    raise BrokerError(f"a RabbitMQ is already running from {path.parent}") from None
                time.sleep(_POLL_SECONDS)
            else:
                opened.pop_all()
                return file


def _stop_watchdog(watchdog: subprocess.Popen[bytes]) -> None:
    assert watchdog.stdin is not None and watchdog.stdout is not None
    watchdog.stdin.close()
    watchdog.terminate()
    with watchdog.stdout:
        try:
            watchdog.wait(_STOP_SECONDS)
        except subprocess.TimeoutExpired:
            watchdog.kill()
            watchdog.wait()
        # A watchdog that was killed has left its node running.
        if watchdog.returncode < 0 and (group := watchdog.stdout.readline()):
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(int(group), signal.SIGKILL)
