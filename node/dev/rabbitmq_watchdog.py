"""Supervises a private RabbitMQ: `python rabbitmq_watchdog.py EPMD RABBITMQ_SERVER`.

It stops the node when its standard input closes, which also happens when its owner is killed outright,
and exits only once every process of the node has. It prints the node's process group. Its owner writes a
byte once the node is up. It runs as a script, so it imports only the standard library.
"""

import contextlib
import ctypes
import os
import select
import signal
import socket
import subprocess
import sys
import time

GRACE_SECONDS = 20
_POLL_SECONDS = 0.02
_PR_SET_CHILD_SUBREAPER = 36


def supervise(epmd_program: str, server_program: str) -> None:
    owner = os.getppid()
    signals: list[int] = []
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda received, _: signals.append(received))
    if sys.platform == "linux":
        # Erlang's helpers leave the process group. Adopting them is the only way to wait for them.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)

    epmd = _spawn(epmd_program, group=0)
    try:
        os.write(1, f"{epmd.pid}\n".encode())
        _await_listening(epmd)
        server = _spawn(server_program, group=epmd.pid)
        is_up = False
        while server.poll() is None:
            if select.select([0], [], [], 0.25)[0]:
                if not os.read(0, 1):
                    break
                is_up = True
            # A fork of the owner can hold the pipe open, so the parent is watched too.
            elif signals or os.getppid() != owner:
                break
        # A node that is still booting does not heed SIGTERM.
        if is_up:
            server.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                server.wait(GRACE_SECONDS)
    finally:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(epmd.pid, signal.SIGKILL)
        _await_descendants()


def _spawn(program: str, group: int) -> subprocess.Popen[bytes]:
    return subprocess.Popen([program], stdin=subprocess.DEVNULL, stdout=sys.stderr, process_group=group)


def _await_listening(epmd: subprocess.Popen[bytes]) -> None:
    """Waits until epmd listens. If RabbitMQ found none, it would start one that outlives it."""
    address = (os.environ["ERL_EPMD_ADDRESS"], int(os.environ["ERL_EPMD_PORT"]))
    while epmd.poll() is None:
        with contextlib.suppress(OSError), socket.create_connection(address, timeout=1):
            return
        time.sleep(_POLL_SECONDS)
    sys.exit(f"epmd could not listen on port {address[1]}")


def _await_descendants() -> None:
    deadline = time.monotonic() + 5
    with contextlib.suppress(ChildProcessError):
        while time.monotonic() < deadline:
            if os.waitpid(-1, os.WNOHANG)[0] == 0:
                time.sleep(_POLL_SECONDS)


if __name__ == "__main__":
    supervise(*sys.argv[1:])
