"""Puts the process of `relay_process.py` between a job and the standard output and error of `ping`."""

import codecs
import os
import signal
import socket
import subprocess
import sys
import termios
from collections.abc import Iterator
from contextlib import ExitStack, suppress

from ...messages.logs import DEFAULT_LOG_BYTES
from . import relay_process

_STDOUT, _STDERR = 1, 2
_START_SECONDS = 5.0
_EXIT_SECONDS = 0.1


class OutputRelay:
    def __init__(self) -> None:
        """Starts the process. Raises OSError, and then the job is to write to its usual places."""
        # What the job is given in place of each descriptor. One that was closed stays closed.
        self.job_ends: dict[int, int] = {}
        self._destinations: list[int] = []
        with ExitStack() as on_failure, ExitStack() as relay_ends:
            self.control, relay_control = socket.socketpair()
            on_failure.enter_context(self.control)
            relay_ends.enter_context(relay_control)
            self._copy, copy_end = os.pipe()
            on_failure.callback(os.close, self._copy)
            relay_ends.callback(os.close, copy_end)
            on_failure.callback(self._close_job_ends)
            pairs = self._open_streams(relay_ends)
            own = [relay_control.fileno(), copy_end]
            arguments = [DEFAULT_LOG_BYTES // 2, *own, *(f"{source}:{to}" for source, to in pairs)]
            # It may live long, so it holds no other file and no folder, and no signal to the job reaches it.
            self._process = subprocess.Popen(
                [sys.executable, "-I", "-S", relay_process.__file__, *map(str, arguments)],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=[*own, *(descriptor for pair in pairs for descriptor in pair)],
                cwd="/",
                start_new_session=True,
            )
            relay_ends.close()
            self.control.settimeout(_START_SECONDS)
            if not self.control.recv(1):
                raise OSError("the process that copies it did not start")
            on_failure.pop_all()
        if any(map(os.isatty, self.job_ends.values())):
            signal.signal(signal.SIGWINCH, lambda *_: self._copy_window_size())

    def read_copy(self) -> Iterator[tuple[int, str]]:
        """Yields the job's output in pieces, each with how many bytes were dropped before it."""
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        header = relay_process.PIECE_HEADER
        with open(self._copy, "rb") as pipe:
            while len(packed := pipe.read(header.size)) == header.size:
                skipped, size = header.unpack(packed)
                if skipped:
                    decoder.reset()
                yield skipped, decoder.decode(pipe.read(size))
        yield 0, decoder.decode(b"", final=True)

    def note_exit(self) -> None:
        """Says that the job has exited. `control` becomes readable once all its output has been passed on."""
        self._close_job_ends()
        with suppress(OSError):
            self.control.shutdown(socket.SHUT_WR)

    def write_error(self) -> tuple[str, bool] | None:
        """Returns why output could not be passed on, and whether that was a standard output of its own."""
        with suppress(OSError):
            for destination, number in zip(self._destinations, self.control.recv(2), strict=False):
                if number:
                    return os.strerror(number), destination == _STDOUT
        return None

    def reap(self) -> None:
        """Collects the process, unless it stays for a daemon. In a container nobody else may do so."""
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_EXIT_SECONDS)

    def _open_streams(self, relay_ends: ExitStack) -> list[tuple[int, int]]:
        """Returns what the relay reads from and writes to, for each place that the output goes to."""
        pairs = []
        for descriptor, stream in ((_STDERR, sys.__stderr__), (_STDOUT, sys.__stdout__)):
            if stream is None:
                continue
            if self.job_ends and os.path.sameopenfile(_STDOUT, _STDERR):
                self.job_ends[_STDOUT] = self.job_ends[_STDERR]  # one pipe keeps their order
                continue
            source, self.job_ends[descriptor] = os.openpty() if os.isatty(descriptor) else os.pipe()
            relay_ends.callback(os.close, source)
            relay_ends.callback(os.close, destination := os.dup(descriptor))
            if os.isatty(descriptor):
                _pass_bytes_unchanged(self.job_ends[descriptor])
            pairs.append((source, destination))
            self._destinations.append(descriptor)
        self._copy_window_size()
        return pairs

    def _copy_window_size(self) -> None:
        for descriptor, job_end in self.job_ends.items():
            with suppress(termios.error):  # it is a pipe
                termios.tcsetwinsize(job_end, termios.tcgetwinsize(descriptor))

    def _close_job_ends(self) -> None:
        job_ends, self.job_ends = self.job_ends, {}
        for job_end in set(job_ends.values()):
            os.close(job_end)


def _pass_bytes_unchanged(terminal: int) -> None:
    """Stops a pseudo-terminal from turning "\\n" into "\\r\\n", which the real terminal will do."""
    input_flags, output_flags, *others = termios.tcgetattr(terminal)
    termios.tcsetattr(terminal, termios.TCSANOW, [input_flags, output_flags & ~termios.OPOST, *others])
