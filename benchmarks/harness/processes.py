"""Other people's programs, run for the length of one measurement."""

import contextlib
import os
import socket
import subprocess
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from .load import wait_until

LOOPBACK = "127.0.0.1"
_START_SECONDS = 120
# However the benchmark ends, its end of the pipe closes, and the program's whole process group is killed.
_UNTIL_PIPE_CLOSES = 'exec 3<&0; (read -r _ <&3; kill -KILL 0) & exec "$@" </dev/null'


def free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as server:
        port: int = server.getsockname()[1]
        return port


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0


@contextlib.contextmanager
def running(
    command: Sequence[str],
    log: Path,
    is_ready: Callable[[], bool] = lambda: True,
    variables: Mapping[str, str] | None = None,
) -> Iterator[int]:
    """Gives the process id once it is ready. It is an error if the program ends by itself."""
    with log.open("wb") as output:
        process = subprocess.Popen(
            ["sh", "-c", _UNTIL_PIPE_CLOSES, "sh", *command],
            cwd=log.parent,
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            env={**os.environ, **(variables or {})},
            process_group=0,
        )

    def check(is_well: bool) -> None:
        if not is_well or process.poll() is not None:
            raise RuntimeError(f"{log.stem} is not running:\n{log.read_text(errors='replace')[-2_000:]}")

    try:
        check(wait_until(lambda: process.poll() is not None or is_ready(), _START_SECONDS))
        yield process.pid
        check(True)
    finally:
        process.communicate()  # closes the pipe
