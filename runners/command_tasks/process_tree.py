"""Finds and signals all the processes of a command."""

import fcntl
import math
import os
import signal
import sys
import threading
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_KILL_SECONDS = 0.5
_PAUSE_SECONDS_PER_PROCESS = 0.000_02
# Thousands of commands may end together, and each reading takes a descriptor.
_READING = threading.Semaphore(4)


class ProcessStatus(NamedTuple):
    is_zombie: bool
    parent: int
    group: int
    session: int
    start_tick: int  # counted from the boot


def process_ids() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit()]


def process_status(pid: int) -> ProcessStatus:
    """Reads a process's entry in /proc. Raises OSError if it has ended."""
    fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    if not fields:
        raise ProcessLookupError(pid)
    return ProcessStatus(fields[0] == b"Z", int(fields[1]), int(fields[2]), int(fields[3]), int(fields[19]))


class _Sessions:
    """The machine's processes by session. One reading of them all serves everyone who asked before it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._read_time = self._next_read_time = -math.inf
        self._reading: threading.Event | None = None
        self._members: dict[int, list[int]] = {}

    def members(self, leader: int, asked_time: float) -> list[int]:
        while self._read_time <= asked_time:
            # Those who wait go on together. At a lock they would go one by one, each behind a new reading.
            own = threading.Event()
            with self._lock:
                reading = self._reading = self._reading or own
            if reading is own:
                try:
                    self._read()
                finally:
                    self._reading = None
                    own.set()
            reading.wait()
        return self._members.get(leader, [])

    def _read(self) -> None:
        # When thousands of commands end together, a pause lets many of them share the next reading.
        time.sleep(max(0.0, self._next_read_time - time.monotonic()))
        read_time, members = time.monotonic(), defaultdict(list)
        for pid in process_ids():
            with suppress(OSError):  # it ended meanwhile
                members[os.getsid(pid)].append(pid)
        self._members = members
        self._read_time = read_time
        self._next_read_time = time.monotonic() + _PAUSE_SECONDS_PER_PROCESS * sum(map(len, members.values()))


_SESSIONS = _Sessions()


def live_groups(leader: int, asked_time: float | None = None) -> set[int]:
    """Returns a session's process groups: its leader's, and those that programs such as `timeout` split off.

    It may miss a process that began after `asked_time`, a monotonic time that defaults to now.
    """
    if sys.platform != "linux" or not os.path.isdir("/proc/self"):
        try:
            os.killpg(leader, 0)
        except OSError:
            return set()
        return {leader}
    groups = set()
    for pid in _SESSIONS.members(leader, asked_time or time.monotonic()):
        with suppress(OSError), _READING:
            status = process_status(pid)
            if not status.is_zombie and status.session == leader:
                groups.add(status.group)
    return groups


def signal_tree(leader: int, number: int, asked_time: float | None = None) -> bool:
    """Signals every process of the leader's session, and returns whether any was alive."""
    groups = live_groups(leader, asked_time)
    for group in groups | {leader}:
        with suppress(OSError):
            os.killpg(group, number)
    return bool(groups)


def kill_tree(*leaders: int) -> None:
    """Kills the sessions and waits briefly, since a process can be stuck in the kernel, or another user's."""
    deadline = time.monotonic() + _KILL_SECONDS
    while True:
        now = time.monotonic()
        leaders = tuple(leader for leader in leaders if signal_tree(leader, signal.SIGKILL, now))
        if not leaders or now >= deadline:
            return
        time.sleep(0.005)


def is_session_over(leader: int, pipe: int) -> bool:
    """Says whether a reaped leader surely left no process behind, without reading all of the machine's.

    Linux keeps an id for as long as any session or group has it, and lets only such an id own a pipe.
    """
    # Other kernels, and sandboxes that imitate Linux, take only a group's id. A thread's tells them apart.
    thread = threading.get_native_id()
    if sys.platform != "linux" or thread == os.getpid():
        return False
    with suppress(OSError):
        fcntl.fcntl(pipe, fcntl.F_SETOWN, -thread)
        try:
            fcntl.fcntl(pipe, fcntl.F_SETOWN, -leader)
        except ProcessLookupError:
            return True
    return False
