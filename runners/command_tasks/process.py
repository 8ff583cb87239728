"""Reads a running command's output, and stops it on request.

The task's thread reads for the first moment, which is all that a short command needs, and then sleeps until
the process exits. One event loop reads the rest and signals for all commands, so a quiet command costs one
descriptor and no work.
"""

import codecs
import os
import select
import signal
import subprocess
import threading
import time
from collections.abc import Callable

from ...messages.states import StopKind
from ...sdk.loops import LoopThread, post
from ..last_output import TAIL_BYTES, last_lines
from .process_tree import is_session_over, kill_tree, live_groups, signal_tree

_READ_BYTES = 64 * 1024
_MAX_PIPE_BYTES = 1024 * 1024
_FIRST_MOMENT_SECONDS = 0.05
_FIRST_POLL_SECONDS = 0.02
_LONGEST_POLL_SECONDS = 0.5
_Decoder = codecs.getincrementaldecoder("utf-8")


class CommandProcess:
    def __init__(
        self, process: subprocess.Popen[bytes], grace_seconds: float, on_output: Callable[[str], None] | None
    ) -> None:
        assert process.stdout is not None
        self._process = process
        self._descriptor = process.stdout.fileno()
        self._grace_seconds = grace_seconds
        self._kill_time = 0.0
        self._tail = b""
        self._on_output = on_output
        self._decoder = _Decoder("replace")
        self._is_finished = self._is_at_end = self._is_read_by_loop = False
        self._thread = _shared_thread()
        self.was_stopped = False

    def stop(self, kind: StopKind) -> None:
        """Asks the command to end within its grace, or kills it. It does not block."""
        seconds = self._grace_seconds if kind == "cancel" else 0.0
        now = time.monotonic()
        self._kill_time = now + seconds
        if self._process.returncode is None:
            self.was_stopped = True
            loop = self._thread.loop
            if kind == "cancel":
                post(loop, self._signal, signal.SIGTERM, now)
            post(loop, loop.call_later, seconds, self._signal, signal.SIGKILL, self._kill_time)

    def wait(self) -> None:
        """Waits for the command to exit and, after a stop, for its children until the grace ends."""
        self._begin_reading()
        self._process.wait()
        # A shell dies at once, and the grace is as much for its children, whose exit sends no signal here.
        seconds = _FIRST_POLL_SECONDS
        while self.was_stopped and time.monotonic() < self._kill_time and live_groups(self._process.pid):
            time.sleep(seconds)
            seconds = min(2 * seconds, _LONGEST_POLL_SECONDS)

    def kill_what_is_left(self) -> None:
        if not is_session_over(self._process.pid, self._descriptor):
            kill_tree(self._process.pid)

    def finish(self) -> str:
        """Returns the last lines that the command wrote to its standard output and error."""
        self._is_finished = True
        if not self._is_at_end:
            self._thread.submit(self._read_the_rest()).result()
        if self._on_output:
            self._on_output(self._decoder.decode(b"", final=True))
        return last_lines(self._tail.decode(errors="replace"), TAIL_BYTES)

    def _begin_reading(self) -> None:
        """Reads here for a moment, and leaves the rest, if there is any, to the event loop."""
        deadline = time.monotonic() + _FIRST_MOMENT_SECONDS
        output = select.poll()
        output.register(self._descriptor, select.POLLIN)
        while (seconds := deadline - time.monotonic()) > 0 and output.poll(1000 * seconds):
            if not self._read():
                return
        os.set_blocking(self._descriptor, False)
        self._is_read_by_loop = True
        post(self._thread.loop, self._thread.loop.add_reader, self._descriptor, self._read)

    async def _read_the_rest(self) -> None:
        # What the pipe holds, and no more: a daemon that left the session may write forever.
        os.set_blocking(self._descriptor, False)
        left = _MAX_PIPE_BYTES
        while left > 0 and (count := self._read()):
            left -= count
        self._thread.loop.remove_reader(self._descriptor)

    def _read(self) -> int:
        try:
            chunk = os.read(self._descriptor, _READ_BYTES)
        except BlockingIOError:
            return 0
        if not chunk:
            if self._is_read_by_loop:
                self._thread.loop.remove_reader(self._descriptor)
            self._is_at_end = True
            return 0
        self._tail = (self._tail + chunk)[-2 * TAIL_BYTES :]  # more, to see where the first line begins
        if self._on_output:
            self._on_output(self._decoder.decode(chunk))
        return len(chunk)

    def _signal(self, number: int, asked_time: float) -> None:
        if not self._is_finished:  # or its id may be another process's by now
            signal_tree(self._process.pid, number, asked_time)


_threads: list[LoopThread] = []
_creating = threading.Lock()


def _shared_thread() -> LoopThread:
    with _creating:
        if not _threads:
            _threads.append(LoopThread("dueline-commands"))
        return _threads[0]
