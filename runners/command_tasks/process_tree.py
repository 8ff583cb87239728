"""Signals all the processes of a command, and kills them if their worker dies.

The guard runs this file as a script, so it may import only the standard library.
"""

import fcntl
import functools
import math
import os
import random
import resource
import select
import signal
import subprocess
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple, Self

_KILL_SECONDS = 0.5
_PAUSE_SECONDS_PER_PROCESS = 0.000_02
# Thousands of commands may end together, and each reading takes a descriptor.
_READING = threading.Semaphore(4)
# Starting a process takes several descriptors for a moment, so only a few start at once.
_STARTS_AT_ONCE = 4
# A shell's command that names the shell to the guard, whose pipe is its standard input.
TELL_GUARD = "echo +$$ >&0"
MARK_VARIABLE = b"DUELINE_WORKER_MARK"
_RLIMIT_LOCKS = 10  # Linux ignores this limit, and every process inherits it
# The guard reads in bulk, unless the pipe closes.
_READ_GAP_MILLISECONDS = 20


class _Sessions:
    """The machine's processes by session. One reading of them all serves everyone who asked before it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._read_time = self._next_read_time = -math.inf
        self._reading: threading.Event | None = None
        self._members: dict[int, list[str]] = {}

    def members(self, leader: int, asked_time: float) -> list[str]:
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
        for entry in filter(str.isdigit, os.listdir("/proc")):
            with suppress(OSError):  # it ended meanwhile
                members[os.getsid(int(entry))].append(entry)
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
    for entry in _SESSIONS.members(leader, asked_time or time.monotonic()):
        with suppress(OSError, ValueError), _READING, open(f"/proc/{entry}/stat", "rb") as stat:
            state, _, group, session = stat.read().rpartition(b")")[2].split()[:4]
            if state != b"Z" and int(session) == leader:
                groups.add(int(group))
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


@functools.cache
def process_mark() -> bytes | None:
    """Marks this process and all that it starts, by a limit that /proc shows. Returns None if it cannot."""
    mark = 2**61 + random.SystemRandom().getrandbits(60)
    if sys.platform == "linux":
        with suppress(OSError, ValueError):
            resource.setrlimit(_RLIMIT_LOCKS, (mark, resource.getrlimit(_RLIMIT_LOCKS)[1]))
            if _has_mark(os.getpid(), b"%d" % mark) and _status(os.getpid()).start_tick:
                return b"%d" % mark
    return None


def marked_sessions(mark: bytes, since_nanoseconds: int, worker: int) -> set[int]:
    """Returns the sessions that a worker has opened since a time, which counts from the boot.

    It leaves out those of a daemon that an earlier command has left, which has the mark too.
    """
    since_tick = since_nanoseconds * os.sysconf("SC_CLK_TCK") // 10**9
    processes: dict[int, _Status] = {}
    marked = set()
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        with suppress(OSError, IndexError):  # it ended meanwhile
            processes[pid] = _status(pid)
            if _has_mark(pid, mark):
                marked.add(pid)
    older = {pid for pid, each in processes.items() if each.start_tick < since_tick}
    daemons = (marked & older) - {worker}
    others = {each.session for pid, each in processes.items() if pid in older or each.parent in daemons}
    return {processes[pid].session for pid in marked} - others - {os.getsid(0)}


def _has_mark(pid: int, mark: bytes) -> bool:
    """Looks in two places, since `env -i` clears the variables and `su` resets the limits."""
    return any(mark in Path(f"/proc/{pid}/{name}").read_bytes() for name in ("limits", "environ"))


class _Status(NamedTuple):
    parent: int
    session: int
    start_tick: int


def _status(pid: int) -> _Status:
    fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    return _Status(int(fields[1]), int(fields[3]), int(fields[19]))


class Guard:
    """A small process that kills the commands still running when its pipe from the worker closes.

    The kernel closes the pipe however the worker ends. Without this, the retry of a killed worker's run
    would start beside the first try.
    """

    def __init__(self) -> None:
        self._leaders: set[int] = set()
        self._begin_times: set[int] = set()  # of the marked commands that are starting
        self.mark = process_mark()
        self._process: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()
        self._starting = threading.Semaphore(_STARTS_AT_ONCE)

    def __enter__(self) -> Self:
        # The reading end stays open here too, so that a guard's death breaks no command that is starting.
        self._reading_end, writing_end = os.pipe()
        self._pipe = open(writing_end, "wb", buffering=0)
        self._start_guard()
        return self

    def __exit__(self, *_: object) -> None:
        for _turn in range(_STARTS_AT_ONCE):
            self._starting.acquire()
        with self._lock:
            process, self._process = self._process, None
            self._pipe.close()
            os.close(self._reading_end)
        self._starting.release(_STARTS_AT_ONCE)
        if process:
            process.wait()

    def watch(self, start: Callable[[BinaryIO], subprocess.Popen[bytes]]) -> subprocess.Popen[bytes]:
        """Gives `start` the pipe, for a shell that runs `TELL_GUARD` and then closes it.

        Until that shell has done so, the guard does not see the pipe close. So it misses no command,
        whenever the worker dies.
        """
        with self._starting:
            with self._lock:
                self._replace_if_killed()
                told = self._process
            command = start(self._pipe)
            with self._lock:
                self._leaders.add(command.pid)
                if self._process is not told:
                    self._pipe.write(b"+%d\n" % command.pid)
            return command

    def watch_marked(self, start: Callable[[], subprocess.Popen[bytes]]) -> subprocess.Popen[bytes]:
        """Does as `watch` without a shell, which costs as much as a short command does.

        The guard is told when the start begins. If the worker dies before it can name the command, the guard
        finds that by its mark. It looks only once the command has its session, and has closed the pipe.
        """
        with self._starting:
            with self._lock:
                self._replace_if_killed()
                begin_time = max(
                    [time.clock_gettime_ns(time.CLOCK_BOOTTIME), *(t + 1 for t in self._begin_times)]
                )
                self._pipe.write(b"?%d\n" % begin_time)
                self._begin_times.add(begin_time)
            command = None
            try:
                command = start()
            finally:
                with self._lock:
                    self._begin_times.remove(begin_time)
                    if command:
                        self._leaders.add(command.pid)
                    self._pipe.write((b"+%d\n" % command.pid if command else b"") + b"!%d\n" % begin_time)
            return command

    def release(self, leader: int) -> None:
        with self._lock:
            self._leaders.discard(leader)
            if self._process:
                self._replace_if_killed()
                self._pipe.write(b"-%d\n" % leader)

    def _replace_if_killed(self) -> None:
        if self._process and self._process.poll() is not None:
            self._start_guard()

    def _start_guard(self) -> None:
        # In a session of its own, out of reach of a signal to the worker's group.
        self._process = subprocess.Popen(
            [sys.executable, "-I", "-S", __file__, str(os.getpid())],
            stdin=self._reading_end,
            start_new_session=True,
        )
        for leader in self._leaders:
            self._pipe.write(b"+%d\n" % leader)
        for begin_time in self._begin_times:
            self._pipe.write(b"?%d\n" % begin_time)


def _run_guard(worker: int) -> None:
    for ignored in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(ignored, signal.SIG_IGN)
    leaders: set[int] = set()
    begin_times: set[int] = set()
    changes = {b"+": leaders.add, b"-": leaders.discard, b"?": begin_times.add, b"!": begin_times.discard}
    for line in _lines_from_worker():
        # One with no sign is the rest of what a killed guard was reading.
        if change := changes.get(line[:1]):
            change(int(line[1:]))
    if begin_times:
        leaders |= marked_sessions(b"%d" % resource.getrlimit(_RLIMIT_LOCKS)[0], min(begin_times), worker)
    kill_tree(*leaders)


def _lines_from_worker() -> Iterator[bytes]:
    closing, rest = select.poll(), b""
    closing.register(0, select.POLLHUP)
    while chunk := os.read(0, 64 * 1024):
        *lines, rest = (rest + chunk).split(b"\n")
        yield from lines
        closing.poll(_READ_GAP_MILLISECONDS)


if __name__ == "__main__":
    _run_guard(int(sys.argv[1]))
