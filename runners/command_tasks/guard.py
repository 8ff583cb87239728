"""Kills the commands of a worker that has died, from a small process that each worker starts.

That process imports this folder without the rest of Dueline, so this file and those that it imports may
use only the standard library and each other.
"""

import os
import queue
import select
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import BinaryIO, Self

from .marks import marked_sessions, process_mark
from .process_tree import kill_tree

# A shell's command that names the shell to the guard, whose pipe is its standard input.
TELL_GUARD = "echo +$$ >&0"
# Starting a process takes several descriptors for a moment, so only a few start at once.
_STARTS_AT_ONCE = 12
# The guard reads in bulk, unless the pipe closes.
_READ_GAP_MILLISECONDS = 20
# A guard that dies as it starts must not be started again without pause.
_REPLACE_GAP_SECONDS = 1.0
_PROGRAM = "import sys; sys.path.append(sys.argv[1]); from command_tasks.guard import main; main()"


class _Semaphore(queue.SimpleQueue[None]):
    """Does as `threading.Semaphore`, which is written in Python and would cost each command far more."""

    def __init__(self, count: int) -> None:
        for _ in range(count):
            self.put(None)

    def __enter__(self) -> None:
        self.get()

    def __exit__(self, *_: object) -> None:
        self.put(None)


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
        self._starting = _Semaphore(_STARTS_AT_ONCE)

    def __enter__(self) -> Self:
        # The reading end stays open here too, so that a guard's death breaks no command that is starting.
        self._reading_end, writing_end = os.pipe()
        self._pipe = open(writing_end, "wb", buffering=0)
        self.no_input = open(os.devnull, "r+b", buffering=0)  # the commands' standard input
        self._start_guard()
        return self

    def __exit__(self, *_: object) -> None:
        with ExitStack() as turns:
            for _turn in range(_STARTS_AT_ONCE):
                turns.enter_context(self._starting)
            with self._lock:
                process, self._process = self._process, None
                self._pipe.close()
                self.no_input.close()
                os.close(self._reading_end)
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
                now = time.clock_gettime_ns(time.CLOCK_BOOTTIME)
                begin_time = max(now, max(self._begin_times, default=0) + 1)  # it names this start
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
        if self._process and self._process.poll() is not None:  # no system call while it is awaited
            self._start_guard()

    def _await_exit(self, process: subprocess.Popen[bytes]) -> None:
        """Replaces a killed guard without waiting for a command to start or end."""
        next_time = time.monotonic() + _REPLACE_GAP_SECONDS
        while process.wait() < 0 and self._process is process:
            time.sleep(max(0.0, next_time - time.monotonic()))
            next_time = time.monotonic() + _REPLACE_GAP_SECONDS
            with self._lock, suppress(OSError):
                self._replace_if_killed()

    def _start_guard(self) -> None:
        # In a session of its own, out of reach of a signal to the worker's group.
        self._process = subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", _PROGRAM, str(Path(__file__).parents[1]), str(os.getpid())],
            stdin=self._reading_end,
            start_new_session=True,
        )
        for leader in self._leaders:
            self._pipe.write(b"+%d\n" % leader)
        for begin_time in self._begin_times:
            self._pipe.write(b"?%d\n" % begin_time)
        with suppress(RuntimeError):  # with no thread to spare, the next command to start or end looks
            threading.Thread(target=self._await_exit, args=[self._process], daemon=True).start()


def main() -> None:
    """Runs the guard's process. Its last argument is the worker's process id."""
    for ignored in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(ignored, signal.SIG_IGN)
    leaders: set[int] = set()
    begin_times: set[int] = set()
    changes = {b"+": leaders.add, b"-": leaders.discard, b"?": begin_times.add, b"!": begin_times.discard}
    for line in _lines_from_worker():
        # One with no sign is the rest of what a killed guard was reading.
        if change := changes.get(line[:1]):
            change(int(line[1:]))
    kill_tree(*leaders)
    if begin_times:
        kill_tree(*marked_sessions(min(begin_times), int(sys.argv[-1])))


def _lines_from_worker() -> Iterator[bytes]:
    closing, rest = select.poll(), b""
    closing.register(0, select.POLLHUP)
    while chunk := os.read(0, 64 * 1024):
        *lines, rest = (rest + chunk).split(b"\n")
        yield from lines
        closing.poll(_READ_GAP_MILLISECONDS)
